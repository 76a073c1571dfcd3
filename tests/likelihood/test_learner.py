"""The default learner as a whole, on data whose answer is known."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from flwr_dplmdc import DPLMDCClassifier, load_model
from flwr_dplmdc.errors import InputError
from flwr_dplmdc.learning.groups import Groups
from flwr_dplmdc.learning.likelihood import offsets
from flwr_dplmdc.learning.likelihood.adaptation import LocalPart
from flwr_dplmdc.learning.likelihood.basis import INTERCEPT
from flwr_dplmdc.learning.likelihood.held_out import N_FOLDS, Folds
from flwr_dplmdc.learning.likelihood.tuner import Tuner
from flwr_dplmdc.tables.arrays import table_from_arrays, with_groups
from flwr_dplmdc.tables.identifiers import identifier_hashes


def blur(classes, n_classes, rng, share=0.6):
    false = (classes + rng.integers(1, n_classes, len(classes))) % n_classes
    keep = rng.random(len(classes)) >= share
    return pd.Series([{a} if k else {a, b} for a, b, k in zip(classes, false, keep, strict=True)])


def make(rule, n_rows, seed=0, n_features=4):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    classes = rule(X, rng)
    return X, classes, blur(classes, classes.max() + 1, rng)


def noisy_linear(X, rng):
    return (2 * X[:, :3] + rng.gumbel(size=(len(X), 3))).argmax(axis=1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_unequal_skewed_sites_reach_the_pooled_optimum(monkeypatch, without_noise):
    monkeypatch.setattr(Tuner, "has_settled", lambda *_, **__: False)
    # Without local parts, whose own optimum is tested with the offsets.
    monkeypatch.setattr(offsets, "DIFFERENCE_EVIDENCE", np.inf)
    monkeypatch.setattr(LocalPart, "fit", lambda _, shared, __: shared)
    X, classes, Y = make(noisy_linear, 300)
    sites = np.empty(300, object)
    sites[np.argsort(classes, kind="stable")] = np.repeat(list("abcd"), [6, 14, 60, 220])
    settings = {"feature_map": "linear", "penalty": 0.5, "max_rounds": 150}
    model = DPLMDCClassifier(topology=nx.path_graph("abcd"), **settings).fit(
        X, Y, sites=sites, groups=np.arange(300)
    )

    table, column = with_groups(table_from_arrays(X), np.arange(300))
    keys = identifier_hashes(table, column) & np.uint64(2**63 - 1)
    parts = Folds(N_FOLDS, N_FOLDS, 0).deal(Groups(np.arange(300), keys))
    features = np.column_stack([(X - X.mean(0)) / X.std(0) / 2, np.full(300, INTERCEPT)])
    candidates = np.array([[k in cell for k in range(3)] for cell in Y])

    def objective(flat, rows):
        inside = (softmax(features[rows] @ flat.reshape(5, 3), axis=1) * candidates[rows]).sum(1)
        return -np.log(inside).sum() + 0.5 / 2 * flat @ flat

    folds = [minimize(objective, np.zeros(15), (parts != f,)).x for f in range(N_FOLDS)]
    expected = features @ np.mean(folds, axis=0).reshape(5, 3)
    for own in model.site_models_.values():
        logits = own.predictor.scores(X)
        logits -= logits.mean(axis=1, keepdims=True)  # which changes no probability
        # The stack gives its one member a free factor.
        factor = np.linalg.norm(logits) / np.linalg.norm(expected)
        np.testing.assert_allclose(logits / factor, expected, atol=0.01)


@pytest.mark.parametrize(
    ("rule", "best_map"),
    [
        (lambda X, _: np.digitize(X[:, 0] * X[:, 1], [-0.25, 0.25]), "kernel"),
        (lambda X, _: np.digitize(X[:, 0], [-1, -0.5, 0, 0.5, 1]) % 3, "steps"),
    ],
)
def test_the_map_that_fits_is_chosen_and_shown(rule, best_map):
    X, classes, Y = make(rule, 2000)
    model = DPLMDCClassifier().fit(X[:1200], Y[:1200], sites=np.arange(1200) % 4)
    assert model.summary_.columns[0].chosen["feature_map"].startswith(best_map)
    assert np.mean(model.predict(X[1200:]) == classes[1200:]) > 0.85
    assert model.summary_.converged


def test_the_held_out_score_and_the_probabilities_foretell_new_rows():
    X, classes, Y = make(noisy_linear, 8000)
    model = DPLMDCClassifier().fit(X[:2000], Y[:2000], sites=np.arange(2000) % 5)
    accuracy = np.mean(model.predict(X[2000:]) == classes[2000:])
    held_out = model.summary_.columns[0].held_out
    assert (held_out.cells, held_out.exact_cells) == (2000, sum(len(c) == 1 for c in Y[:2000]))
    assert held_out.exact_accuracy == pytest.approx(accuracy, abs=0.04)
    assert held_out.among_candidates == pytest.approx(model.score(X[2000:], Y[2000:]), abs=0.03)
    assert held_out.exact_accuracy_floor == pytest.approx(1 / 3, abs=0.05)
    assert np.abs(model.predict_proba(X) - softmax(2 * X[:, :3], axis=1)).mean() < 0.03


def test_the_held_out_score_is_not_fooled_by_random_labels():
    X, _, Y = make(lambda X, rng: rng.integers(3, size=len(X)), 400, n_features=60)
    held_out = DPLMDCClassifier().fit(X, Y).summary_.columns[0].held_out
    assert held_out.among_candidates < held_out.among_candidates_floor + 0.06


@pytest.fixture(scope="module")
def twins():
    """Two columns that mostly agree, though the features say little of either."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    first = (0.5 * X + rng.gumbel(size=X.shape)).argmax(axis=1)
    second = np.where(rng.random(3000) < 0.1, X.argmin(axis=1), first)
    second = np.where((second == 2) & (X[:, 0] > 0), 0, second)
    return (
        X,
        np.column_stack([first, second]),
        pd.DataFrame({"a": blur(first, 3, rng), "b": blur(second, 3, rng)}),
    )


def test_a_rows_other_label_helps_recovery_and_exact_match(twins, tmp_path):
    X, truth, Y = twins
    sites, half_known = np.arange(3000) % 4, pd.DataFrame({"a": truth[:, 0], "b": None})
    coupled = DPLMDCClassifier().fit(X, Y, sites=sites)
    apart = DPLMDCClassifier(coupling=False).fit(X, Y, sites=sites)
    assert coupled.summary_.settings["joint_decoding"]
    coupled.save(tmp_path / "model.npz")
    coupled = load_model(tmp_path / "model.npz")

    recovered = [np.mean(m.recover(X, half_known)[:, 1] == truth[:, 1]) for m in (coupled, apart)]
    assert recovered[0] > recovered[1] + 0.15
    exact = [(m.predict(X) == truth).all(axis=1).mean() for m in (coupled, apart)]
    assert exact[0] > exact[1] + 0.01


def test_unrelated_columns_stay_apart(twins):
    X, _, Y = twins
    shuffled = Y.assign(b=Y.b.sample(frac=1, random_state=0).to_numpy())
    assert not DPLMDCClassifier().fit(X, shuffled).summary_.settings["joint_decoding"]


def test_six_rows_a_site_come_near_the_pooled_model():
    X, classes, Y = make(noisy_linear, 3000)
    pooled = DPLMDCClassifier().fit(X[:120], Y[:120])
    model = DPLMDCClassifier().fit(X[:120], Y[:120], sites=np.arange(120) % 20)
    floor = np.mean(pooled.predict(X[120:]) == classes[120:]) - 0.05
    assert floor > 0.6
    assert all(
        np.mean(m.predict(X[120:]) == classes[120:]) > floor for m in model.site_models_.values()
    )


def test_running_out_of_rounds_is_said():
    X, _, Y = make(noisy_linear, 200)
    with pytest.warns(ConvergenceWarning):
        model = DPLMDCClassifier(max_rounds=3).fit(X, Y, sites=np.arange(200) % 4)
    assert (model.n_rounds_, model.summary_.converged) == (23, False)


def test_a_pinned_setting_is_used():
    X, _, Y = make(noisy_linear, 200)
    pinned = {"feature_map": "kernel", "scaling": "standard", "penalty": 0.3, "map_size": 20}
    model = DPLMDCClassifier(label_correlation=0.5, **pinned).fit(X, Y)
    (only,) = model.model_.predictor.maps
    assert (only.activation, only.view, only.size) == ("gaussian", "standard", 20)
    chosen = model.summary_.columns[0].chosen
    assert (chosen["penalty"], chosen["label_correlation"]) == (0.3, 0.5)


@pytest.mark.parametrize(
    "settings",
    [
        {"feature_map": "forest"},
        {"scaling": "log"},
        {"penalty": 0},
        {"map_size": 10**6},
        {"coupling": "yes"},
        {"joint_decoding": True, "coupling": False},
    ],
)
def test_a_bad_setting_is_named(settings):
    X, _, Y = make(noisy_linear, 20)
    with pytest.raises(InputError, match=next(iter(settings))):
        DPLMDCClassifier(**settings).fit(X, Y)


@pytest.mark.parametrize("n_features", [2, 600])
def test_constant_features_give_the_class_shares(n_features):
    y = np.repeat(["a", "b"], [150, 50])
    model = DPLMDCClassifier().fit(np.ones((200, n_features)), y, sites=np.arange(200) % 2)
    assert model.predict_proba(np.ones((1, n_features)))[0, 0] == pytest.approx(0.75, abs=0.03)
