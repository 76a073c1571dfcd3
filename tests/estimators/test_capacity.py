"""What the default learner must be able to learn, and what that may cost."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_wine

from flwr_dplmdc import DPLMDCClassifier, load_model
from flwr_dplmdc.errors import InputError
from flwr_dplmdc.learning.likelihood import held_out, proximal
from flwr_dplmdc.model.file import read_model_file, write_model_file

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def fit(X, y, n_sites=3, **settings):
    return DPLMDCClassifier(**settings).fit(X, y, sites=np.arange(len(X)) % n_sites)


@pytest.mark.parametrize(
    ("load", "least"), [(load_digits, 0.955), (load_breast_cancer, 0.95), (load_wine, 0.94)]
)
def test_accuracy_on_bundled_data_with_half_the_cells_ambiguous(load, least):
    X, y = load(return_X_y=True)
    rng = np.random.default_rng(0)
    false = (y + rng.integers(1, y.max() + 1, len(y))) % (y.max() + 1)
    cells = np.where(
        rng.random(len(y)) < 0.5,
        np.char.mod("c%d", y),
        "c" + pd.Series(y).astype(str) + "|" + np.char.mod("c%d", false),
    )
    test, train = np.split(rng.permutation(len(y)), [len(y) // 3])
    assert (
        np.mean(fit(X[train], cells[train]).predict(X[test]) == np.char.mod("c%d", y[test])) > least
    )


def boxes(n_rows, seed):
    """Three classes in a patchwork of boxes, with two features that tell nothing."""
    X = np.random.default_rng(seed).integers(6, size=(n_rows, 5))
    return X, np.random.default_rng(0).integers(3, size=(6, 6, 3))[X[:, 0], X[:, 1], X[:, 2] // 2]


@pytest.fixture(scope="module")
def boosted():
    return fit(*boxes(2400, 1), map_size=32, max_rounds=60)


def test_trees_learn_what_the_maps_cannot_and_the_claimed_score_is_true(boosted):
    without = fit(*boxes(2400, 1), map_size=32, trees=False)
    (column,), accuracy = boosted.summary_.columns, boosted.score(*boxes(3000, 2))
    assert accuracy > 0.9 and without.score(*boxes(3000, 2)) < 0.7
    assert column.chosen["trees"] == len(boosted.model_.predictor.trees) > 0
    assert accuracy - 0.06 < column.held_out.exact_accuracy < accuracy + 0.02
    assert without.model_.predictor.trees is None


def test_a_model_with_trees_is_saved_and_adapted(boosted, tmp_path):
    X, y = boxes(300, 3)
    boosted.save(tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict_proba(X), boosted.predict_proba(X))
    np.testing.assert_allclose(loaded.predict_proba(X[:1]), loaded.predict_proba(X)[:1], atol=1e-12)
    assert np.mean(loaded.adapt(X, y).predict(X) == y) > 0.88


@pytest.mark.parametrize("name", ["root", "output", "depth", "feature", "left", "value"])
def test_trees_that_point_outside_their_table_are_damage(boosted, tmp_path, name):
    boosted.save(path := tmp_path / "model.npz")
    manifest, arrays = read_model_file(path)
    arrays[f"trees_{name}"][-1] = np.nan if name == "value" else 10**7
    write_model_file(path, manifest, arrays)
    with pytest.raises(InputError, match="damaged"):
        load_model(path)


@pytest.mark.parametrize("signal", [0, 1])
def test_trees_that_gain_nothing_are_dropped_within_six_rounds(signal):
    rng = np.random.default_rng(signal)
    X = rng.normal(size=(1500, 6))
    y = signal * X.sum(axis=1) + rng.logistic(size=1500) > 0
    tried, without = (fit(X, y, map_size=32, trees=trees) for trees in (None, False))
    assert without.n_rounds_ < tried.n_rounds_ <= without.n_rounds_ + 6
    assert tried.model_.predictor.trees is None
    np.testing.assert_allclose(tried.predict_proba(X), without.predict_proba(X), atol=0.01)


def test_two_features_that_tell_only_together_are_found_among_forty():
    X = np.random.default_rng(1).normal(size=(4000, 40))
    y = X[:, 7] * X[:, 30] > 0
    assert fit(X[:2000], y[:2000], trees=False).score(X[2000:], y[2000:]) > 0.85


@pytest.mark.parametrize(
    ("wild", "n_cells", "n_sites"), [(-9999, 1, 3), (1e12, 40, 3), (999, 5, 1)]
)
def test_wild_values_leave_a_feature_its_use(wild, n_cells, n_sites):
    X = np.random.default_rng(2).normal(size=(1600, 4))
    y, X[:, 0] = X[:, 0] > 0, 7.4 + 0.1 * X[:, 0]
    X[:n_cells, 0] = wild
    assert fit(X[:600], y[:600], n_sites, map_size=64).score(X[600:], y[600:]) > 0.97


def test_a_rare_class_far_from_the_rest_is_predicted():
    X = np.random.default_rng(3).normal(size=(23000, 6))
    y = np.where(np.arange(23000) % 199 == 0, 2, X[:, 0] > 0)
    X[y == 2, 1] -= 8
    assert np.mean(fit(X[:3000], y[:3000], trees=False).predict(X[3000:][y[3000:] == 2]) == 2) > 0.9


def wide_categories(n_rows, seed):
    rng = np.random.default_rng(seed)
    levels = rng.integers(300, size=(n_rows, 4))
    X = (
        pd.DataFrame(np.char.mod("k%d", levels))
        .add_prefix("c")
        .assign(size=rng.normal(size=n_rows))
    )
    return X, np.random.default_rng(0).normal(size=300)[levels[:, 2]] + X["size"].to_numpy() > 0


def test_wide_categories_are_learnt_beside_numbers_in_memory_by_the_cell(tmp_path):
    (X, y), (new, truth) = wide_categories(12000, 1), wide_categories(2000, 2)
    tracemalloc.start()
    model = fit(X, y, map_size=16, trees=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12000 * 1200 * 4  # the indicators alone, as float32
    assert model.score(new, truth) > 0.88

    model.save(tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict_proba(new), model.predict_proba(new))
    unknown, blank = (
        loaded.predict_proba(new.assign(c2=cell), allow_unlike=True) for cell in ("other", None)
    )
    np.testing.assert_array_equal(unknown, blank)


def test_a_newcomer_uses_its_own_wide_category():
    (X, y), (new, truth) = wide_categories(1500, 1), wide_categories(14000, 2)
    shared = fit(X[["size"]], y, map_size=16, trees=False).model_
    adapted = shared.adapt(new[["size", "c2"]][:12000], truth[:12000])
    before, after = (np.mean(m.predict(new[12000:]) == truth[12000:]) for m in (shared, adapted))
    assert after > 0.85 > before


def test_the_limits_on_memory_change_no_weight_and_keep_the_score(monkeypatch):
    X, y = load_digits(return_X_y=True)
    pins = {"feature_map": "linear", "penalty": 0.1, "max_rounds": 6, "trees": False}
    whole = fit(X, y, **pins)
    monkeypatch.setattr(proximal, "MOST_CONFIDENCES", 0)
    monkeypatch.setattr(held_out, "MOST_LOGITS", 3000)
    bounded = fit(X, y, **pins)
    np.testing.assert_array_equal(bounded.predict_proba(X), whole.predict_proba(X))
    score, full = (m.summary_.columns[0].held_out for m in (bounded, whole))
    assert (score.cells, full.cells) == (900, len(X))
    assert score.exact_accuracy == pytest.approx(full.exact_accuracy, abs=0.02)
