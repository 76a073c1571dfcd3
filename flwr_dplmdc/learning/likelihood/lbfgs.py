"""L-BFGS on many independent problems that share their matrix products."""

from collections import deque
from collections.abc import Callable

import numpy as np

from flwr_dplmdc.learning.columns import Columns

MEMORY = 2
BACKTRACK = 0.3
# The rounding error of a float32 sum of losses. A rise below it does not refuse a step.
ROUNDING = 1e-6

# Returns (models, columns) values and, unless the second argument is False, the gradient.
Objective = Callable[[np.ndarray, bool], tuple[np.ndarray, np.ndarray]]


def minimise(
    objective: Objective, start: np.ndarray, curvature: np.ndarray, columns: Columns, n_steps: int
) -> np.ndarray:
    """Take ``n_steps`` from ``start``, (models, all classes, parameters).

    Each label column of each model is one problem, with its own step and memory, so that a hard
    one cannot spoil an easy one. ``curvature`` guesses the Hessian's diagonal; where it is
    infinite, nothing moves.
    """

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return columns.sum(np.vecdot(a, b))

    def each(per_problem: np.ndarray) -> np.ndarray:
        return per_problem[:, columns.owner, None]

    inverse = 1 / curvature
    point = start
    value, gradient = objective(point, True)
    length, scale = np.ones_like(value), np.ones_like(value)
    # Each step s, the change y in the gradient along it, and 1 / sᵀy.
    memory: deque[tuple[np.ndarray, np.ndarray, np.ndarray]] = deque(maxlen=MEMORY)
    for steps_left in reversed(range(n_steps)):
        step, amounts = gradient * each(-length), []
        for s, y, weight in reversed(memory):
            amounts.append(weight * dot(s, step))
            step -= each(amounts[-1]) * y
        step *= inverse
        step *= each(scale)
        for (s, y, weight), amount in zip(memory, reversed(amounts), strict=True):
            step += each(amount - weight * dot(y, step)) * s

        trial = point + step
        trial_value, trial_gradient = objective(trial, steps_left > 0)
        refused = ~(trial_value <= value + ROUNDING * np.abs(value))
        stays = refused[:, columns.owner]
        trial[stays] = point[stays]
        point = trial
        if not steps_left:
            break

        y = trial_gradient - gradient
        sy = dot(step, y)
        # A problem that has converged gives a pair of rounding errors. Its weight is zero.
        is_curved = sy > 1e-12
        memory.append((step, y, is_curved / np.maximum(sy, 1e-12)))
        np.divide(sy, dot(y, y * inverse), out=scale, where=is_curved)
        trial_gradient[stays] = gradient[stays]
        gradient, value = trial_gradient, np.where(refused, value, trial_value)
        length = np.where(refused, BACKTRACK * length, 1)
    return point
