"""The candidate likelihood, -log Σ_{k∈S} p_k, of many models at once.

Arrays here are (models, all classes, cells): with the classes before the cells, every step runs
along long contiguous rows, however few classes a column has.
"""

import numpy as np

from flwr_dplmdc.learning.columns import Columns

# Within this range exp() neither overflows nor gives subnormal float32s, which are very slow.
SAFE_LOGIT = 25.0


def softmax(logits: np.ndarray, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """Return the probabilities and each column's log Σ exp."""
    peaks: np.ndarray | float = 0.0
    if logits.max(initial=0) > SAFE_LOGIT or logits.min(initial=0) < -SAFE_LOGIT:
        peaks = np.stack([logits[:, classes].max(axis=1) for classes in columns.slices], axis=1)
        logits = np.maximum(logits - _for_each_class(peaks, columns), -2 * SAFE_LOGIT)
    probabilities = np.exp(logits)
    totals = columns.membership.T @ probabilities
    probabilities *= _for_each_class(1 / totals, columns)
    return probabilities, np.log(totals) + peaks


def posterior(
    probabilities: np.ndarray,
    candidates: np.ndarray,
    columns: Columns,
    counted: np.ndarray | float = 1.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the confidences, multiplied by ``counted``, and the losses (models, columns, cells).

    The confidences q are the probabilities p renormalised on the candidates, which may be weights
    in place of ones. The loss's gradient in the logits is p - q.
    """
    confidences = probabilities * candidates
    inside = columns.membership.T @ confidences
    confidences *= _for_each_class(counted / inside, columns)
    return confidences, -np.log(inside)


def cell_losses(logits: np.ndarray, candidates: np.ndarray, columns: Columns) -> np.ndarray:
    return posterior(softmax(logits, columns)[0], candidates, columns)[1]


def _for_each_class(values: np.ndarray, columns: Columns) -> np.ndarray:
    return values if len(columns) == 1 else values.repeat(columns.class_counts, axis=1)
