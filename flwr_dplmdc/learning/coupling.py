"""Pairwise couplings between label columns: what one column's label says of the others.

Row l of the (all classes, all classes) coupling is added to the logits in proportion to the
residual at class l: how much likelier the row's own label makes it than the features alone did.
A blank cell has no residual. Within a column the coupling is zero.
"""

import numpy as np

from flwr_dplmdc.learning.columns import Columns

# The full coupling raises exact match no further, and costs more single cells.
DECODING_STRENGTH = 0.5
DECODING_SWEEPS = 2


def residual(logits: np.ndarray, candidates: np.ndarray, columns: Columns) -> np.ndarray:
    """Return the confidences minus the probabilities, (rows, all classes)."""
    return columns.softmax(np.where(candidates, logits, -np.inf)) - columns.softmax(logits)


def decode_jointly(logits: np.ndarray, coupling: np.ndarray, columns: Columns) -> np.ndarray:
    """Return (rows, columns) classes that fit the features and each other.

    Each column in turn takes its best class given the others' (iterated conditional modes). Only
    a symmetric coupling makes that climb one objective.
    """
    symmetric = DECODING_STRENGTH * (coupling + coupling.T) / 2
    chosen = columns.argmax(logits) + columns.firsts
    unconditioned = logits - columns.softmax(logits) @ symmetric
    indicators, rows = np.zeros_like(logits), np.arange(len(logits))
    indicators[rows[:, None], chosen] = 1
    for _ in range(DECODING_SWEEPS):
        for q, classes in enumerate(columns.slices):
            best = (unconditioned[:, classes] + indicators @ symmetric[:, classes]).argmax(axis=1)
            indicators[:, classes] = 0
            chosen[:, q] = best + classes.start
            indicators[rows, chosen[:, q]] = 1
    return chosen - columns.firsts
