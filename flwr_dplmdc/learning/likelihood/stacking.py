"""How much each member (a feature map with a penalty) counts in each label column.

A column's logits are a non-negative combination of the members' logits. It is fitted to held-out
candidates by one Gauss-Newton step a round, which needs only sums over the sites.
"""

from collections.abc import Mapping

import numpy as np

from flwr_dplmdc.learning.columns import Columns
from flwr_dplmdc.learning.likelihood.loss import cell_losses, posterior, softmax

# The shares are drawn towards a soft choice of the best member, which rules on few cells.
PRIOR_STRENGTH = 10.0
PRIOR_TEMPERATURE = 0.8  # in units of √cells, the order of a sum of losses' standard error


def combine(shares: np.ndarray, logits: np.ndarray, columns: Columns) -> np.ndarray:
    """(columns, members) shares and (members, all classes, n) logits -> (all classes, n)."""
    return (shares[columns.owner, None].astype(logits.dtype) @ logits.swapaxes(0, 1))[:, 0]


def by_fold(
    shares: np.ndarray, models: Mapping[str, np.ndarray], columns: Columns
) -> dict[str, np.ndarray]:
    """Return each map's (all classes, folds, features) weights, its members stacked."""
    own_shares = np.split(shares, np.cumsum([len(own) for own in models.values()])[:-1], axis=1)
    return {
        name: combine(own, each.reshape(*each.shape[:2], -1), columns).reshape(each.shape[1:])
        for (name, each), own in zip(models.items(), own_shares, strict=True)
    }


def fold_in(
    shares: np.ndarray, models: Mapping[str, np.ndarray], columns: Columns
) -> dict[str, np.ndarray]:
    """Return each map's (all classes, features) weights: members stacked, folds averaged."""
    return {name: own.mean(axis=1) for name, own in by_fold(shares, models, columns).items()}


def evidence(
    shares: np.ndarray,
    logits: np.ndarray,
    held_candidates: np.ndarray,
    columns: Columns,
    offsets: np.ndarray | float = 0.0,
) -> dict[str, np.ndarray]:
    """Return a site's sums for `update`, from its (rows, all classes) candidates."""
    candidates, labelled = held_candidates.T, columns.labelled(held_candidates).T
    member_losses = cell_losses(logits + offsets, candidates, columns)
    probabilities = softmax(combine(shares, logits, columns)[None] + offsets, columns)[0]
    confidences = posterior(probabilities, candidates, columns)[0]
    means = columns.membership.T @ (probabilities * logits)
    weights = np.sqrt(probabilities * labelled[columns.owner])
    spread = ((logits - means[:, columns.owner]) * weights).swapaxes(0, 1)
    return {
        "member_loss": member_losses.sum(axis=2).T,
        "slope": columns.sum(np.vecdot(logits, probabilities - confidences)).T,
        "curvature": np.tensordot(columns.membership.T, spread @ spread.swapaxes(1, 2), axes=1),
    }


def update(shares: np.ndarray, total: Mapping[str, np.ndarray], n_cells: np.ndarray) -> np.ndarray:
    """Return the next (columns, members) shares, from the sums of the sites' `evidence`."""
    from scipy.optimize import nnls  # a site's learning round starts faster without

    n_columns, n_members = shares.shape
    losses, slopes = (total[name].reshape(shares.shape) for name in ("member_loss", "slope"))
    curvatures = total["curvature"].reshape(n_columns, n_members, n_members)
    temperatures = PRIOR_TEMPERATURE * np.sqrt(np.maximum(n_cells, 1))[:, None]
    priors = np.exp((losses.min(axis=1, keepdims=True) - losses) / temperatures)
    priors /= priors.sum(axis=1, keepdims=True)
    updated = []
    for own, prior, slope, curvature in zip(shares, priors, slopes, curvatures, strict=True):
        # The second term keeps the float32 sums positive definite on any number of rows.
        root = np.linalg.cholesky(curvature + np.diag(PRIOR_STRENGTH + 1e-5 * curvature.diagonal()))
        target = curvature @ own - slope + PRIOR_STRENGTH * prior
        step = nnls(root.T, np.linalg.solve(root, target))[0] - own
        # From too sure a model the step overshoots, so the shares' sum may at most halve.
        updated.append(own + step / max(1, -2 * step.sum() / max(own.sum(), 1e-12)))
    return np.array(updated)
