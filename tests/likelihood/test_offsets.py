"""The sites' offsets, their variance and the newcomer's calibration, against literal optima."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax

from flwr_dplmdc.learning.columns import Columns
from flwr_dplmdc.learning.groups import Groups
from flwr_dplmdc.learning.likelihood import offsets
from flwr_dplmdc.learning.likelihood.adaptation import DEPENDENCE
from flwr_dplmdc.learning.likelihood.dependence import dependence
from flwr_dplmdc.learning.likelihood.newcomer import PRIOR_STRENGTH, Calibration

COLUMNS = Columns((2, 4))


def cells(rng, true_logits, false_share=0.2):
    """Draw (all classes, rows) candidates."""
    noisy = true_logits + rng.gumbel(size=true_logits.shape)
    truth = np.vstack([noisy[own] == noisy[own].max(axis=0) for own in COLUMNS.slices])
    return truth | (rng.random(truth.shape) < false_share)


def literal_loss(logits, candidates, counted):
    inside = [
        (softmax(logits[own], axis=0) * candidates[own]).sum(axis=0) for own in COLUMNS.slices
    ]
    return -(np.log(inside) * counted).sum()


@pytest.mark.parametrize("seed", range(3))
def test_offsets_minimise_each_folds_penalised_loss(seed, monkeypatch):
    monkeypatch.setattr(offsets, "MOST_STEPS", 200)
    monkeypatch.setattr(offsets, "SMALL_STEP", 1e-5)
    rng, variances = np.random.default_rng(seed), np.array([0.3, 2.0])
    logits = rng.normal(size=(6, 80)).astype(np.float32)
    candidates, counted = cells(rng, logits + rng.normal(size=(6, 1))), rng.random((2, 3, 80)) < 0.7
    found = offsets.fit_offsets(logits, candidates, counted.astype("f4"), COLUMNS, variances)

    def objective(shift, fold):
        prior = np.sum(shift**2 / variances[COLUMNS.owner]) / 2
        return literal_loss(logits + shift[:, None], candidates, counted[:, fold]) + prior

    for fold in range(3):
        np.testing.assert_allclose(found[fold], minimize(objective, np.zeros(6), fold).x, atol=2e-3)


def estimate(rng, deviation, common=0.0, repeats=1):
    parts = []
    for n_people in rng.integers(50, 300, size=60):
        logits = rng.normal(size=(6, n_people)).astype(np.float32)
        shift = deviation * rng.normal(size=(6, 1)) + common * np.arange(6)[:, None]
        people = np.arange(n_people).repeat(repeats)
        candidates = cells(rng, logits + shift, false_share=0)[:, people]
        errors = offsets.residuals(logits[:, people], candidates, COLUMNS)[0]
        groups = Groups(people, people.astype(np.uint64))
        parts.append(offsets.evidence(errors, np.ones((2, len(people)), bool), groups, COLUMNS))
    total = {name: sum(part[name] for part in parts) for name in parts[0]}
    return offsets.estimate_variances(total, COLUMNS)


def test_the_variance_of_the_sites_offsets_is_recovered():
    found = np.mean([estimate(np.random.default_rng(seed), 0.4) for seed in range(4)], axis=0)
    np.testing.assert_allclose(found, 0.4**2, rtol=0.3)


@pytest.mark.parametrize("how", [{}, {"common": 0.3}, {"repeats": 5}])
def test_sites_that_are_alike_get_no_offsets(how):
    assert not estimate(np.random.default_rng(0), 0.0, **how).any()


@pytest.mark.parametrize("commonest", [0.0, 4.0])
def test_the_newcomers_calibration_reaches_the_literal_optimum(commonest):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(6, 2000)) + commonest * np.array([[0], [1], [0], [0], [0], [1]])
    candidates, counted = cells(rng, 0.6 * logits + rng.normal(size=(6, 1)) / 2), np.ones((2, 2000))

    def objective(flat):
        scaled = flat[:2][COLUMNS.owner, None] * logits + flat[2:, None]
        prior = PRIOR_STRENGTH * np.sum((flat[:2] - 1) ** 2) / 2
        return literal_loss(scaled, candidates, counted) + prior

    found = Calibration.none(COLUMNS)
    for _ in range(12):
        total = found.evidence(logits, candidates, counted, COLUMNS)
        found = found.updated(total, np.ones(2, bool), COLUMNS)
    best = minimize(objective, np.r_[1, 1, np.zeros(6)])
    assert objective(np.r_[found.scale, found.shift]) < best.fun + 0.5
    np.testing.assert_allclose(found.scale, best.x[:2], atol=0.03)


def test_residuals_follow_the_features_only_where_they_do():
    rng, flat = np.random.default_rng(0), np.zeros((6, 300), np.float32)

    def score(rule, people):
        points = rng.normal(size=(300, 4)).astype(np.float32)
        candidates = cells(rng, flat + np.outer([1, -1, 0, 0, 0, 0], rule(points)), 0)
        errors = offsets.residuals(flat, candidates[:, people], COLUMNS)[0]
        products = points[people] @ points[people].T
        return dependence(errors, products, Groups(people, people), COLUMNS).max(axis=0)

    rows, visits = np.arange(300), np.arange(300) // 5
    for people in (rows, visits):
        by_chance = [score(lambda points: 0 * points[:, 0], people) for _ in range(20)]
        assert np.mean(np.array(by_chance) > DEPENDENCE) <= 0.1
    assert score(lambda points: points[:, 0], rows)[0] > DEPENDENCE
    assert score(lambda points: 2 * points[:, 0] * points[:, 1], rows)[0] > DEPENDENCE
