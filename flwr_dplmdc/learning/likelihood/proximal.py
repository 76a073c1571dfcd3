"""A site's step of consensus ADMM: argmin f_j(x) + ½‖x - centre‖²_M.

Weights are (penalties, all classes, folds, features): one softmax model for each penalty, label
column and fold. f_j is the sum of the site's losses plus its share of the penalty ½λ‖x‖².

The candidate likelihood is not convex, and on a few rows ADMM circles round it for ever. So each
step takes the confidences from the neighbourhood's model and holds them (the E step of EM). That
leaves a convex cross-entropy with the likelihood's gradient there, and so the same fixed points.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from flwr_dplmdc.learning.chunks import row_chunks
from flwr_dplmdc.learning.columns import Columns
from flwr_dplmdc.learning.likelihood.lbfgs import minimise
from flwr_dplmdc.learning.likelihood.loss import posterior, softmax

LOGITS_IN_CACHE = 2**17


@dataclass(frozen=True, eq=False)
class TrainingLabels:
    """A site's label cells, as the folds train on them."""

    columns: Columns
    candidates: np.ndarray  # (all classes, rows), as weights
    counted: np.ndarray  # (columns, folds, rows), 0 where the cell is blank or held out
    sharpness: np.ndarray | None = None  # (all classes,), a power on p in the confidences

    @cached_property
    def taught(self) -> tuple[np.ndarray, np.ndarray, Columns]:
        """Which columns and classes have cells here. The others are left out of the products."""
        has_cells = np.asarray(self.counted.any(axis=(1, 2)) | (not self.counted.any()))
        columns = Columns(tuple(compress(self.columns.class_counts, has_cells)))
        return has_cells, has_cells[self.columns.owner], columns


class CrossEntropy:
    """The loss of softmax models, against the confidences of the first weights that it is given."""

    def __init__(
        self, features: np.ndarray, cells: TrainingLabels, offsets: np.ndarray | None = None
    ) -> None:
        """``offsets`` broadcast to (all classes, folds, rows), and are added to the logits."""
        self._features, self._cells, self._offsets = features, cells, offsets
        self._confidences: dict[int, np.ndarray] = {}
        self._taught, self._classes, self._columns = cells.taught

    def __call__(
        self, weights: np.ndarray, with_gradient: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the losses (penalties, columns), summed over rows and folds, and the gradient."""
        if self._taught.all():
            return self._sum_over_rows(weights, with_gradient)
        value = np.zeros((len(weights), len(self._taught)), weights.dtype)
        gradient = np.zeros_like(weights)
        sums = self._sum_over_rows(weights[:, self._classes], with_gradient)
        value[:, self._taught], gradient[:, self._classes] = sums
        return value, gradient

    def _sum_over_rows(
        self, weights: np.ndarray, with_gradient: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        columns, (n_penalties, n_classes, n_folds, n_features) = self._columns, weights.shape
        stacked = weights.reshape(-1, n_features)
        value = np.zeros((n_penalties, len(columns)), weights.dtype)
        gradient = np.zeros_like(stacked)
        for rows in row_chunks(self._features.shape[0], max(256, LOGITS_IN_CACHE // len(stacked))):
            features = self._features[rows]
            counted = self._cells.counted[self._taught, :, rows].reshape(len(columns), -1)
            logits = (stacked @ features.T).reshape(n_penalties, n_classes, -1)
            if self._offsets is not None:
                by_fold = logits.reshape(n_penalties, n_classes, n_folds, -1)
                is_by_row = self._offsets.shape[2] > 1
                by_fold += self._offsets[self._classes, :, rows if is_by_row else slice(None)]
            slopes, log_totals = softmax(logits, columns)
            if rows.start not in self._confidences:
                candidates = np.tile(self._cells.candidates[self._classes, rows], n_folds)
                powers = self._cells.sharpness
                beliefs = slopes if powers is None else slopes ** powers[self._classes, None]
                self._confidences[rows.start] = posterior(beliefs, candidates, columns, counted)[0]
            confidences = self._confidences[rows.start]
            value += np.vecdot(log_totals, counted) - columns.sum(np.vecdot(confidences, logits))
            if with_gradient:
                slopes *= counted[columns.owner]
                slopes -= confidences
                gradient += slopes.reshape(len(stacked), -1) @ features
        return value, gradient.reshape(weights.shape)


@dataclass(frozen=True, eq=False)
class Quadratic:
    """½‖x‖²_ridge + ½‖x - centre‖²_metric, with diagonals that broadcast to the weights."""

    ridge: np.ndarray
    metric: np.ndarray
    centre: np.ndarray


def solve(
    loss: CrossEntropy,
    quadratic: Quadratic,
    start: np.ndarray,
    curvature: np.ndarray,
    columns: Columns,
    n_steps: int,
) -> np.ndarray:
    """Improve on ``start``. ``curvature`` guesses the diagonal of the loss's Hessian."""

    def flat(values: np.ndarray) -> np.ndarray:
        whole = values if values.shape == start.shape else np.broadcast_to(values, start.shape)
        return whole.reshape(*start.shape[:2], -1)

    # Up to a constant, the two squares are one.
    total = quadratic.metric + quadratic.ridge
    stiffness, rest = flat(total), flat(quadratic.centre * (quadratic.metric / total))

    def objective(point: np.ndarray, with_gradient: bool) -> tuple[np.ndarray, np.ndarray]:
        value, gradient = loss(point.reshape(start.shape), with_gradient)
        stretch = point - rest
        pull = stiffness * stretch
        value += columns.sum(np.vecdot(pull, stretch)) / 2
        pull += flat(gradient)
        return value, pull

    solution = minimise(objective, flat(start), flat(total + curvature), columns, n_steps)
    return solution.reshape(start.shape)
