"""A saved model holds no training row, and loses little accuracy by that."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import rankdata
from sklearn.datasets import make_circles
from sklearn.metrics.pairwise import cosine_similarity, rbf_kernel

from flwr_dplmdc import PLLCSAClassifier
from flwr_dplmdc.errors import InputError
from flwr_dplmdc.learning.pllcsa.centres import around_means, curvature_axes
from flwr_dplmdc.learning.pllcsa.ranks import grouped_ranks
from flwr_dplmdc.learning.predictor import Predictor

pytestmark = pytest.mark.filterwarnings("ignore:Label column")


def table(n_rows, n_features, n_classes=3):
    rng = np.random.default_rng(0)
    truth = np.arange(n_rows) % n_classes
    means = 0.5 * rng.normal(size=(n_classes, n_features))
    return means[truth] + rng.normal(size=(n_rows, n_features)), truth


def saved_arrays(folder, features, labels, **settings):
    PLLCSAClassifier(n_iterations=2, **settings).fit(features, labels).save(folder / "model.npz")
    with np.load(folder / "model.npz") as archive:
        return dict(archive)


def ranks_and_centres(arrays, features):
    return Predictor.from_arrays(arrays).scaling.rank(features), arrays["projection_0"].T


@pytest.mark.parametrize(
    ("n_rows", "n_features", "copies", "max_centres"),
    [
        (2, 40, 1, 2000),
        (3, 40, 1, 2000),
        (3, 40, 70, 2000),
        (30, 300, 1, 2000),
        (60, 40, 1, 2000),
        (300, 40, 1, 2000),
        (300, 40, 1, 3),
    ],
)
def test_no_saved_array_is_near_a_row(tmp_path, n_rows, n_features, copies, max_centres):
    features, truth = table(n_rows, n_features)
    arrays = saved_arrays(
        tmp_path, features.repeat(copies, axis=0), truth.repeat(copies), max_centres=max_centres
    )
    scaling = Predictor.from_arrays(arrays).scaling
    vectors = np.vstack(
        [
            np.moveaxis(array, axis, -1).reshape(-1, n_features)
            for array in arrays.values()
            for axis in np.flatnonzero(np.array(array.shape) == n_features)
        ]
    )
    assert len(vectors) > arrays["projection_0"].shape[1]
    for rows in (features, scaling.standardise(features), scaling.rank(features)):
        assert cdist(rows, vectors).min() > 0.4 * np.sqrt(rows.var(axis=0).sum())
    assert np.abs(cosine_similarity(*ranks_and_centres(arrays, features))).max() < 0.8


def test_a_table_of_one_row_leaves_no_trace_of_it(tmp_path):
    first, second = (saved_arrays(tmp_path, [row], ["a"]) for row in ([3.5, 7.0], [-2.0, 41.0]))
    for name in first.keys() - {"manifest"}:
        assert np.array_equal(first[name], second[name]), name


@pytest.mark.parametrize("n_rows", [3, 12, 30])
def test_the_centres_of_a_wide_table_do_not_give_the_span_of_its_rows(tmp_path, n_rows):
    features, truth = table(n_rows, 300)
    ranks, centres = ranks_and_centres(saved_arrays(tmp_path, features, truth), features)
    inside = ranks @ np.linalg.pinv(centres) @ centres
    assert (np.square(inside).sum(axis=1) / np.square(ranks).sum(axis=1)).max() < 0.4


def test_centres_are_no_nearer_to_training_rows_than_to_new_ones(tmp_path):
    features, truth = table(800, 20)
    ranks, centres = ranks_and_centres(
        saved_arrays(tmp_path, features[:400], truth[:400]), features
    )
    seen, unseen = np.split(cdist(ranks, centres).min(axis=1), 2)
    assert seen.mean() == pytest.approx(unseen.mean(), rel=0.03)


def test_no_centre_points_at_the_only_row_of_a_class(tmp_path):
    features, truth = table(300, 40, n_classes=2)
    truth[0] = 2
    ranks, centres = ranks_and_centres(saved_arrays(tmp_path, features, truth), features)
    assert np.abs(cosine_similarity(ranks[:1], centres)).max() < 0.6


def test_the_scores_of_a_class_of_one_row_do_not_point_at_it(tmp_path):
    features, truth = table(300, 40, n_classes=2)
    truth[0] = 2
    predictor = Predictor.from_arrays(saved_arrays(tmp_path, features, truth))
    probes = np.random.default_rng(1).normal(size=(2000, 40))
    slope = np.linalg.lstsq(np.c_[probes, np.ones(2000)], predictor.scores(probes)[:, 2])[0][:40]
    assert cosine_similarity([slope], features[:1] - features.mean(axis=0)).item() < 0.5


def test_two_rows_are_not_the_mean_plus_or_minus_the_scale(tmp_path):
    features, truth = table(2, 40)
    arrays = saved_arrays(tmp_path, features, truth)
    guesses = arrays["mean"] + np.array([[-1], [1]]) * arrays["scale"]
    errors = np.abs(guesses - np.sort(features, axis=0)) / features.std(axis=0)
    assert np.median(errors) > 0.2


def test_different_tiny_tables_give_the_same_file(tmp_path):
    features = np.array([[0.1, 7.3], [1.2, 3.1], [9.0, 5.2]])
    first, second = (
        saved_arrays(tmp_path, rows, ["a", "b", "c"])
        for rows in (features, features + np.array([[0.1, -0.1], [-0.1, 0.1], [0.2, 0.1]]))
    )
    for name in first:
        assert np.array_equal(first[name], second[name]), name


def test_an_outlier_leaves_no_trace_in_the_scaling(tmp_path):
    features, truth = table(60, 5)
    files = []
    for outlier in (10, 1000):
        features[0] = outlier
        files.append(saved_arrays(tmp_path, features, truth))
    for name in ("mean", "scale", "rank_grid", "rank_table"):
        assert np.array_equal(files[0][name], files[1][name]), name


def test_the_rank_table_does_not_step_at_each_row():
    values = np.arange(20.0)[:, None]
    moved = values.copy()
    moved[1::5] += 0.25
    moved[3::5] -= 0.25
    assert np.array_equal(grouped_ranks(values).ranks.table, grouped_ranks(moved).ranks.table)


def test_grouped_ranks_are_close_to_exact_ones():
    rng = np.random.default_rng(0)
    features = np.c_[rng.normal(size=500), rng.lognormal(size=500), rng.integers(3, size=500)]
    expected = ((rankdata(features, axis=0) - 0.5) / 500 - 0.5) * np.sqrt(12)
    assert np.abs(grouped_ranks(features).rank(features) - expected).mean(axis=0).max() < 0.03


def test_the_weights_are_too_coarse_to_solve_for_a_row(tmp_path):
    features, truth = table(18, 2)
    first = saved_arrays(tmp_path, features, truth)
    features[0] += 1e-4
    second = saved_arrays(tmp_path, features, truth)
    assert (first["weights_0"] == second["weights_0"]).mean() > 0.5


def test_a_category_of_one_row_is_saved_only_if_declared(tmp_path):
    frame = pd.DataFrame({"town": ["Oslo", "Bergen"] * 10 + ["Utsira"]})
    labels = ["a", "b"] * 10 + ["a"]
    manifest = saved_arrays(tmp_path, frame, labels)["manifest"].item()
    assert "Bergen" in manifest
    assert "Utsira" not in manifest
    schema = {"columns": {"town": {"classes": ["Utsira"]}}}
    assert "Utsira" in saved_arrays(tmp_path, frame, labels, schema=schema)["manifest"].item()


def test_a_table_of_nothing_but_lone_categories_is_refused():
    frame = pd.DataFrame({"town": ["Oslo", "Bergen"]}, dtype="category")
    with pytest.raises(InputError, match="No two rows share a category"):
        PLLCSAClassifier().fit(frame, ["a", "b"])


@pytest.mark.parametrize("dtype", [float, "category"])
def test_a_table_of_few_distinct_rows_is_learned(dtype):
    codes = np.arange(300) % 30
    frame = pd.DataFrame({"code": codes if dtype is float else [f"k{c}" for c in codes]})
    model = PLLCSAClassifier().fit(frame.astype(dtype), codes // 10)
    assert (model.predict(frame.astype(dtype)) == codes // 10).mean() > 0.9


def test_class_means_cannot_be_subtracted_to_leave_a_row():
    class NoNoise:
        standard_normal = staticmethod(np.zeros)

    rows = table(41, 300)[0]
    rows -= rows.mean(axis=0)
    members = np.eye(3, dtype=bool)[[0] * 20 + [1] * 20 + [2]]
    means = around_means(rows, members, 41, NoNoise())
    assert np.abs(means[0] - rows[:20].mean(axis=0)).max() < 0.4
    assert not means[40].any()
    assert cosine_similarity([-means[:40].sum(axis=0)], rows[40:]).item() < 0.5


def test_the_first_axis_is_that_of_a_numerical_hessian():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 30))
    weights = np.square(rows[:, :2].sum(axis=1, keepdims=True)) - 2

    def score(points):
        return (rbf_kernel(points.reshape(-1, 30), rows, gamma=0.5 / 8**2) @ weights).reshape(
            30, 30
        )

    steps = 0.01 * np.eye(30)
    hessian = sum(a * b * score(a * steps + b * steps[:, None]) for a in (1, -1) for b in (1, -1))
    expected = np.linalg.eigh(hessian)[1][:, -1]
    assert abs(curvature_axes(rows, weights, 8, 5)[0] @ expected) == pytest.approx(1, abs=1e-6)


def test_a_curved_boundary_in_two_features_is_learned():
    features, truth = make_circles(600, noise=0.08, factor=0.5, random_state=0)
    model = PLLCSAClassifier().fit(features[:300], truth[:300])
    assert (model.predict(features[300:]) == truth[300:]).mean() > 0.97


def test_a_wide_table_is_learned():
    features, truth = table(230, 300)
    model = PLLCSAClassifier().fit(features[:30], truth[:30])
    assert (model.predict(features[30:]) == truth[30:]).mean() > 0.97
