"""The alternating optimisation (Algorithm 1), for one label column."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from flwr_dplmdc.learning.pllcsa import graph
from flwr_dplmdc.learning.pllcsa.descent import descend_on_simplex
from flwr_dplmdc.learning.pllcsa.label_terms import (
    SemanticDifference,
    correlation_damping,
    correlation_gradient,
    label_correlation,
)
from flwr_dplmdc.learning.pllcsa.settings import PLLCSASettings
from flwr_dplmdc.learning.simplex import project_onto_simplex

N_STEPS = 15


def disambiguate(
    inputs: np.ndarray,
    candidates: np.ndarray,
    fitted: Callable[[np.ndarray], np.ndarray],
    settings: PLLCSASettings,
) -> np.ndarray:
    """Return the (rows, classes) confidences P. ``fitted`` gives the model's output F for a P."""
    directions = graph.unit_rows(inputs)
    confidences = candidates / candidates.sum(axis=1, keepdims=True)
    correlation = label_correlation(candidates)
    correlation_weight = settings.correlation * correlation_damping(confidences, correlation)
    difference = SemanticDifference(candidates)

    has_graph = settings.smoothness > 0 and len(inputs) > 1
    if has_graph:
        neighbours = graph.nearest_neighbours(directions, settings.n_neighbors)
        feature_grams = graph.local_grams(directions, neighbours)
        weights = graph.edge_weights(feature_grams)
        confidences = smooth(confidences, graph.roughness(neighbours, weights), candidates)

    for _ in range(settings.n_iterations):
        # Both pairwise terms are replaced by their tangents, which only shifts the target.
        slope = correlation_weight * correlation_gradient(confidences, correlation, directions)
        slope -= settings.semantic_difference * difference.gradient(confidences)
        target = fitted(confidences) - slope / 2
        if has_graph:
            grams = settings.smoothness * graph.local_grams(confidences, neighbours)
            weights = graph.edge_weights(grams + settings.reconstruction * feature_grams, weights)
            roughness = settings.smoothness * graph.roughness(neighbours, weights)
            confidences = smooth(confidences, roughness, candidates, target)
        else:
            confidences = project_onto_simplex(np.where(candidates, target, -np.inf))
    return confidences


def smooth(
    start: np.ndarray,
    roughness: sparse.csr_array,
    candidates: np.ndarray,
    target: np.ndarray | None = None,
) -> np.ndarray:
    """Minimise tr(Pᵀ roughness P), plus ‖P - target‖² if there is one, within the candidates."""
    curvature = abs(roughness).sum(axis=1)
    if target is None:
        return descend_on_simplex(roughness.dot, start, curvature, 2 * N_STEPS, candidates)
    return descend_on_simplex(
        lambda p: roughness @ p + p - target, start, curvature + 1, N_STEPS, candidates
    )
