"""The kinds of member that the stack may take. Each is a feature map, tried under some penalties.

A new kind needs a function that draws it, a line in `KINDS`, and a name in the settings.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flwr_dplmdc.learning.features import FeatureMap, View, level_map
from flwr_dplmdc.learning.likelihood.capacity import SMALL_MAP
from flwr_dplmdc.learning.likelihood.maps import FeatureDistribution
from flwr_dplmdc.learning.likelihood.settings import LikelihoodSettings


@dataclass(frozen=True, eq=False)
class Materials:
    """All that a map may be drawn from. No row is among it."""

    distribution: FeatureDistribution
    settings: LikelihoodSettings
    kernel_size: int
    rng: np.random.Generator


def _linear(view: View, given: Materials) -> FeatureMap:
    return given.distribution.linear_map(view)


def _kernel(view: View, given: Materials) -> FeatureMap:
    bandwidth = given.settings.bandwidth
    return given.distribution.kernel_map(view, given.kernel_size, bandwidth, given.rng)


def _steps(view: View, given: Materials) -> FeatureMap:
    return given.distribution.step_map(view, given.settings.map_size or SMALL_MAP, given.rng)


def _ridges(view: View, given: Materials) -> FeatureMap:
    return given.distribution.ridge_map(view, given.settings.map_size or SMALL_MAP, given.rng)


KINDS: dict[str, Callable[[View, Materials], FeatureMap]] = {
    "linear": _linear,
    "kernel": _kernel,
    "steps": _steps,
    "ridges": _ridges,
}


def draw_maps(given: Materials) -> dict[str, FeatureMap]:
    """Coded categories are in no other map, so theirs is taken whatever the settings name."""
    maps = {name: KINDS[name](view, given) for name, view in given.settings.views.items()}
    levels = given.distribution.scaling.levels
    return maps if levels is None else maps | {"levels": level_map(levels.sum())}
