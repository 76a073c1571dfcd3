"""The named graph families. Each builds a schedule of graphs on the nodes 0 to n - 1."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

import networkx as nx


@dataclass(frozen=True)
class Family:
    """``build(n, number, seed)``, where ``number`` follows the colon in "random-regular:6"."""

    build: Callable[[int, int, int], list[nx.Graph]]
    number: str = ""
    default: int | None = None
    directed: bool = False
    varying: bool = False


def _ring(n: int, kind: type[nx.Graph] = nx.Graph) -> nx.Graph:
    return nx.cycle_graph(n, create_using=kind)


def _grid(n: int) -> nx.Graph:
    width = math.ceil(math.sqrt(n))
    graph = nx.empty_graph(n)
    graph.add_edges_from((i, i + 1) for i in range(n - 1) if (i + 1) % width)
    graph.add_edges_from((i, i + width) for i in range(n - width))
    return graph


def _strides(n: int) -> list[int]:
    return [2**power for power in range((n - 1).bit_length())] or [0]


def _one_peer_exponential(n: int) -> list[nx.Graph]:
    return [nx.DiGraph([(i, (i + stride) % n) for i in range(n)]) for stride in _strides(n)]


def _random_regular(n: int, degree: int, seed: int) -> nx.Graph:
    if degree >= n - 1:
        return nx.complete_graph(n)
    if degree < 2 or n * degree % 2:
        raise ValueError(f"No connected graph gives each of {n} sites {degree} neighbours.")
    generator = random.Random(seed)
    while not nx.is_connected(graph := nx.random_regular_graph(degree, n, generator)):
        pass
    return graph


def _small_world(n: int, degree: int, seed: int) -> nx.Graph:
    if degree < 2:
        raise ValueError("A small world needs at least 2 neighbours a site.")
    if degree >= n - 1:
        return nx.complete_graph(n)
    return nx.connected_watts_strogatz_graph(n, degree, p=0.2, tries=1000, seed=seed)


def _random(n: int, n_edges: int, seed: int) -> nx.Graph:
    """A random spanning tree and random further edges: connected, however few they are."""
    most = n * (n - 1) // 2
    if not n - 1 <= n_edges <= most:
        raise ValueError(f"A connected graph on {n} sites has {n - 1} to {most} edges.")
    generator = random.Random(seed)
    graph = nx.random_labeled_tree(n, seed=generator)
    spare = n_edges - (n - 1)
    while spare:
        edge = generator.sample(range(n), 2)
        if not graph.has_edge(*edge):
            graph.add_edge(*edge)
            spare -= 1
    return graph


def _expander(n: int, seed: int) -> nx.Graph:
    """A random regular graph whose degree grows as log n, and is complete up to 5 sites."""
    return _random_regular(n, max(4, 2 * round(math.log2(n) / 2)), seed)


FAMILIES = {
    "expander": Family(lambda n, _, seed: [_expander(n, seed)]),
    "ring": Family(lambda n, *_: [_ring(n)]),
    "complete": Family(lambda n, *_: [nx.complete_graph(n)]),
    "star": Family(lambda n, *_: [nx.star_graph(n - 1)]),
    "grid": Family(lambda n, *_: [_grid(n)]),
    "exponential": Family(lambda n, *_: [nx.circulant_graph(n, _strides(n))]),
    "random-regular": Family(lambda *given: [_random_regular(*given)], "DEGREE", default=4),
    "small-world": Family(lambda *given: [_small_world(*given)], "DEGREE", default=4),
    "random": Family(lambda *given: [_random(*given)], "EDGES"),
    "directed-ring": Family(lambda n, *_: [_ring(n, nx.DiGraph)], directed=True),
    "one-peer-exponential": Family(
        lambda n, *_: _one_peer_exponential(n), directed=True, varying=True
    ),
    "none": Family(lambda n, *_: [nx.empty_graph(n)]),
}
