"""Synthetic centres for the kernel model that is kept, so that it holds no training row.

A wide Gaussian kernel model is nearly quadratic. Centres along its main axes of curvature carry
that part, and random points around the class means carry the rest.
"""

import numpy as np

from flwr_dplmdc.learning.pllcsa.ranks import MIN_GROUP_ROWS

# The axes lie in the span of the rows, which gives the rows away unless they far outnumber the
# inputs.
MIN_ROWS_PER_INPUT = 5
# An outlier or a rare class bends the model along its own rows. Such an axis is left out.
MAX_ROW_SHARE, MAX_ROW_COSINE = 0.2, 0.7
# Means are rounded to this many standard errors. Exact ones could be subtracted from the table's
# total, or from each other, to leave a single row.
MEAN_STEP = 2.0
# Whoever knows the seed can take the noise off the centres, and read the deviations.
DEVIATION_STEP = 0.25


def synthetic_centres(
    rows: np.ndarray,
    weights: np.ndarray,
    members: np.ndarray,
    width: float,
    rng: np.random.Generator | np.random.RandomState,
) -> np.ndarray:
    """Return as many centres as there are ``rows``, which are distinct and centred.

    ``weights`` belong to the kernel model of this ``width`` that is centred on the rows, and
    ``members`` marks the rows of each class. Both are (rows, all classes).
    """
    axes = curvature_axes(rows, weights, width, len(rows) // 2)
    radius = np.sqrt(np.square(rows).sum(axis=1).mean())
    return np.vstack([radius * axes, around_means(rows, members, len(rows) - len(axes), rng)])


def curvature_axes(rows: np.ndarray, weights: np.ndarray, width: float, limit: int) -> np.ndarray:
    """Return up to ``limit`` eigenvectors of the class scores' Hessians at 0, strongest first."""
    n_rows, n_inputs = rows.shape
    axes, strengths = np.empty((0, n_inputs)), np.empty(0)
    if n_rows < MIN_ROWS_PER_INPUT * n_inputs:
        return axes
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    for pull in (weights * np.exp(-0.5 * (lengths / width) ** 2)).T:
        # The Hessian, but for a factor and a multiple of the identity.
        values, vectors = np.linalg.eigh((rows.T * pull) @ rows)
        squares = np.square(rows @ vectors)
        parts = np.abs(pull)[:, None] * squares
        shared = parts.max(axis=0) < MAX_ROW_SHARE * parts.sum(axis=0)
        shared &= (squares <= (MAX_ROW_COSINE * lengths) ** 2).all(axis=0)
        strengths = np.concatenate([strengths, np.abs(values[shared])])
        best = np.argsort(-strengths)[:limit]
        axes, strengths = np.vstack([axes, vectors.T[shared]])[best], strengths[best]
    return axes


def around_means(
    rows: np.ndarray,
    members: np.ndarray,
    n_points: int,
    rng: np.random.Generator | np.random.RandomState,
) -> np.ndarray:
    """Draw points around each class's rounded mean, or around 0 for a class of few rows."""
    sizes = np.maximum(members.sum(axis=0), 1)[:, None]
    deviation = DEVIATION_STEP * np.rint(rows.std(axis=0) / DEVIATION_STEP)
    step = MEAN_STEP * np.where(deviation > 0, deviation, 1) / np.sqrt(sizes)
    means = step * np.rint(members.T @ rows / sizes / step) * (sizes >= MIN_GROUP_ROWS)
    classes = np.searchsorted(sizes.cumsum(), (np.arange(n_points) + 0.5) * sizes.sum() / n_points)
    noise = deviation * rng.standard_normal((n_points, rows.shape[1]))
    # A short table has too few points for their noise to cancel, so each mean is a point too.
    present, first = np.unique(classes, return_index=True)
    noise[first[sizes[present, 0] >= MIN_GROUP_ROWS]] = 0
    return means[classes] + noise
