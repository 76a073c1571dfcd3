"""The learning methods, and what each half of one is given and must return.

A method called NAME is two modules of this package, so that a site never imports a server half:

- ``NAME_site`` has ``TASKS``, a mapping from names to `Task` functions;
- ``NAME_server`` has ``Settings``, a dataclass of what a user may pin, whose constructor checks
  the values, and ``learn(network: Network, problem: Problem) -> Fit``.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal

from flwr_dplmdc.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from flwr_dplmdc.learning.columns import Columns
    from flwr_dplmdc.learning.predictor import Predictor
    from flwr_dplmdc.learning.scaling import Scaling
    from flwr_dplmdc.summary import HeldOutScore

METHODS = ("likelihood", "paper")
DEFAULT_METHOD = "likelihood"

Arrays = dict[str, "np.ndarray"]
Observer = Callable[[int, Mapping[str, "Predictor"]], None]


@dataclass(frozen=True, eq=False)
class Rows:
    """One site's encoded rows. ``cache`` may be empty at any message: it only saves work."""

    site: str
    features: np.ndarray  # (rows, encoded features), unscaled, NaN where blank
    candidates: np.ndarray  # (rows, all classes), all True in a blank cell
    columns: Columns
    min_count: int
    cache: dict[Any, Any] = field(default_factory=dict)


Reply = tuple[Arrays, Mapping[str, Any]]  # arrays, and scores: numbers or vectors to be summed
# (rows, shared arrays, this message's arrays, settings). A task leaves its arguments unchanged.
Task = Callable[[Rows, Arrays, Arrays, dict[str, Any]], Reply]


@dataclass(frozen=True, eq=False)
class Problem:
    """What the sites have agreed on, and what the user asked for."""

    scaling: Scaling
    columns: Columns
    seed: int
    settings: Any  # the method's own Settings
    max_rounds: int | None  # the most learning rounds; None leaves it to the method
    observer: Observer | None  # wants (learning round, each site's predictor) after every round


@dataclass(frozen=True, eq=False)
class Fit:
    """A method's result. ``chosen`` and ``held_out`` have one entry a label column, or none."""

    site_predictors: Mapping[str, Predictor]
    predictor: Predictor  # the network average
    converged: bool
    settings: dict[str, Any]
    chosen: Sequence[dict[str, Any]] = ()
    held_out: Sequence[HeldOutScore | None] = ()
    notes: Sequence[str] = ()


def load_half(method: str, half: Literal["client", "server"]) -> ModuleType:
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose from: {', '.join(METHODS)}.")
    return import_module(f"{__package__}.{method}.{half}")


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
