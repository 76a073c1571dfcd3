"""How much each feature tells of the labels, so that the kernel is not diluted by the others.

A site sends one number a feature: a χ² statistic of its own, less what chance would give. Sums of
features by class would be sharper, but a class with one row at the site would be that row.
"""

import numpy as np
from scipy.special import chdtrc

from flwr_dplmdc.learning.columns import Columns

# What every feature keeps of an even share, since some tell only in combination.
FLOOR = 0.25
# The share of the features found relevant that may be so by chance (Benjamini and Hochberg).
FALSE_DISCOVERIES = 0.25


def association(
    ranks: np.ndarray, candidates: np.ndarray, columns: Columns, min_count: int
) -> dict[str, np.ndarray]:
    """Return a site's sums: each feature's excess χ², and the χ²'s mean and variance by chance.

    A class with fewer than ``min_count`` rows is left out.
    """
    excess, by_chance = np.zeros(ranks.shape[1]), np.zeros(2)
    for own, labelled in zip(
        columns.split(candidates), columns.labelled(candidates).T, strict=True
    ):
        is_common = own[labelled].sum(axis=0) >= min_count
        # With one rare class left out, the others together would still single out its rows.
        labelled = labelled & own[:, is_common].any(axis=1)
        if labelled.sum() < 3:
            continue
        named = own[labelled][:, is_common]
        classes = _unit_columns(named / named.sum(axis=1, keepdims=True))
        # The squares catch a class that lies in the middle of a feature's range.
        for values in (ranks[labelled], np.square(ranks[labelled])):
            features = _unit_columns(values)
            found = (len(classes) - 1) * np.square(classes.T @ features).sum(axis=0)
            excess += found - np.square(classes).sum() * np.square(features).sum(axis=0)
            by_chance += np.square(classes).sum(), 2 * np.square(classes.T @ classes).sum()
    return {"excess": excess, "by_chance": by_chance}


def feature_weights(excess: np.ndarray, by_chance: np.ndarray) -> np.ndarray:
    """Return weights of mean 1, which stay even where the evidence is no more than noise."""
    # The held-out labels are among the sums, so a weight earned by chance would flatter the score.
    mean, variance = np.maximum(by_chance, 1e-9)
    scale = variance / (2 * mean)  # Satterthwaite's
    chances = chdtrc(mean / scale, np.maximum(excess + mean, 0) / scale)
    ordered = np.sort(chances)
    passes = ordered <= FALSE_DISCOVERIES * np.arange(1, len(excess) + 1) / len(excess)
    is_found = chances <= ordered[passes].max(initial=0)
    evidence = np.maximum(excess, 0) * is_found + 2 * np.sqrt(variance) + 1
    return FLOOR + (1 - FLOOR) * evidence / evidence.mean()


def _unit_columns(values: np.ndarray) -> np.ndarray:
    """Centre each column and give it length 1; a constant one becomes 0."""
    centred = (values - values.mean(axis=0, dtype=float)).astype(np.float32)
    lengths = np.linalg.norm(centred, axis=0)
    return centred / np.where(lengths > 1e-4, lengths, np.inf)
