"""Each of the paper's steps, against its printed form."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.metrics.pairwise import rbf_kernel

from flwr_dplmdc.federation.methods.paper.server import RECOVERY_ROUNDS, TRUST_DECAY
from flwr_dplmdc.learning.columns import Columns
from flwr_dplmdc.learning.paper import coding, induction, recovery
from flwr_dplmdc.learning.paper.basis import FourierBasis
from flwr_dplmdc.learning.scaling import Scaling
from tests.paper import literal

COLUMNS = Columns((4, 2, 5))
EXAMPLES = {
    1: (
        ["+---", "-+--", "--+-", "---+"],
        [[1, 1, 1, 0, 0, 0], [-1, 0, 0, 1, 1, 0], [0, -1, 0, -1, 0, 1], [0, 0, -1, 0, -1, -1]],
    ),
    2: (
        ["++--", "-++-", "--++", "+--+"],
        [[0, 1, 1, 1, 1, 0], [-1, -1, 0, 0, 1, 1], [0, -1, -1, -1, -1, 0], [1, 1, 0, 0, -1, -1]],
    ),
}


def random_candidates(rng, n_rows):
    parts = [np.eye(k, dtype=bool)[rng.integers(k, size=(2, n_rows))] for k in COLUMNS.class_counts]
    return np.hstack([part.any(axis=0) | (rng.random((n_rows, 1)) < 0.2) for part in parts])


def random_objective(rng):
    candidates = random_candidates(rng, 30)
    codes, known = coding.encode(candidates, COLUMNS), coding.informative(candidates, COLUMNS)
    features, prior = rng.normal(size=(30, 12)), rng.normal(size=codes.shape)
    gammas = np.float32(rng.uniform(0.2, 2, 5)).tolist()
    return induction.Objective(features, codes, known, prior, *gammas, 3), candidates


@pytest.mark.parametrize("number", EXAMPLES)
def test_the_papers_examples(number):
    labels, printed = EXAMPLES[number]
    candidates, columns = np.array([list(row) for row in labels]) == "+", Columns((4,))
    pairs = literal.pair_matrix(columns)

    np.testing.assert_array_equal(candidates @ pairs, printed)
    scores = coding.class_scores(coding.encode(candidates, columns), columns)
    np.testing.assert_allclose(scores @ pairs, printed, atol=1e-6)


def test_a_blank_cell_and_a_column_of_one_class_are_coded_as_nothing():
    columns, candidates = Columns((1, 3)), np.array([[1, 1, 1, 1], [1, 0, 1, 0]], bool)
    np.testing.assert_allclose(coding.encode(candidates, columns)[0], [0, 0], atol=1e-6)
    assert coding.informative(candidates, columns).tolist() == [[False, False], [True, True]]


@pytest.mark.parametrize("seed", range(3))
def test_the_compact_coding_learns_what_the_literal_one_does(seed):
    rng = np.random.default_rng(seed)
    compact, candidates = random_objective(rng)
    similarity, left = rng.random((30, 7)), rng.normal(size=(7, 4))
    pairs = literal.pair_matrix(COLUMNS)
    has_information = COLUMNS.sum(candidates) < COLUMNS.class_counts
    known = has_information[:, literal.pair_owners(COLUMNS)]

    def learn(objective):
        votes = recovery.vote(similarity, objective.codes, objective.known)
        factors = left, np.zeros((4, votes.shape[1]))
        for trust in 0.8 ** np.arange(10):
            factors = recovery.complete(*factors, votes, objective.known.any(axis=0), trust)
        prior = recovery.interpolate(similarity, factors[0] @ factors[1])
        weights = np.zeros((12, votes.shape[1]))
        for _ in range(30):
            weights -= 0.005 * replace(objective, prior=prior).value_and_gradient(weights)[1]
        return objective.features @ weights

    scores = coding.class_scores(learn(compact), COLUMNS)
    outputs = learn(replace(compact, codes=candidates @ pairs, known=known))

    np.testing.assert_allclose(scores @ pairs, outputs, atol=1e-4)
    np.testing.assert_array_equal(COLUMNS.argmax(scores), literal.majority_vote(outputs, COLUMNS))


@pytest.mark.parametrize("seed", range(3))
def test_gradients_match_finite_differences(seed):
    rng = np.random.default_rng(seed)
    objective, _ = random_objective(rng)
    weights = rng.normal(size=(12, 8))
    confidences = objective.confidences(objective.features @ weights)
    value, gradient = objective.value_and_gradient(weights)

    def in_weights(flat):
        return literal.objective(objective, confidences, flat.reshape(weights.shape))

    def in_confidences(flat):
        return literal.objective(objective, flat.reshape(confidences.shape), weights)

    assert value == pytest.approx(in_weights(weights))
    np.testing.assert_allclose(
        approx_fprime(weights.ravel(), in_weights), gradient.ravel(), atol=1e-3
    )
    np.testing.assert_allclose(approx_fprime(confidences.ravel(), in_confidences), 0, atol=1e-3)


def test_the_curvature_is_the_largest_eigenvalue_of_the_hessian():
    objective, _ = random_objective(np.random.default_rng(0))
    objective = replace(objective, known=np.ones_like(objective.known), subspace_size=0)
    at_zero = objective.value_and_gradient(np.zeros((12, 8)))[1]
    steps = np.eye(96).reshape(96, 12, 8)
    hessian = [(objective.value_and_gradient(step)[1] - at_zero).ravel() for step in steps]
    gammas = {name: value for name, value in vars(objective).items() if name.startswith("gamma")}

    bound = induction.curvature(induction.feature_spread(objective.features), **gammas)
    assert bound == pytest.approx(np.linalg.eigvalsh(hessian).max(), rel=0.05)


def test_label_recovery_fills_in_the_column_that_a_site_lacks():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(30, 3)) @ rng.normal(size=(3, 6))
    held = np.arange(6) // 2 != np.arange(6)[:, None] % 3  # each of six sites lacks two columns
    mixing = (nx.to_numpy_array(nx.cycle_graph(6)) + np.eye(6)) / 3
    lefts, rights = np.tile(rng.normal(size=(30, 6)), (6, 1, 1)), np.zeros((6, 6, 6))
    for trust in np.exp(-TRUST_DECAY * np.arange(RECOVERY_ROUNDS)):
        sites = zip(lefts, rights, held, strict=True)
        replies = [recovery.complete(a, b, truth * mask, mask, trust) for a, b, mask in sites]
        lefts, rights = (np.tensordot(mixing, part, 1) for part in zip(*replies, strict=True))

    for estimate, mask in zip(lefts @ rights, held, strict=True):
        lacking = truth[:, ~mask]
        assert np.linalg.norm(estimate[:, ~mask] - lacking) < 0.15 * np.linalg.norm(lacking)


def test_the_features_approximate_the_gaussian_kernel_and_the_predictor_uses_them():
    rng = np.random.default_rng(0)
    rows = rng.normal(3, 2, size=(20, 4))
    basis = FourierBasis.draw(Scaling(np.full(4, 3.0), np.full(4, 2.0)), 20_000, 5, 1.5, rng)
    waves = basis.features(rows)[:, :-1]
    np.testing.assert_allclose(
        waves @ waves.T, rbf_kernel((rows - 3) / 2, gamma=1 / (2 * 1.5**2 * 4)), atol=0.03
    )

    basis = replace(basis, centre=basis.waves(rows).mean(axis=0))
    weights = rng.normal(size=(20_001, 8)).astype(np.float32)
    scores = basis.predictor(weights, COLUMNS).scores(rows)
    expected = coding.class_scores(basis.features(rows) @ weights, COLUMNS)
    np.testing.assert_allclose(scores, expected + 1 / np.repeat([4, 2, 5], [4, 2, 5]), atol=1e-3)
