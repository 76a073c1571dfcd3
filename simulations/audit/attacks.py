"""Ways to find rows in sums. Each returns its guesses as (guesses, features) ranks."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from flwr_gossip.npz import Arrays
from scipy.optimize import minimize

from flwr_dplmdc.learning.features import maps_from_arrays
from flwr_dplmdc.learning.scaling import Scaling
from simulations.audit.views import Sums

HIGHEST_RANK = 3**0.5
STARTS_A_ROW, MOST_STARTS = 12, 2400
SPAN_STEPS, FIT_STEPS = 60, 400
LEAST_OUTSIDE = 16  # directions to search by, however many the rows are


@dataclass(frozen=True, eq=False)
class Kernel:
    """The whitened kernel map φ, as the request for its sums describes it."""

    centres: np.ndarray  # (features, centres)
    weights: np.ndarray
    whitening: np.ndarray

    @classmethod
    def from_request(cls, arrays: Arrays) -> Self:
        kernel = maps_from_arrays(arrays)[0][1]
        return cls(
            kernel.projection.astype(float), kernel.offset.astype(float), arrays["whitening_1"]
        )

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Return the (points, centres) values, not yet whitened."""
        squares = (points**2 @ self.weights)[:, None] + self.weights @ self.centres**2
        return np.exp(2 * (points * self.weights) @ self.centres - squares)

    def products(self, sums: Sums) -> np.ndarray | None:
        """Return Σ φφᵀ, or None if these cannot be sums of ‖φ‖ ≤ 1, as masked words cannot."""
        size = self.whitening.shape[1]
        upper = np.zeros((size, size))
        upper[np.triu_indices(size)] = sums.arrays["products_1"]
        return upper + np.triu(upper, 1).T if np.abs(upper).max() < 2 * sums.n_rows else None


def span(kernel: Kernel, products: np.ndarray, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Find points whose φ lies in the products' span, the best first, by Levenberg-Marquardt."""
    n_outside = max(len(products) - n_rows, LEAST_OUTSIDE)
    outside = kernel.whitening @ np.linalg.eigh(products)[1][:, :n_outside]
    shape = min(STARTS_A_ROW * n_rows, MOST_STARTS), len(kernel.centres)
    points, damping = rng.uniform(-HIGHEST_RANK, HIGHEST_RANK, shape), np.ones(shape[0])
    # The derivative of a centre's value, over that value, is 2 w (c - x).
    pulls = 2 * kernel.weights[:, None] * kernel.centres

    def misfit(at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = kernel(at)
        values /= np.linalg.norm(values, axis=1, keepdims=True)
        return values, values @ outside

    for _ in range(SPAN_STEPS):
        values, residuals = misfit(points)
        slopes = values[:, None] * (pulls - (values**2 @ pulls.T)[:, :, None])
        jacobian = (slopes.reshape(-1, len(outside)) @ outside).reshape(*shape, -1)
        normal = jacobian @ jacobian.mT
        normal += np.eye(shape[1]) * (damping * normal.trace(0, 1, 2) / shape[1])[:, None, None]
        step = np.linalg.solve(normal, -jacobian @ residuals[:, :, None])[:, :, 0]
        trial = (points + step).clip(-HIGHEST_RANK, HIGHEST_RANK)
        is_better = np.square(misfit(trial)[1]).sum(axis=1) < np.square(residuals).sum(axis=1)
        points[is_better] = trial[is_better]
        damping = np.maximum(damping * np.where(is_better, 0.3, 4), 1e-9)
    return points[np.square(misfit(points)[1]).sum(axis=1).argsort()]


def fit_rows(
    kernel: Kernel, products: np.ndarray, n_rows: int, guesses: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Move as many points as there are rows, from the best guesses, until their products match."""
    start = rng.uniform(-HIGHEST_RANK, HIGHEST_RANK, (n_rows, len(kernel.centres)))
    for row in range(n_rows):
        if len(guesses):
            start[row] = guesses[0]
            guesses = guesses[np.abs(guesses - guesses[0]).max(axis=1) > 0.1]
    # Every direction counts alike, down to the noise, which shows in the negative eigenvalues.
    variances, vectors = np.linalg.eigh(products)
    floor = max(-variances[0], np.median(variances[-n_rows:]) / 10)
    scales = (np.maximum(variances, 0) + floor) ** -0.5
    rotation, target = kernel.whitening @ vectors * scales, np.diag(variances * scales**2)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        points = flat.reshape(start.shape)
        values = kernel(points)
        mapped = values @ rotation
        error = mapped.T @ mapped - target
        slopes = (mapped @ (error @ rotation.T)) * values
        gradient = slopes @ kernel.centres.T - slopes.sum(axis=1, keepdims=True) * points
        return np.square(error).sum(), (8 * kernel.weights * gradient).ravel()

    bounds = [(-HIGHEST_RANK, HIGHEST_RANK)] * start.size
    options = {"maxiter": FIT_STEPS}
    found = minimize(
        loss, start.ravel(), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return found.x.reshape(start.shape)


def lone_values(sums: Sums, scaling: Scaling, n_dense: int, n_rows: int) -> np.ndarray:
    """Read a row off its products with a sparse column, in which only it has a large value.

    The scores of a column with one value in N rows are that row's indicator, less 1/N, times
    N / √(N - 1). Over fewer rows than all, the 1/N leaves a small error.
    """
    scores = sums.arrays["products"][n_dense:] * (n_rows - 1) ** 0.5 / n_rows
    scale = np.where(np.isfinite(scaling.scale), scaling.scale, 0)
    return scaling.rank(scaling.mean + scale * scores)[:, :n_dense]
