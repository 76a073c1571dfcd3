"""DPLMDCClassifier as its users meet it."""

import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from flwr_dplmdc import DPLMDCClassifier, load_model
from flwr_dplmdc.errors import InputError
from flwr_dplmdc.federation.methods import METHODS
from tests.federation.studies import HELD_OUT, LABELS, make_rows

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ROWS = make_rows(120, 0)
X, Y = ROWS.drop(columns=list(LABELS)), ROWS[list(LABELS)]
NUMBERS = X.drop(columns="soil").to_numpy()
SITES = np.arange(len(ROWS)) % 3


@pytest.mark.filterwarnings("ignore:Label column")
@parametrize_with_checks([DPLMDCClassifier(method, max_rounds=10) for method in METHODS])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def quick(**settings):
    return DPLMDCClassifier(max_rounds=20, **settings)


@pytest.fixture(scope="module")
def fitted():
    return quick(topology=nx.path_graph(3)).fit(X, Y, sites=SITES)


def test_answers_hold_the_users_classes_and_sites_keep_their_names(fitted):
    assert [list(c) for c in fitted.classes_] == [["basalt", "granite", "shale"], ["no", "yes"]]
    assert list(fitted.site_models_) == [0, 1, 2]
    assert list(fitted.feature_names_in_) == list(X.columns)
    assert fitted.n_rounds_ == len(fitted.summary_.rounds)
    assert fitted.summary_.edges == [("0", "1"), ("1", "2")]
    for q, shares in enumerate(fitted.predict_proba(X)):
        np.testing.assert_allclose(shares.sum(axis=1), 1)
        assert (fitted.classes_[q][shares.argmax(axis=1)] == fitted.predict(X)[:, q]).all()


def test_a_saved_model_answers_alike(fitted, tmp_path):
    fitted.save(tmp_path / "model.npz")
    assert (load_model(tmp_path / "model.npz").predict(X) == fitted.predict(X)).all()


def test_the_score_counts_cells_among_their_candidates_and_leaves_out_blanks(fitted):
    new, truth = HELD_OUT[X.columns], HELD_OUT[list(LABELS)]
    right = fitted.predict(new) == truth.to_numpy()
    assert fitted.score(new, truth) == pytest.approx(right.mean())
    assert fitted.score(new, truth.assign(wet=None)) == pytest.approx(right[:, 0].mean())
    lenient = truth.assign(rock="basalt|granite|shale", wet="unheard of")
    assert fitted.score(new, lenient) == pytest.approx(0.5)
    with pytest.raises(InputError, match="nothing to score"):
        fitted.score(new, truth.assign(rock=None, wet=None))


def test_every_way_to_write_a_candidate_set_gives_the_same_model():
    def fit(write):
        cells = [write(rock, "shale") if i % 2 else rock for i, rock in enumerate(Y["rock"])]
        return quick().fit(X, pd.Series(cells)), cells

    model, cells = fit(lambda a, b: f"{a}|{b}")
    for write in (lambda a, b: {a, b}, lambda a, b: [b, a]):
        np.testing.assert_array_equal(fit(write)[0].predict_proba(X), model.predict_proba(X))
    recovered = model.recover(X, cells)
    assert all(answer in cell.split("|") for answer, cell in zip(recovered, cells, strict=True))


def test_a_one_dimensional_y_gets_single_output_shapes_at_every_site():
    fitted = quick().fit(NUMBERS, (Y["wet"] == "yes").to_numpy(int), sites=SITES)
    for model in (fitted, fitted.site_models_[1]):
        assert model.predict(NUMBERS).shape == (120,)
        assert model.predict_proba(NUMBERS).shape == (120, 2)
        assert model.classes_.tolist() == [0, 1]


def test_a_grid_search_over_a_pipeline_hands_each_fold_its_sites():
    pipeline = make_pipeline(StandardScaler(), quick(method="paper", n_fourier=50))
    search = GridSearchCV(pipeline, {"dplmdcclassifier__bandwidth": [0.01, 1]}, cv=2)
    search.fit(NUMBERS, Y, dplmdcclassifier__sites=SITES)

    assert search.best_params_ == {"dplmdcclassifier__bandwidth": 1}
    assert len(search.best_estimator_[-1].site_models_) == 3


def test_a_rare_class_is_learnt_when_pooled_or_declared_and_otherwise_reported():
    rocks = Y["rock"].where(Y.index != 0, "kimberlite")
    assert "kimberlite" in quick().fit(X, rocks).classes_
    with pytest.warns(UserWarning, match="too rare"):
        assert "kimberlite" not in quick().fit(X, rocks, sites=SITES).classes_
    declared = {"columns": {"rock": {"classes": sorted(set(rocks))}}}
    assert "kimberlite" in quick(schema=declared).fit(X, rocks, sites=SITES).classes_


def test_the_seed_decides_the_model():
    def answers(seed):
        return quick(method="paper", random_state=seed).fit(X, Y).predict_proba(X)[0]

    np.testing.assert_array_equal(answers(1), answers(np.int64(1)))
    assert not np.array_equal(answers(1), answers(2))
    assert not np.array_equal(answers(None), answers(None))


@pytest.mark.parametrize(
    ("sites", "complaint"),
    [
        (SITES[1:], "one name for each of the 120 rows"),
        ("north", "one name for each"),
        (["a"] * 119 + [None], "blank at row 119"),
        ([1] * 60 + ["1"] * 60, "read the same"),
        (["a"] * 116 + ["b"] * 4, "'b' has fewer than 5 rows"),
    ],
)
def test_wrong_sites_are_refused(sites, complaint):
    with pytest.raises(InputError, match=complaint):
        quick().fit(X, Y, sites=sites)


@pytest.mark.parametrize("topology", ["directed-ring", [nx.path_graph(3), nx.cycle_graph(3)]])
def test_a_directed_or_changing_topology_is_refused_in_the_users_terms(topology):
    with pytest.raises(InputError, match=r"needs (one|an) undirected graph"):
        quick(topology=topology).fit(X, Y, sites=SITES)


def test_predictions_equal_labels_that_have_stray_spaces():
    rocks = " " + Y["rock"]
    assert set(quick().fit(X, rocks, sites=SITES).predict(X)) == set(rocks)


def test_a_misspelt_label_column_is_not_taken_for_a_blank_one(fitted):
    for method in (fitted.recover, fitted.score):
        with pytest.raises(InputError, match='Y has "rocks"'):
            method(X, Y.rename(columns={"rock": "rocks"}))
    assert (fitted.recover(X, Y[["rock"]])[:, 0] == Y["rock"]).all()


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, flwr_dplmdc; assert not {'numpy', 'flwr', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
