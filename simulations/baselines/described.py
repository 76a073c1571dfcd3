"""M3MDC, DLEM, PLEM and dS2PLL, each built from a description alone.

The sources are the abstracts of the first two (Jia and Zhang) and 4.3 of the dPL-MDC paper.
They carry the methods' ideas, and are not their authors' algorithms. Every weight is 1.
"""

from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag, eigh
from scipy.optimize import minimize
from scipy.sparse.linalg import cg
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from flwr_dplmdc.learning.columns import Columns
from flwr_dplmdc.learning.pllcsa import graph
from simulations.baselines.problem import RIDGE, Problem

N_NEIGHBORS = 10
N_ALTERNATIONS = 5


def m3mdc(problem: Problem) -> np.ndarray:
    """One-vs-one squared hinge losses + tr(WWᵀ) + tr(WC⁻¹Wᵀ), alternating with C ∝ (WᵀW)^½."""
    train, test = problem.kernel_features()
    codes = problem.candidates @ pair_matrix(problem.columns)
    identity = np.eye(codes.shape[1])

    def objective(flat: np.ndarray, penalty: np.ndarray) -> tuple[float, np.ndarray]:
        weights, intercept = np.split(flat.reshape(-1, len(identity)), [-1])
        slack = np.maximum(np.abs(codes) - codes * (train @ weights + intercept), 0)
        pull, shrink = -codes * slack, weights @ penalty
        value = (np.square(slack).sum() + np.vdot(weights, shrink)) / 2
        return value, np.vstack([train.T @ pull + shrink, pull.sum(axis=0)]).ravel()

    flat, precision = np.zeros((train.shape[1] + 1) * len(identity)), identity
    for _ in range(N_ALTERNATIONS):
        penalty = RIDGE * (identity + precision) / 2
        flat = minimize(objective, flat, (penalty,), "L-BFGS-B", True, options={"maxiter": 20}).x
        weights, intercept = np.split(flat.reshape(-1, len(identity)), [-1])
        squares, axes = eigh(weights.T @ weights + 1e-3 * identity)
        precision = axes * (np.sqrt(squares).mean() / np.sqrt(squares)) @ axes.T
    return vote(test @ weights + intercept, problem.columns)


def dlem(problem: Problem) -> np.ndarray:
    """Enrich the one-vs-one codes over a neighbour graph, regress on them and vote."""
    codes = problem.candidates @ pair_matrix(problem.columns)
    enriched = _smooth_over_rows(problem.train, codes, np.ones(codes.shape[1]))
    return _regress_and_vote(problem, enriched)


def plem(problem: Problem) -> np.ndarray:
    """As DLEM, but the enriched codes are also smooth over the graph of the codes' cosines."""
    codes = problem.candidates @ pair_matrix(problem.columns)
    directions = normalize(codes.T)
    cosines = directions @ directions.T
    degrees = np.abs(cosines).sum(axis=1)
    # Along the eigenvectors of this signed Laplacian, the problem falls apart into single columns.
    stiffness, axes = eigh((np.diag(degrees) - cosines) / degrees.mean())
    enriched = _smooth_over_rows(problem.train, codes @ axes, 1 + stiffness) @ axes.T
    return _regress_and_vote(problem, enriched)


def ds2pll(problem: Problem) -> np.ndarray:
    """Column by column, alternate a classifier with label confidences and row weights.

    The original is distributed. This one is pooled, which can only favour it.
    """
    train, test = problem.kernel_features()
    predictions = []
    for mask in problem.columns.split(problem.candidates):
        confidences = normalize(mask, norm="l1")
        for _ in range(N_ALTERNATIONS):
            model = Ridge(RIDGE).fit(train, confidences, sample_weight=confidences.max(axis=1))
            confidences = normalize(mask * model.predict(train).clip(min=1e-6), norm="l1")
        predictions.append(model.predict(test).argmax(axis=1))
    return np.column_stack(predictions)


def pair_matrix(columns: Columns) -> np.ndarray:
    """Return (all classes, pairs), which turns candidates into dPL-MDC's ternary codes (eq. 2)."""
    blocks = [[a - b for a, b in combinations(np.eye(n), 2)] for n in columns.class_counts]
    return block_diag(*blocks).T


def vote(outputs: np.ndarray, columns: Columns) -> np.ndarray:
    """Each pair votes for one of its two classes, and the margins break ties."""
    return columns.argmax((np.sign(outputs) + 1e-3 * np.tanh(outputs)) @ pair_matrix(columns).T)


def _smooth_over_rows(rows: np.ndarray, codes: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """Solve (d I + (I - S)ᵀ(I - S)) f = c for each code c, S rebuilding a row from neighbours."""
    neighbours = NearestNeighbors(n_neighbors=N_NEIGHBORS).fit(rows).kneighbors()[1]
    roughness = graph.roughness(neighbours, graph.edge_weights(graph.local_grams(rows, neighbours)))
    identity = sparse.eye_array(len(rows))
    solutions = [cg(roughness + d * identity, c)[0] for d, c in zip(diagonal, codes.T, strict=True)]
    return np.column_stack(solutions)


def _regress_and_vote(problem: Problem, codes: np.ndarray) -> np.ndarray:
    train, test = problem.kernel_features()
    outputs = Ridge(RIDGE).fit(train, codes).predict(test)
    return vote(outputs.reshape(len(test), -1), problem.columns)
