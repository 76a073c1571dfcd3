"""Fixed point and masks, without messages."""

from fractions import Fraction

import networkx as nx
import numpy as np
import pytest
from flwr_gossip.secure.fixed_point import DEFAULT, WIDE, FixedPoint
from flwr_gossip.secure.keys import Keys
from flwr_gossip.secure.masks import SiteMasks, Sum, with_masks

from tests.gossip.helpers import names

RINGS = pytest.mark.parametrize("ring", [FixedPoint(32, 14), DEFAULT, WIDE], ids=str)


def masked_parts(sum_, values, keys, number=1):
    parts = sum_.parts({site: own.public for site, own in keys.items()})
    masks = {site: SiteMasks(site, keys[site], number, part) for site, part in parts.items()}
    sent = {}
    for site, weight in sum_.weights.items():
        encoded = sum_.fixed_point.encode(values[site], weight, len(sum_.weights))
        sent[site] = masks[site].added_to(encoded)
    return sent, masks


@RINGS
@pytest.mark.parametrize("n_senders", [1, 2, 3, 4, 5, 9])
@pytest.mark.parametrize("recipient", [None, "r"])
def test_the_masks_cancel_and_leave_the_weighted_sum(ring, n_senders, recipient):
    rng, senders = np.random.default_rng(n_senders), names(n_senders)
    keys = {site: Keys() for site in [*senders, "r"]}
    values = {site: rng.normal(size=7) * 100 for site in senders}
    sum_ = Sum("x", {site: rng.uniform(-1, 1) for site in senders}, recipient, ring)

    sent, masks = masked_parts(sum_, values, keys)
    total = sum(sent.values())
    if recipient:
        total = masks[recipient].added_to(total)
    for sender, witness in sum_.self_masks.items():
        seed = masks[witness].self_mask_seeds()[sender]
        assert seed == masks[sender].self_mask_seeds()[sender]
        total = with_masks(total, [(seed, False)], ring)

    exact = [
        float(sum(Fraction(values[s][i]) * Fraction(w) for s, w in sum_.weights.items()))
        for i in range(7)
    ]
    step = n_senders * max(2.0**-ring.fraction_bits, 1e-13)
    np.testing.assert_allclose(ring.decode(total), exact, rtol=0, atol=step)


@pytest.mark.parametrize("recipient", [None, "r"])
def test_no_subset_of_the_replies_adds_up_to_anything_but_uniform_bits(recipient):
    senders = names(4)
    keys = {site: Keys() for site in [*senders, "r"]}
    zeros = dict.fromkeys(senders, np.zeros(2000))
    sent, _ = masked_parts(Sum("x", dict.fromkeys(senders, 1.0), recipient), zeros, keys)

    for subset in range(1, 16):
        total = sum(sent[site] for i, site in enumerate(senders) if subset >> i & 1)
        assert abs(np.unpackbits(total.view(np.uint8)).mean() - 0.5) < 0.01


@pytest.mark.parametrize("n_senders", [3, 4, 5, 8])
@pytest.mark.parametrize("recipient", [None, "r"])
def test_without_any_one_member_the_others_are_still_joined_by_masks(n_senders, recipient):

    keys = dict.fromkeys([*names(n_senders), "r"], "")
    parts = Sum("x", dict.fromkeys(names(n_senders), 1.0), recipient).parts(keys)
    graph = nx.Graph({site: list(part.partners) for site, part in parts.items()})

    assert nx.node_connectivity(graph) >= 2


def test_a_part_does_not_grow_with_the_network():
    keys = dict.fromkeys(names(900), "")
    parts = Sum("x", dict.fromkeys(keys, 1.0)).parts(keys)

    assert {len(part.partners) for part in parts.values()} == {4}


def test_each_exchange_label_and_recipient_has_masks_of_its_own():
    keys = {site: Keys() for site in "abcd"}
    zeros, weights = dict.fromkeys("ab", np.zeros(4)), dict.fromkeys("ab", 1.0)
    variants = [(1, "x", "c"), (2, "x", "c"), (1, "y", "c"), (1, "x", "d"), (1, "x", None)]

    words = [
        masked_parts(Sum(label, weights, recipient), zeros, keys, number)[0]["a"]
        for number, label, recipient in variants
    ]

    assert len(np.unique(words)) == 4 * len(variants)


@RINGS
def test_a_value_that_could_overflow_is_an_error_and_the_largest_that_cannot_is_kept(ring):
    largest = np.array([-1, 1]) * ring.limit(3) * 0.999

    total = sum(ring.encode(largest, 1.0, 3) for _ in range(3))

    np.testing.assert_allclose(ring.decode(total), 3 * largest, rtol=1e-6)
    for values in (largest * 1.01, np.array([np.nan]), np.array([-np.inf])):
        with pytest.raises(OverflowError):
            ring.encode(values, 1.0, 3)
