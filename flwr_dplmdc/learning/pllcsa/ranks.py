"""Ranks whose saved table shows groups of rows, not single ones.

An exact table steps at every row's value, and with two rows mean ± scale is those values.
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.special import ndtri

from flwr_dplmdc.learning.scaling import N_BINS, Ranks, Scaling, better_grid, moments

MIN_GROUP_ROWS = 5
# With fewer groups, too many rows would lie beyond the outer ones and share their rank.
MIN_GROUPS = 4
N_NORMAL_KNOTS = 64
MIN_TIE_SHARE = 0.1


def grouped_ranks(features: np.ndarray) -> Scaling:
    """Return a scaling that depends on ``features`` only through their knots."""
    knots = np.full(
        (max(len(features) // MIN_GROUP_ROWS, N_NORMAL_KNOTS), features.shape[1]), np.nan
    )
    distinct = distinct_rows(features)
    for column, values in zip(knots.T, features.T, strict=True):
        # Copies of a row count once, unless only they make the feature vary, as in one-hot codes.
        for counted in (values[distinct], values):
            found = _knots(np.sort(counted[~np.isnan(counted)]).astype(float))
            # A constant feature stays blank: its mean would be every row's value.
            if len(found) and not np.isclose(found[0], found[-1], rtol=1e-14, atol=0):
                column[: len(found)] = found
                break
    scaling = Scaling.from_moments(moments(knots))
    histogram = scaling.histogram(knots)
    steps = scaling.with_ranks(histogram).ranks
    assert steps is not None
    # Slopes instead of steps keep the rows of one group apart. A common value keeps its step,
    # and so its own midrank, wherever it lies between two grid points.
    shares = better_grid(histogram)[0]
    fixed = (shares > 0) | (maximum_filter1d(shares, 3, axis=1) > MIN_TIE_SHARE)
    points = np.arange(N_BINS + 1)
    table = [
        np.interp(points, points[held], ranks[held])
        for ranks, held in zip(steps.table, fixed, strict=True)
    ]
    return replace(scaling, ranks=Ranks(steps.grid, np.array(table, dtype=np.float32)))


def distinct_rows(rows: np.ndarray) -> np.ndarray:
    """Return the position of each row's first copy."""
    comparable = np.where(np.isnan(rows), np.inf, rows)
    return np.sort(np.unique(comparable, axis=0, return_index=True)[1])


def _knots(ordered: np.ndarray) -> np.ndarray:
    """Return evenly spaced quantiles, roughly, of one feature's sorted values."""
    n_groups = len(ordered) // MIN_GROUP_ROWS
    if n_groups >= MIN_GROUPS:
        bounds = np.arange(n_groups + 1) * len(ordered) // n_groups
        # Each group's ends are left out, so that an outlier leaves no trace.
        inner = ordered.copy()
        inner[bounds[:-1]] = inner[bounds[1:] - 1] = 0
        return np.add.reduceat(inner, bounds[:-1]) / (np.diff(bounds) - 2)
    if not len(ordered) or ordered[0] == ordered[-1] or not ordered.std():
        return np.empty(0)
    scale = 2 ** np.rint(np.log2(ordered.std()))
    mean = scale * np.rint(ordered.mean() / scale)
    return mean + scale * ndtri((np.arange(N_NORMAL_KNOTS) + 0.5) / N_NORMAL_KNOTS)
