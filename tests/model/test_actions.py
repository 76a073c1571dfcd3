"""Answers to act on: prediction sets, the review list, expected counts, reasons and weights."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics

from flwr_dplmdc import DPLMDCClassifier, PLLCSAClassifier, load_model
from flwr_dplmdc.cli import main
from flwr_dplmdc.errors import InputError
from flwr_dplmdc.learning import sets
from flwr_dplmdc.learning.columns import Columns
from flwr_dplmdc.report import write_report

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
CLASSES = np.array(["ash", "birch", "elm", "oak"])
FLIPPED = np.arange(0, 1500, 25)


def rows(seed, n_rows):
    """The tree follows `a` with noise, and `wet` only `b` and `soil` together."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)).round(3), columns=["a", "b", "c", "d"])
    X["soil"] = rng.choice(["clay", "loam"], n_rows)
    logits = np.outer(X.a, [-2, -0.7, 0.7, 2]) + np.array([0, 1, 0.5, -1.5])
    tree = CLASSES[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)]
    return X, pd.DataFrame(
        {"tree": tree, "wet": np.where((X.b > 0) == (X.soil == "clay"), "yes", "no")}
    )


@pytest.fixture(scope="module")
def study():
    X, truth = rows(0, 1500)
    Y, rng = truth.copy(), np.random.default_rng(1)
    Y["tree"] = Y.tree.mask(rng.random(1500) < 0.7, Y.tree + "|" + rng.choice(CLASSES, 1500))
    Y.loc[FLIPPED, "wet"] = Y.wet[FLIPPED].map({"yes": "no", "no": "yes"})
    Y.loc[1::50, "tree"] = None
    fitted = DPLMDCClassifier(map_size=64, trees=False).fit(X, Y, sites=np.arange(1500) // 500)
    return fitted, X, Y, truth


@pytest.fixture
def run(study, tmp_path, capsys):
    fitted, X, Y, _ = study
    fitted.site_models_[0].save(tmp_path / "own.npz")
    X.join(Y).assign(tag=X.index + 100)[:500].to_csv(tmp_path / "own.csv", index=False)

    def run(command, *options, file="own.csv"):
        with pytest.raises(SystemExit, match="0"):
            main([command, str(tmp_path / "own.npz"), str(tmp_path / file), *options])
        return capsys.readouterr()

    return run


@pytest.mark.parametrize("seed", range(5))
def test_a_coverage_curve_is_what_its_sets_cover(seed):
    rng = np.random.default_rng(seed)
    p = softmax(3 * rng.normal(size=(200, 5)), axis=1)
    truth = np.eye(5)[rng.integers(5, size=200)]
    literal = [(truth * ((p >= t) | (p == p.max(1, keepdims=True)))).sum() for t in sets.THRESHOLDS]
    np.testing.assert_allclose(sets.covered(p, truth), literal)


def test_sets_mend_a_model_that_is_too_sure():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20000, 6))
    truth = np.eye(6, dtype=bool)[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)]
    stated = softmax(2.5 * logits, axis=1)
    (curve,) = sets.coverage_curves(sets.coverage_sums(stated, truth, Columns((6,))))
    assert sets.prediction_set(stated, curve, 0.9)[truth].mean() == pytest.approx(0.9, abs=0.01)
    assert sets.prediction_set(stated, None, 0.9)[truth].mean() < 0.85


@pytest.mark.parametrize("coverage", [0.8, 0.9])
def test_sets_from_ambiguous_labels_cover_new_rows(study, coverage, tmp_path):
    X, Y = rows(2, 5000)
    study[0].save(tmp_path / "model.npz")
    for model in (load_model(tmp_path / "model.npz"), study[0].site_models_[1]):
        trees, wet = model.predict_set(X, coverage=coverage)
        covered = trees[np.arange(5000), CLASSES.searchsorted(Y.tree)]
        assert covered.mean() == pytest.approx(coverage, abs=0.035)
        assert trees.any(axis=1).all() and (wet.sum(axis=1) == 1).all()
    with pytest.raises(InputError, match="between 0 and 1"):
        study[0].predict_set(X, 90)


def test_a_model_without_held_out_cells_has_sets_and_importances_too():
    X, Y = rows(0, 300)
    fitted = PLLCSAClassifier().fit(X, Y.tree)
    chances = fitted.predict_proba(X)
    assert ((chances * fitted.predict_set(X)).sum(axis=1) >= 0.9).all()
    assert fitted.feature_importances_.shape == (1, 5) and fitted.feature_importances_.argmax() == 0


def test_the_review_begins_with_the_flipped_labels(study, run):
    fitted, X, Y, truth = study
    wet = fitted.review(X, Y).query("column == 'wet'")
    assert wet.row[:50].isin(FLIPPED).mean() > 0.9
    assert (wet.suggestion[:20].to_numpy() == truth.wet[wet.row[:20]]).all()

    listed = pd.read_csv(io.StringIO(run("review", "--id", "tag").out))
    assert (listed.tag == listed.row + 98).all()
    unlikely = listed.reason == "unlikely label"
    assert (
        unlikely.is_monotonic_decreasing
        and listed.label_probability[unlikely].is_monotonic_increasing
    )
    assert listed.confidence[~unlikely].is_monotonic_increasing
    assert (listed.reason == "blank").sum() == 10
    assert len(run("review", "--top", "3").out.splitlines()) == 4


def test_a_label_is_judged_by_a_copy_that_has_not_seen_its_row():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 200)), rng.integers(2, size=80)
    X[:, :40] += y[:, None] - 0.5
    y[:6] = 1 - y[:6]
    fitted = DPLMDCClassifier(feature_map="linear", penalty=1e-3).fit(X, y)
    assert len(fitted.model_.review(X, y)) < 3
    assert (fitted.review(X, y).row[:10] < 6).sum() >= 5


def test_expected_counts_are_nearer_the_truth_than_counted_ones(study, run):
    fitted, X, Y, truth = study
    found = fitted.model_.recovery(X, Y.assign(tree="ash|birch|elm|oak"))
    true, counted = (
        (own[:, None] == CLASSES).sum(axis=0) for own in (truth.tree.to_numpy(), found.classes[0])
    )
    assert np.abs(found.expected_counts[0] - true).sum() < np.abs(counted - true).sum() / 3
    ash = fitted.site_models_[0].recovery(X[:500], Y[:500]).expected_counts[0][0]
    assert f"Expected counts of tree: ash {ash:.1f}, birch" in run("recover").err


def test_importances_and_reasons_find_the_causes_and_their_interaction(study, run):
    fitted = study[0]
    shares = pd.DataFrame(json.loads(run("explain", "--json").out)).T[fitted.feature_names_in_]
    for tree, wet in (fitted.feature_importances_, shares.to_numpy()):
        assert tree[0] > 0.6 and min(wet[[1, 4]]) > 3 * max(wet[[0, 2, 3]])
    assert run("explain").out.splitlines()[1].startswith("a ")

    answers = pd.read_csv(io.StringIO(run("predict", "--reasons", "--sets", "0.9").out))
    X = study[1][:500]
    named = answers.wet_reasons.fillna("")[X.b.abs() > 0.3]
    assert (named.str.contains("b = ") & named.str.contains("soil = ")).mean() > 0.9
    assert (
        answers.tree_reasons[X.a.abs() > 1.5].str.split(";").str[0]
        == "a = " + X.a[X.a.abs() > 1.5].astype(str)
    ).all()
    expected = ["|".join(CLASSES[own]) for own in fitted.site_models_[0].predict_set(X)[0]]
    assert answers.tree_set.tolist() == expected


def test_evaluate_agrees_with_scikit_learn_overall_and_by_site(study, run, tmp_path):
    (X, Y), own = rows(3, 400), study[0].site_models_[0]
    X.join(Y).assign(site=np.where(X.index < 150, "north", "south")).to_csv(tmp_path / "new.csv")
    scores = json.loads(run("evaluate", "--json", file="new.csv").out)
    for found, part in ((scores, slice(400)), (scores["sites"]["north"], slice(150))):
        tree, truth, said = found["columns"]["tree"], Y.tree[part], own.predict(X[part])[:, 0]
        assert tree["balanced_accuracy"] == pytest.approx(
            metrics.balanced_accuracy_score(truth, said)
        )
        assert tree["log_loss"] == pytest.approx(
            metrics.log_loss(truth, own.predict_proba(X[part])[0]), 1e-4
        )
        assert list(tree["recall"].values()) == pytest.approx(
            metrics.recall_score(truth, said, average=None)
        )
        confusion = [[tree["confusion"][t].get(s, 0) for s in CLASSES] for t in CLASSES]
        assert confusion == metrics.confusion_matrix(truth, said).tolist()
    printed = run("evaluate", file="new.csv").out
    assert "as birch" in printed and "north  tree" in printed


def test_balanced_weights_find_a_rare_class_and_leave_the_probabilities(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.random(3000) < 0.05
    X, sites = rng.normal(size=(3000, 2)) + y[:, None] * [1.2, 0], np.arange(2000) % 2
    plain, balanced = (
        DPLMDCClassifier(feature_map="linear", trees=False, class_weight=weight).fit(
            X[:2000], y[:2000], sites=sites
        )
        for weight in (None, "balanced")
    )
    balanced.save(tmp_path / "model.npz")
    assert plain.predict(X[2000:])[y[2000:]].mean() < 0.2
    for model in (
        load_model(tmp_path / "model.npz"),
        balanced.site_models_[0],
        balanced.model_.adapt(X, y),
    ):
        assert metrics.balanced_accuracy_score(y[2000:], model.predict(X[2000:])) > 0.66
    np.testing.assert_allclose(balanced.predict_proba(X), plain.predict_proba(X), atol=0.03)
    assert np.argmax(balanced.summary_.columns[0].confusion[1]) == 1


def test_the_summary_counts_the_held_out_cells_and_the_report_opens_with_them(study, tmp_path):
    fitted = study[0]
    for column in fitted.summary_.columns:
        score, confusion = column.held_out, np.array(column.confusion)
        assert confusion.sum() == score.exact_cells == np.sum(column.calibration, axis=0)[0]
        assert confusion.trace() / confusion.sum() == pytest.approx(score.exact_accuracy)
    write_report(fitted.summary_, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    titles = ["be trusted?", "are confused?", "as sure as", "features matter?", "<h2>Settings"]
    assert (np.diff([page.index(title) for title in titles]) > 0).all()
    assert fitted.model_.unseen is None and "checked first" not in page
