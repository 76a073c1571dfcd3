"""``GossipStrategy(secure=True)``: the same mixing as in the clear, and nothing to read."""

import json
from collections import defaultdict

import networkx as nx
import numpy as np
import pytest
from flwr.app import ConfigRecord, Message, RecordDict
from flwr_gossip import (
    ConsensusADMM,
    Correction,
    Delayed,
    ExactDiffusion,
    GossipError,
    GossipStrategy,
    LocalGrid,
    Roster,
    legacy,
    site_model,
)
from flwr_gossip.secure import protocol
from flwr_gossip.secure.masks import Sum
from flwr_gossip.secure.server import MaskedSums

from tests.gossip.helpers import (
    LeastSquares,
    app_from,
    echo,
    grid_of,
    names,
    random_starts,
    record,
    stacked,
)


class Tap:
    """Records the traffic and each site's context, and lets ``fault`` replace a reply."""

    def __init__(self, fault=None):
        self.contexts, self.requests, self.replies, self._fault = {}, [], [], fault

    def __call__(self, message, context, deliver):
        site, request = context.node_config["site"], header_of(message)
        self.contexts[site] = context
        reply = deliver(message, context)
        if not request and not message.content:  # the question for its name
            return reply
        self.requests.append((site, request, arrays_in(message)))
        if reply.has_content():
            self.replies.append((site, request, header_of(reply), arrays_in(reply)))
        return self._fault(site, request, reply) if self._fault else reply

    def models(self, key="x"):
        own = (site_model(context) for _, context in sorted(self.contexts.items()))
        return np.stack([model[key].numpy() for model in own])


def header_of(message):
    return json.loads(message.content.get(protocol.HEADER_RECORD, {"json": "{}"})["json"])


def arrays_in(message):
    return [a.numpy() for own in message.content.array_records.values() for a in own.values()]


def metropolis(graph, sites):
    weights = np.zeros((len(sites), len(sites)))
    for a, b in graph.edges:
        i, j = sites.index(a), sites.index(b)
        weights[i, j] = weights[j, i] = 1 / (1 + max(graph.degree[a], graph.degree[b]))
    return weights + np.diag(1 - weights.sum(axis=1))


@pytest.mark.parametrize("topology", ["ring", "star", "complete", "random:11", "grid"])
@pytest.mark.parametrize(("n_sites", "hops"), [(8, 1), (9, 3)])
def test_secure_mixing_is_w_to_the_k_times_x_to_its_fixed_point_precision(topology, n_sites, hops):
    sites, tap = names(n_sites), Tap()
    values, starts = random_starts(sites)
    strategy = GossipStrategy(topology, hops=hops, secure=True)

    result = strategy.start(grid_of(app_from(echo), sites, tap), starts, num_rounds=5)

    power = np.linalg.matrix_power(metropolis(strategy.graph, sites), 5 * hops)
    step = 5 * n_sites * 2.0**-33
    np.testing.assert_allclose(tap.models(), power @ values, rtol=0, atol=step)
    np.testing.assert_allclose(result.arrays["x"].numpy(), values.mean(axis=0), rtol=0, atol=step)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"correction": ExactDiffusion()},
        {"correction": ConsensusADMM(1.5), "weighted_by_key": None},
        {"hops": 3, "chebyshev": True},
        {"weights": "lazy", "fraction_train": 0.7},
        {"topology": [nx.path_graph(names(6)), nx.star_graph(names(6))]},
    ],
    ids=lambda options: " ".join(options),
)
def test_a_fedavg_client_ends_where_it_does_in_the_clear(options):
    problem, tap, options = (
        LeastSquares(6),
        Tap(),
        {"topology": "ring", "sites": names(6)} | options,
    )
    clear = GossipStrategy(**options)
    clear.start(problem.grid(), problem.initial, 12)

    GossipStrategy(**options, secure=True).start(problem.grid(tap), problem.initial, 12)

    np.testing.assert_allclose(tap.models(), stacked(clear), atol=1e-7)


def test_two_runs_end_in_the_same_bits_from_bytes_that_have_nothing_in_common():
    problem, taps = LeastSquares(4), [Tap(), Tap()]
    for tap, order in zip(taps, [names(4), names(4)[::-1]], strict=True):
        GossipStrategy("ring", secure=True).start(problem.grid(tap, order), problem.initial, 3)

    first, second = (np.concatenate([a for *_, own in t.replies for a in own]) for t in taps)
    assert np.array_equal(*(tap.models() for tap in taps))
    assert first.dtype == np.uint64
    assert len(np.unique([first, second])) == 2 * len(first)


def test_the_server_keeps_no_model_and_sends_none_after_the_first():
    problem, tap = LeastSquares(5), Tap()
    strategy = GossipStrategy("ring", secure=True)
    strategy.start(problem.grid(tap), problem.initial, 4)

    readable = [site for site, _, own in tap.requests for a in own if a.dtype.kind == "f"]
    assert readable == problem.sites
    assert strategy.network.states == {}
    assert strategy.network.models(problem.sites) == {site: {} for site in problem.sites}
    with pytest.raises(GossipError, match="holds no site's model"):
        strategy.site_arrays  # noqa: B018


def test_names_shapes_and_types_survive():
    initial = {"w": np.ones((2, 3), np.float32), "n": np.array(7), "e": np.zeros((0, 2))}
    tap = Tap()

    result = GossipStrategy(secure=True).start(grid_of(app_from(echo), "abc", tap), initial, 2)

    for model in (result.arrays, site_model(tap.contexts["a"])):
        for key, values in initial.items():
            np.testing.assert_array_equal(model[key].numpy(), values, strict=True)


def is_mixing(request):
    return bool(request["sums"])


def assert_no_mask_is_reused(tap):
    """Masks are a function of the exchange's number, so one number must carry one reply."""
    sent = defaultdict(set)
    for site, request, _, arrays in tap.replies:
        if arrays:
            sent[site, request["number"]].add(b"".join(a.tobytes() for a in arrays))
    assert {len(replies) for replies in sent.values()} == {1}
    words = np.frombuffer(b"".join(reply for (reply,) in sent.values()), np.uint64)
    assert len(np.unique(words)) == len(words)


def test_lost_replies_are_asked_for_again_and_repeat_their_bytes_though_training_is_random():
    rng, lost = np.random.default_rng(0), set()

    def lose_the_first(site, request, reply):
        is_first = (site, request["number"]) not in lost
        lost.add((site, request["number"]))
        return None if is_first and site == "b" and not request["calls"] else reply

    def jitter(site, arrays, number):
        return {"x": arrays["x"] + rng.normal(size=3)}

    tap, strategy = Tap(lose_the_first), GossipStrategy(secure=True)
    strategy.start(grid_of(app_from(jitter), "abc", tap), record(x=np.zeros(3)), 4, timeout=10)

    assert sum(site == "b" and is_mixing(request) for site, request, _ in tap.requests) == 8
    assert all(outcome.took_part == ("a", "b", "c") for outcome in strategy.history)
    assert_no_mask_is_reused(tap)


def test_a_reply_that_comes_after_its_site_was_written_off_opens_nothing():
    sites, abandoned = names(5), []

    def stall(site, request, reply):
        if site == "s002" and is_mixing(request) and abandoned in ([], [request["number"]]):
            abandoned[:] = [request["number"]]
            return Delayed(reply, 1000)
        return reply

    values, starts = random_starts(sites)
    tap, strategy = Tap(stall), GossipStrategy("ring", secure=True)
    strategy.start(grid_of(app_from(echo), sites, tap), starts, 3, timeout=10)

    assert [len(outcome.took_part) for outcome in strategy.history] == [0, 5, 5]
    # A curious server has kept every reply, the late one too. The pairs' masks cancel, but the
    # self-masks stay, and no site ever gives their seeds.
    kept = {s: own[-2] for s, request, _, own in tap.replies if request["number"] in abandoned}
    assert len(kept) == 5
    total = sum(kept.values()).view(np.int64) / 2**32
    assert np.abs(total).min() > 1e3
    outcomes = [(request["outcome"], answer) for _, request, answer, _ in tap.replies]
    told = [answer for outcome, answer in outcomes if outcome and outcome["number"] in abandoned]
    assert len(told) >= 4
    assert not any(answer["seeds"] for answer in told)
    assert_no_mask_is_reused(tap)
    weights = metropolis(strategy.graph, sites)
    np.testing.assert_allclose(tap.models(), weights @ weights @ values, atol=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_random_losses_and_restarts_reuse_no_mask_and_still_reach_the_optimum(seed):
    problem, rng = LeastSquares(5), np.random.default_rng(seed)

    def misbehave(site, request, reply):
        if request["number"] < 60 and rng.random() < 0.02:
            grid.restart(site)
        return None if request["number"] < 60 and rng.random() < 0.3 else reply

    tap = Tap(misbehave)
    grid = problem.grid(tap)
    strategy = GossipStrategy("ring", correction=ExactDiffusion(), secure=True, quorum=0)
    strategy.start(grid, problem.initial, 130, timeout=10)

    assert any(outcome.failures for outcome in strategy.history)
    np.testing.assert_allclose(tap.models(), np.tile(problem.optimum(), (5, 1)), atol=1e-4)
    # A site that restarts has a new key, under which a number may come again.
    tap.replies = [((s, answer.get("key")), r, answer, own) for s, r, answer, own in tap.replies]
    assert_no_mask_is_reused(tap)


def test_after_a_site_leaves_for_good_the_others_reach_their_own_optimum():
    problem, tap = LeastSquares(6), Tap()
    roster = Roster(problem.grid(tap))
    roster.greet()
    strategy = GossipStrategy("complete", correction=ExactDiffusion(), secure=True)
    strategy.begin(roster, problem.initial)
    for number in range(110):
        if number == 10:
            strategy.remove_site("s005")
        strategy.step()

    expected = problem.optimum(problem.sites[:5])
    np.testing.assert_allclose(tap.models()[:5], np.tile(expected, (5, 1)), atol=1e-5)


def test_a_site_that_insists_sends_nothing_to_a_strategy_that_is_not_secure():
    tap = Tap()
    nodes = [{"site": "a", "secure": True}, {"site": "b"}, {"site": "c"}]
    strategy = GossipStrategy(sites=["a", "b", "c"])
    strategy.start(LocalGrid(app_from(echo), nodes, intercept=tap), record(x=1.0), 1)

    assert "refuses to send arrays in the clear" in strategy.history[0].failures["a"].text
    assert {site for site, *_, arrays in tap.replies if arrays} == {"b", "c"}


def summing_sites(**config):
    app = app_from(lambda site, arrays, number: {"t/x": np.array([number, 1.0])})
    roster = Roster(LocalGrid(app, [{"site": site, **config} for site in "abc"]))
    roster.greet()
    sums = MaskedSums(roster)
    settle(sums)
    return sums


def settle(sums):
    return sums.exchange(dict.fromkeys("abc", RecordDict()), 10, idle="abc")


def ask(sums, *wanted, number=1):
    content = RecordDict({"arrays": record(), "config": ConfigRecord({"server-round": number})})
    senders = {site for sum_ in wanted for site in sum_.weights}
    return sums.exchange(dict.fromkeys(sorted(senders), content), 10, wanted)


@pytest.mark.parametrize(
    ("config", "wanted", "reason"),
    [
        ({}, [Sum("t", {"a": 1})], "refuses a sum among 1"),
        ({"min-sites": 3}, [Sum("t", {"a": 1, "b": 1})], "fewer than 3 sites"),
        ({"min-sites": 3}, [Sum("t", {"a": 1}, "b")], "fewer than 3 sites"),
        ({}, [Sum("t", {"a": 1}, "a")], "too few other sites mask"),
        ({}, [Sum("t", {"a": 1, "b": 1}), Sum("t", {"a": 2, "b": 1})], "one sum twice"),
    ],
)
def test_a_site_refuses_a_sum_that_would_not_hide_it(config, wanted, reason):
    assert reason in ask(summing_sites(**config), *wanted).replies.failures["a"].text


def test_a_site_answers_one_number_for_one_set_of_sums_only_and_never_an_older_one():
    sums = summing_sites()
    everyone, before = Sum("t", dict.fromkeys("abc", 1.0)), sums.state()
    ask(sums, everyone, number=5)

    sums.restore(before)
    failures = ask(sums, Sum("t", {"a": 1, "b": 1})).replies.failures
    assert "repeat an answer for other sums" in failures["a"].text
    sums.restore(before)
    asked = ask(sums, everyone, number=6)
    opened = settle(sums).opened
    assert opened[asked.number]["t"]["x"].tolist() == [15, 3]
    sums.restore(before)
    assert "older than its last" in ask(sums, everyone).replies.failures["a"].text


def test_a_value_too_large_for_the_ring_sets_its_site_aside_and_is_never_clipped():
    def train(site, arrays, number):
        return {"x": np.array(1e12 if site == "b" else 3.0)}

    strategy = GossipStrategy(secure=True)
    result = strategy.start(grid_of(app_from(train), "abc"), record(x=0.0), 1)

    assert "too large for a masked sum" in strategy.history[0].failures["b"].text
    assert result.arrays["x"].numpy() == 3


def test_a_client_without_the_mod_is_named():
    def plain(message, context, call_next):
        return Message(RecordDict(), reply_to=message)

    grid = grid_of(app_from(echo, mods=[plain]), "ab")
    with pytest.raises(GossipError, match="gossip_mod"):
        GossipStrategy(secure=True).start(grid, record(x=0.0), 1)


class Mine(Correction):
    pass


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"trim": 1}, "trim"),
        ({"topology": "directed-ring"}, "a directed graph"),
        ({"correction": Mine()}, "the correction Mine"),
        ({"half_precision": True}, "half_precision"),
        ({"checkpoint": "run.npz"}, "checkpoint"),
    ],
)
def test_what_cannot_be_masked_is_refused_by_name(options, name):
    with pytest.raises(ValueError, match=f"secure=True cannot be combined with {name}"):
        GossipStrategy(**options, secure=True)


def test_the_legacy_strategy_refuses_to_be_secure():
    with pytest.raises(ValueError, match="secure"):
        legacy.GossipStrategy(secure=True)
