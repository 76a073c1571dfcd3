"""What a user may pin of ``method="likelihood"``."""

from dataclasses import dataclass

from flwr_dplmdc.errors import InputError
from flwr_dplmdc.learning.features import View
from flwr_dplmdc.validation import require_number

# Each feature map, with the scaling that it takes unless one is pinned.
MAP_VIEWS: dict[str, View] = {
    "linear": "standard",
    "kernel": "rank",
    "steps": "rank",
    "ridges": "standard",
}
MAX_MAP_SIZE = 4096


@dataclass(frozen=True)
class LikelihoodSettings:
    """None leaves a choice to the held-out candidates."""

    feature_map: str | None = None  # a name in MAP_VIEWS, or several with commas
    scaling: View | None = None
    penalty: float | None = None
    map_size: int | None = None  # the kernel's centres, and the number of steps
    bandwidth: float = 0.7  # the kernel's width, in units of the features' total spread
    label_correlation: float | None = None  # τ; 0 turns it off
    coupling: bool | None = None  # whether one column's label informs the others
    joint_decoding: bool | None = None
    trees: bool | None = None  # True tries them on however few cells
    class_weight: str | None = None  # "balanced" predicts as if all classes were equally common

    def __post_init__(self) -> None:
        require_number(self, "penalty", least=1e-6, most=1e6)
        require_number(self, "map_size", least=1, most=MAX_MAP_SIZE, whole=True)
        require_number(self, "bandwidth", least=0.01, most=100)
        require_number(self, "label_correlation", least=0, most=2)
        if not set(self._map_names) <= set(MAP_VIEWS):
            choices = ", ".join(MAP_VIEWS)
            raise InputError(f"feature_map must be among {choices}, not {self.feature_map!r}.")
        if self.scaling not in (None, "standard", "rank"):
            raise InputError(f"scaling must be standard or rank, not {self.scaling!r}.")
        for name in ("coupling", "joint_decoding", "trees"):
            if not isinstance(value := getattr(self, name), bool | None):
                raise InputError(f"{name} must be true or false, not {value!r}.")
        if self.class_weight not in (None, "balanced"):
            raise InputError(f"class_weight must be balanced or None, not {self.class_weight!r}.")
        if self.joint_decoding and self.coupling is False:
            raise InputError("joint_decoding needs the coupling, which is turned off.")

    @property
    def views(self) -> dict[str, View]:
        """The feature maps to try, each with its scaling."""
        return {n: self.scaling or view for n, view in MAP_VIEWS.items() if n in self._map_names}

    @property
    def _map_names(self) -> list[str]:
        given = ",".join(MAP_VIEWS) if self.feature_map is None else str(self.feature_map)
        return [name.strip() for name in given.split(",")]
