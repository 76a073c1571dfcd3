"""What each half of a learning method is given and must return.

A method is a package of three modules, so that neither side imports the other's half:

- ``tasks`` declares its tasks, and what each releases;
- ``client`` has a class ``Learner(rows, shared)`` with ``predictor(weights, settings)``, the
  ``HANDLERS`` that map each task to one of its methods, and the task ``FINISH``;
- ``server`` has ``SETTINGS``, a dataclass of what a user may pin, whose constructor checks the
  values, and ``learn(network, problem) -> Fit``.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from flwr_gossip.npz import Arrays as Arrays
from flwr_gossip.npz import group

from flwr_dplmdc.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from flwr_dplmdc.learning.columns import Columns
    from flwr_dplmdc.learning.noise import Noise
    from flwr_dplmdc.learning.predictor import Predictor
    from flwr_dplmdc.learning.scaling import Scaling
    from flwr_dplmdc.summary import HeldOutScore

# What a task returns: arrays, and any texts for the server. It leaves its arguments unchanged.
Reply = dict[str, "np.ndarray | str"]


@dataclass(frozen=True, eq=False)
class Rows:
    """One site's encoded and blurred rows."""

    site: str
    features: np.ndarray  # (rows, encoded features), unscaled, NaN where blank
    candidates: np.ndarray  # (rows, all classes), all True in a blank cell
    columns: Columns
    scaling: Scaling  # the network's
    min_count: int
    noise: Noise


@dataclass(frozen=True, eq=False)
class Problem:
    """What the sites have agreed on, and what the user asked for."""

    scaling: Scaling
    shares: np.ndarray  # (features, grid points), the histograms
    columns: Columns
    seed: int
    settings: Any  # the method's own Settings
    max_rounds: int | None  # the most learning rounds; None leaves it to the method


@dataclass(frozen=True, eq=False)
class Fit:
    """A method's result. ``chosen`` and ``held_out`` have one entry a label column, or none."""

    predictor: Predictor  # the mean of the sites' own
    n_sites: int  # in that mean
    converged: bool
    settings: dict[str, Any]
    chosen: Sequence[dict[str, Any]] = ()
    held_out: Sequence[HeldOutScore | None] = ()
    notes: Sequence[str] = ()


def own_weights(arrays: Arrays) -> Arrays:
    """Return a site's model. ADMM gives it beside a centre, which has the plain names."""
    return group("mixed", arrays) or arrays


def mean_predictor(like: Predictor, total: Arrays) -> Predictor:
    """Return the mean of the sites' predictors, from the total of what they learnt."""
    learnt = like.learnt().items()
    mean = {name: (total[name] / total["n_sites"]).astype(own.dtype) for name, own in learnt}
    return like.from_arrays(like.to_arrays() | mean)


def require_number(
    settings: object,
    name: str,
    *,
    least: float = -math.inf,
    above: float = -math.inf,
    most: float = math.inf,
    whole: bool = False,
) -> None:
    """Refuse an attribute of ``settings`` that is out of range. None, "not set", passes."""
    value = getattr(settings, name)
    if value is None:
        return
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if is_number and least <= value <= most and above < value < math.inf:
        return
    bounds = {"at least": least, "above": above, "at most": most}
    wanted = " and ".join(f"{word} {x:,.12g}" for word, x in bounds.items() if math.isfinite(x))
    kind = "whole number" if whole else "number"
    raise InputError(f"{name} must be a {kind}, {wanted}, not {value!r}.")
