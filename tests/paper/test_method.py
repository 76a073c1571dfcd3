"""The whole method, on sites that differ in size and in the columns that they label."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge

from flwr_dplmdc import DPLMDCClassifier
from flwr_dplmdc.errors import InputError
from tests.federation.studies import HELD_OUT, LABELS, error, make_rows, probabilities

FEATURES = ["depth", "grain", "salt"]
SITES = np.repeat(["a", "b", "c", "d"], [30, 50, 80, 140])
ROWS = make_rows(len(SITES), 0)
X, Y = ROWS[FEATURES], ROWS[list(LABELS)].copy()
Y.loc[SITES == "a", "rock"] = None
Y.loc[SITES == "b", "wet"] = None

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def fit(sites=SITES, observer=None, **settings):
    settings = {"topology": "ring", "n_fourier": 100} | settings
    return DPLMDCClassifier("paper", **settings).fit(X, Y, sites, observer)


def gap(model, other):
    return np.abs(probabilities(model) - probabilities(other)).mean()


def test_with_more_rounds_the_sites_approach_the_pooled_solution_and_each_other(without_noise):
    # Without the anchors' term, whose labels are a mean over sites, the objectives are equal.
    pooled = fit(None, gamma_b=0, max_rounds=1000).model_
    to_pooled, apart = [], []
    for n_rounds in (10, 60, 400):
        models = fit(gamma_b=0, max_rounds=n_rounds).site_models_.values()
        to_pooled.append(max(gap(model, pooled) for model in models))
        apart.append(max(gap(model, other) for model in models for other in models))

    assert to_pooled == sorted(to_pooled, reverse=True)
    assert apart == sorted(apart, reverse=True)
    assert to_pooled[-1] < 0.005
    assert apart[-1] < 0.002


def test_without_anchors_and_subspace_it_is_kernel_ridge_regression():
    settings = {"gamma_b": 0, "gamma_d": 0, "gamma_e": 0.01, "n_fourier": 4000}
    model = DPLMDCClassifier("paper", **settings).fit(X, ROWS["wet"]).model_
    standard = model.predictor.scaling.standardise
    is_wet = (ROWS["wet"] == "yes").to_numpy(float)
    # z halves the pull of each residual, which doubles the penalty.
    ridge = KernelRidge(alpha=2 * 0.01 * len(X), kernel="rbf", gamma=1 / 6)
    ridge.fit(standard(X.to_numpy()), is_wet - 0.5)

    new = HELD_OUT[FEATURES].to_numpy()
    assert (
        np.abs(model.predictor.scores(new)[:, 1] - 0.5 - ridge.predict(standard(new))).mean() < 0.02
    )


def test_a_site_learns_a_column_that_it_lacks_from_its_neighbours_alone():
    def accuracy(topology):
        predicted = fit(topology=topology).site_models_["a"].predict(HELD_OUT)[:, 0]
        return (predicted == HELD_OUT["rock"]).mean()

    assert accuracy("ring") > 0.85
    assert accuracy("none") < 0.4


def test_the_anchors_alone_carry_labels_to_the_classifier():
    assert error(fit(gamma_a=0, gamma_b=1).site_models_["a"]) < 0.4  # guessing has 0.56


@pytest.mark.parametrize(
    "setting",
    [
        {"gamma_a": 10},
        {"gamma_b": 1},
        {"gamma_c": 0.1},
        {"gamma_d": 0.1},
        {"gamma_e": 0.1},
        {"n_anchors": 3},
        {"n_fourier": 20},
        {"bandwidth": 3},
        {"anchor_rank": 1},
        {"subspace_size": 0},
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_every_setting_is_used_and_reported(setting):
    fitted = fit(None, max_rounds=20, **setting)
    assert gap(fitted.model_, fit(None, max_rounds=20).model_) > 1e-4
    assert setting.items() <= fitted.summary_.settings.items()


@pytest.mark.parametrize(
    "setting",
    [
        {"gamma_c": 0},
        {"gamma_e": float("inf")},
        {"gamma_a": 0, "gamma_b": 0},
        {"n_fourier": 7},
        {"n_fourier": 10**9},
        {"n_anchors": 2.5},
        {"anchor_rank": 31},
    ],
)
def test_a_setting_out_of_range_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        fit(**setting)


def test_the_observer_sees_every_round_and_ends_on_the_sites_models():
    seen = {}
    fitted = fit(observer=seen.__setitem__, max_rounds=40)

    assert list(seen) == list(range(1, 41))
    assert gap(seen[40]["c"], fitted.site_models_["c"]) == 0
    assert error(seen[40]["a"]) < error(seen[1]["a"])


@pytest.mark.filterwarnings("error")
def test_too_few_rounds_give_a_warning_and_enough_give_none():
    with pytest.warns(ConvergenceWarning, match="max_rounds"):
        assert not fit(max_rounds=3).summary_.converged
    assert fit().summary_.converged
