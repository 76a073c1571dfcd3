"""The held-out score is what new rows give, and noise is not called better than the floor."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from flwr_dplmdc import DPLMDCClassifier
from flwr_dplmdc.errors import InputError
from flwr_dplmdc.report.quality import ABOVE_FLOOR, verdict


def held_out(X, y, sites, groups=None, **settings):
    with warnings.catch_warnings(action="ignore"):
        fitted = DPLMDCClassifier(map_size=64, **settings).fit(X, y, sites=sites, groups=groups)
    return fitted.summary_.columns[0].held_out, " ".join(fitted.summary_.notes)


def visits(seed, jitter):
    """Ninety people with five visits each, and a label that the features say nothing of."""
    rng, people = np.random.default_rng(seed), np.arange(90).repeat(5)
    X = rng.normal(size=(90, 10))[people] + jitter * rng.normal(size=(450, 10))
    return pd.DataFrame(X).add_prefix("f"), rng.integers(3, size=90)[people], people


WAYS = {
    "values": lambda X, people: (X, {"groups": people}),
    "column": lambda X, people: (X.assign(who=people), {"groups": "who"}),
    "schema": lambda X, people: (X.assign(who=people), {"schema": {"group": "who"}}),
    "identifier": lambda X, people: (X.assign(patient_id=[f"P{p}" for p in people]), {}),
    "number": lambda X, people: (X.assign(patient=people), {}),
    "ignored": lambda X, people: (X.assign(id=people), {"schema": {"ignore": ["id"]}}),
    "any name": lambda X, people: (X.assign(Tier=[f"T{p}" for p in people]), {}),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_persons_visits_are_held_out_together(way):
    X, y, people = visits(0, jitter=0.5)  # too loose to be found as twins
    X, how = WAYS[way](X, people)
    score, notes = held_out(X, y, people % 3, **how)
    assert (score.groups, score.cells) == (90, 450) and score.exact_accuracy < 0.45
    assert ("held out together" in notes) == (way not in ("values", "column", "schema"))


def test_ungrouped_visits_would_flatter():
    X, y, people = visits(0, jitter=0.5)
    assert held_out(X, y, people % 3, np.arange(450))[0].exact_accuracy > 0.55


def noise(kind, seed):
    rng = np.random.default_rng(seed)
    if kind in ("copies", "copies across sites", "twins"):
        X, y, people = visits(seed, 0.2 * (kind == "twins"))
        return X, y, (np.arange(450) if "across" in kind else people) % 3
    if kind == "wide":
        return rng.normal(size=(120, 600)), rng.integers(2, size=120), np.arange(120) % 3
    X, y = rng.normal(size=(240, 5)), np.sort(rng.integers(3, size=240))
    return (
        X + (np.arange(240) // 60)[:, None] * (kind == "sorted and shifted"),
        y,
        np.arange(240) // 60,
    )


@pytest.mark.parametrize(
    "kind", ["copies", "copies across sites", "twins", "wide", "sorted", "sorted and shifted"]
)
def test_noise_is_not_above_the_floor(kind):
    scores = [held_out(*noise(kind, seed))[0] for seed in range(4)]
    assert ABOVE_FLOOR not in map(verdict, scores)
    # Three standard errors of this mean, for 90 people. Rows that leak would add a half.
    assert np.mean([s.exact_accuracy - s.exact_accuracy_floor for s in scores]) < 0.09


def test_a_model_that_ranks_a_rare_class_well_is_above_the_floor():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    chances = expit(1.3 * X[:, 0] - 4)
    y = rng.random(3000) < chances
    score, _ = held_out(X, y, np.arange(3000) % 3)
    assert score.exact_accuracy < score.exact_accuracy_floor + 0.003
    assert verdict(score) == ABOVE_FLOOR
    shares = np.array([1 - y.mean(), y.mean()])
    assert score.floor_loss == pytest.approx(-shares @ np.log(shares), abs=0.001)
    true_gain = score.floor_loss + np.log(np.where(y, chances, 1 - chances)).mean()
    assert score.gain_low < true_gain < score.gain_high


def test_one_table_given_as_two_sites_is_refused_in_any_order():
    X, y, _ = visits(0, jitter=1)
    rows = np.r_[np.arange(100), np.arange(100)[::-1], np.arange(100, 200)]
    with pytest.raises(InputError, match=r'Sites "a" .* and "b" .* have the same table'):
        DPLMDCClassifier().fit(X.iloc[rows], y[rows], sites=np.repeat(list("abc"), 100))


@pytest.mark.parametrize(
    ("groups", "message"),
    [([1, 2], "one value for each of the 450 rows"), ("nobody", "No site has the group column")],
)
def test_groups_that_do_not_fit_are_refused(groups, message):
    with pytest.raises(InputError, match=message):
        DPLMDCClassifier().fit(*visits(0, 1)[:2], groups=groups)
