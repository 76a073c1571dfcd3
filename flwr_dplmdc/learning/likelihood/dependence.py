"""Whether a model's residuals still follow the features, so that more could be learnt."""

import numpy as np

from flwr_dplmdc.learning.columns import Columns
from flwr_dplmdc.learning.groups import Groups
from flwr_dplmdc.learning.likelihood.offsets import dispersion


def dependence(
    errors: np.ndarray, products: np.ndarray, groups: Groups, columns: Columns
) -> np.ndarray:
    """Return, in standard errors, how far rows that are alike share their residuals.

    It is a U-statistic over pairs of groups, for each column under a linear and a Gaussian kernel
    made from the rows' (rows, rows) ``products``.
    """
    lengths = products.diagonal()
    gaussian = np.exp((2 * products - lengths - lengths[:, None]) / max(lengths.mean(), 1e-6))
    sizes, freedom = columns.sum(np.square(errors.T)), np.array(columns.class_counts) - 1
    scores = []
    for kernel in (products, gaussian):
        means = kernel.mean(axis=0)
        kernel = (kernel - means - means[:, None] + means.mean()) * (
            groups.numbers != groups.numbers[:, None]
        )
        found = columns.sum(np.vecdot(errors @ kernel, errors))
        variance = 2 * np.vecdot(sizes.T @ np.square(kernel), sizes.T) / np.maximum(freedom, 1)
        scores.append(found / np.sqrt(variance + 1e-12))
    return np.array(scores) / dispersion(errors, groups, columns)
