import networkx as nx
import numpy as np
import pytest
from flwr_gossip import GossipStrategy, lay_topology
from flwr_gossip.topology.families import FAMILIES

from tests.gossip.helpers import app_from, echo, grid_of, names, record


@pytest.mark.parametrize("name", [None, *sorted(FAMILIES.keys() - {"none", "random"})])
def test_a_named_topology_connects_any_number_of_sites_whatever_their_order(name):
    for n in [*range(1, 12), 37]:
        graph = lay_topology(name, names(n))
        assert sorted(graph) == names(n)
        assert nx.is_strongly_connected(graph.to_directed()) and not nx.number_of_selfloops(graph)
        assert graph.edges == lay_topology(name, reversed(names(n))).edges


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ring", nx.cycle_graph(9)),
        ("complete", nx.complete_graph(9)),
        ("star", nx.star_graph(8)),
        ("grid", nx.grid_2d_graph(3, 3)),
        ("exponential", nx.circulant_graph(9, [1, 2, 4])),
    ],
)
def test_a_name_gives_its_graph(name, expected):
    assert nx.is_isomorphic(lay_topology(name, names(9)), expected)


def test_random_graphs_have_their_degree_or_edges_and_follow_the_seed():
    assert {degree for _, degree in lay_topology("random-regular:3", names(20)).degree} == {3}
    for n_edges in (19, 38, 190):
        graph = lay_topology(f"random:{n_edges}", names(20))
        assert graph.number_of_edges() == n_edges and nx.is_connected(graph)
    assert (
        lay_topology("random:38", names(20), 1).edges != lay_topology("random:38", names(20)).edges
    )


def test_numbers_are_laid_in_numerical_order():
    assert set(lay_topology("ring", map(str, range(12)))["10"]) == {"9", "11"}


@pytest.mark.parametrize(
    ("topology", "n", "gap"),
    [
        ("ring", 20, (2 - 2 * np.cos(2 * np.pi / 20)) / 3),
        ("complete", 7, 1),
        ("none", 3, 0),
        ("directed-ring", 8, 1 - np.cos(np.pi / 8)),
        ("one-peer-exponential", 8, 1),
        (None, 1, 1),
    ],
)
def test_the_spectral_gap_matches_its_closed_form(topology, n, gap):
    strategy = GossipStrategy(topology, sites=names(n))
    strategy.start(grid_of(app_from(echo), names(n)), record(x=0.0), 1)
    assert strategy.spectral_gap == pytest.approx(gap, abs=1e-9)


def test_an_edge_list_may_have_comments_commas_quotes_and_a_byte_order_mark(tmp_path):
    path = tmp_path / "edges.txt"
    path.write_bytes('# links\r\nZürich b\r\n\r\nb, "St John\'s"  # far\r\n'.encode("utf-8-sig"))
    graph = lay_topology(str(path), ["b", "Zürich", "St John's"])
    assert set(graph["b"]) == {"Zürich", "St John's"} and graph.number_of_edges() == 2

    nx.write_edgelist(nx.path_graph("abc"), path)
    assert lay_topology(path, "abc").edges == nx.path_graph("abc").edges


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (b"a b\nb c d\n", "line 2: expected two"),
        (b'a "b\n', "line 1"),
        (b"", "no edges"),
        (b"\xff", "UTF-8"),
    ],
)
def test_a_bad_edge_list_is_refused_with_its_place(text, reason, tmp_path):
    (tmp_path / "edges.txt").write_bytes(text)
    with pytest.raises(ValueError, match=f"edges.txt.*{reason}"):
        lay_topology(tmp_path / "edges.txt", "abc")


@pytest.mark.parametrize(
    ("topology", "reason"),
    [
        (nx.Graph(["ab", "cd"]), r"not connected: its 2 parts are \['a', 'b'\] and \['c', 'd'\]"),
        (nx.DiGraph(["ab", "bc", "cd"]), "not connected"),
        (nx.path_graph("abcde"), "names 'e', but the sites are"),
        (nx.path_graph("abc"), "leaves out 'd'"),
        ([nx.path_graph("abcd"), nx.DiGraph(["ab"])], "all directed or all undirected"),
        ("rnig", "neither a file nor one of: expander, ring"),
        ("random", "'random:EDGES'"),
        ("ring:2", "Write this topology as 'ring'"),
        ("random:7", "3 to 6 edges"),
        ("random-regular:1", "No connected graph"),
        (4, "A topology is a name"),
    ],
)
def test_a_bad_topology_is_refused_with_its_cause(topology, reason):
    with pytest.raises(ValueError, match=reason):
        lay_topology(topology, "abcd")
