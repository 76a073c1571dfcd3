import tracemalloc

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics.pairwise import cosine_similarity, rbf_kernel
from sklearn.neighbors import NearestNeighbors

from flwr_dplmdc.errors import InputError
from flwr_dplmdc.learning.columns import Columns
from flwr_dplmdc.learning.pllcsa import graph, label_terms
from flwr_dplmdc.learning.pllcsa.confidences import disambiguate, smooth
from flwr_dplmdc.learning.pllcsa.fit import MAX_ROWS, fit_pllcsa
from flwr_dplmdc.learning.pllcsa.ridge import KernelRidge
from flwr_dplmdc.learning.pllcsa.settings import PLLCSASettings


def problem(n_rows, n_classes=4, seed=0, false_share=0.3):
    features, truth = make_blobs(n_rows, n_features=5, centers=n_classes, random_state=seed)
    false = np.random.default_rng(seed).random((n_rows, n_classes)) < false_share
    return features, truth, np.eye(n_classes, dtype=bool)[truth] | false


def fit(features, candidates, class_counts=None, **settings):
    columns = Columns(class_counts or (candidates.shape[1],))
    return fit_pllcsa(
        features, candidates, columns, PLLCSASettings(**settings), np.random.default_rng(0)
    )


def least_on_simplices(objective, allowed):
    """The oracle: a general solver for the same constraints."""
    return minimize(
        lambda x: objective(x.reshape(allowed.shape)),
        (allowed / allowed.sum(1, keepdims=True)).ravel(),
        bounds=[(0, top) for top in allowed.ravel().astype(float)],
        constraints={"type": "eq", "fun": lambda x: x.reshape(allowed.shape).sum(1) - 1},
        tol=1e-10,
    ).fun


@pytest.mark.parametrize("seed", range(3))
def test_pairwise_gradients_match_the_literal_terms(seed):
    features, _, candidates = problem(15, seed=seed)
    point = np.random.default_rng(seed).random(candidates.shape)
    b, a = cosine_similarity(candidates.T), cosine_similarity(features)
    disjoint = ~(candidates[:, None] & candidates).any(axis=2)
    laplacian = np.diag(disjoint.sum(1)) - disjoint

    def slope(term):
        return approx_fprime(point.ravel(), lambda x: term(x.reshape(point.shape)) / 15)

    correlation = label_terms.correlation_gradient(
        point, label_terms.label_correlation(candidates), graph.unit_rows(features)
    )
    assert correlation.ravel() == pytest.approx(
        slope(lambda p: np.square(p @ b @ p.T - a).sum()), abs=1e-4
    )
    difference = label_terms.SemanticDifference(candidates).gradient(point)
    assert difference.ravel() == pytest.approx(
        slope(lambda p: np.trace(p.T @ laplacian @ p)), abs=1e-5
    )


def test_neighbours_match_scikit_learn_across_chunks():
    features = np.random.default_rng(0).normal(size=(graph.SEARCH_ROWS + 50, 6))
    found = graph.nearest_neighbours(graph.unit_rows(features), 5)
    expected = NearestNeighbors(n_neighbors=5, metric="cosine").fit(features).kneighbors()[1]
    assert np.array_equal(np.sort(found), np.sort(expected))


def test_graph_and_confidence_steps_reach_a_general_solvers_optimum():
    rng = np.random.default_rng(1)
    directions = graph.unit_rows(rng.normal(size=(12, 8)))
    candidates, target = problem(12)[2], rng.random((12, 4))
    neighbours = graph.nearest_neighbours(directions, 3)

    def rebuilding_error(values, weights):
        return np.square(values - np.einsum("ik,ikd->id", weights, values[neighbours])).sum()

    weights = graph.edge_weights(graph.local_grams(directions, neighbours))
    best = least_on_simplices(lambda s: rebuilding_error(directions, s), np.ones((12, 3), bool))
    assert rebuilding_error(directions, weights) == pytest.approx(best, rel=1e-4)

    def objective(p):
        return np.square(p - target).sum() + rebuilding_error(p, weights)

    start = candidates / candidates.sum(1, keepdims=True)
    found = smooth(start, graph.roughness(neighbours, weights), candidates, target)
    assert objective(found) == pytest.approx(least_on_simplices(objective, candidates), rel=1e-3)


def test_ridge_matches_the_dual_solution_with_an_intercept():
    features, _, targets = problem(40)
    kernel = rbf_kernel(features, gamma=0.05)
    bordered = np.block([[kernel + 0.05 * np.eye(40), np.ones((40, 1))], [np.ones(40), 0]])
    dual = np.linalg.solve(bordered, np.vstack([targets, np.zeros(4)]))
    model = KernelRidge(kernel, kernel, 0.05)
    weights, intercept = model.solve(targets)
    assert kernel @ weights + intercept == pytest.approx(kernel @ dual[:-1] + dual[-1], abs=0.01)
    assert model.fitted(targets) == pytest.approx(kernel @ weights + intercept)


@pytest.mark.parametrize("smoothness", [0, 1])
@pytest.mark.parametrize("seed", range(3))
def test_confidences_stay_on_the_candidates_and_find_the_truth(seed, smoothness):
    features, truth, candidates = problem(150, seed=seed)
    features -= features.mean(0)
    kernel = rbf_kernel(features, gamma=0.5 / cdist(features, features).mean() ** 2)
    model = KernelRidge(kernel, kernel, 0.05)
    confidences = disambiguate(
        features, candidates, model.fitted, PLLCSASettings(smoothness=smoothness)
    )
    assert confidences.min() >= 0
    assert not confidences[~candidates].any()
    assert confidences.sum(1) == pytest.approx(1)
    assert (confidences.argmax(1) == truth).mean() > 0.95


def test_label_correlation_does_not_drain_the_common_class():
    rng = np.random.default_rng(0)
    truth = (rng.random(400) < 0.1).astype(int)
    candidates = np.eye(3, dtype=bool)[truth]
    candidates[np.arange(400), rng.integers(3, size=400)] = True
    predictor = fit(rng.normal(size=(400, 4)), candidates)
    assert (predictor.predict(rng.normal(size=(400, 4))) == 0).mean() > 0.9


def test_blank_cells_teach_nothing():
    features, truth, candidates = problem(200)
    candidates[100:] = True
    all_blank, one_class = np.ones((200, 2), bool), np.ones((200, 1), bool)
    predictor = fit(features, np.hstack([candidates, all_blank, one_class]), (4, 2, 1))
    assert (predictor.predict(features)[100:, 0] == truth[100:]).mean() > 0.95
    assert np.allclose(predictor.probabilities(features)[:, 4:], [0.5, 0.5, 1])


@pytest.mark.parametrize("n_rows", [1, 2, 30])
@pytest.mark.parametrize("value", [1.0, np.nan])
def test_rows_that_are_all_alike_predict_their_class(n_rows, value):
    features = np.full((n_rows, 2), value)
    predictor = fit(features, np.tile([False, True], (n_rows, 1)), ridge=1e-12)
    assert np.allclose(predictor.probabilities(features), [0, 1])


def test_a_sample_of_centres_needs_no_array_over_all_pairs():
    features, truth, candidates = problem(5000)
    tracemalloc.start()
    predictor = fit(features, candidates, max_centres=100, n_iterations=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000**2 * 4
    assert predictor.maps[0].size == 100
    assert (predictor.predict(features)[:, 0] == truth).mean() > 0.97


def test_too_many_rows_are_refused():
    with pytest.raises(InputError, match="at most 50,000 rows"):
        fit(np.zeros((MAX_ROWS + 1, 1)), np.ones((MAX_ROWS + 1, 2), bool))


@pytest.mark.parametrize(
    ("name", "value"),
    [("correlation", -1), ("smoothness", np.nan), ("ridge", 0), ("n_neighbors", 2.5)],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(InputError, match=name):
        PLLCSASettings(**{name: value})
