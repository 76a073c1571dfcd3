"""The weights of PL-LCSA's terms."""

from dataclasses import dataclass
from math import inf
from numbers import Integral, Real

from flwr_dplmdc.errors import InputError


@dataclass(frozen=True)
class PLLCSASettings:
    correlation: float = 1.5  # δ
    semantic_difference: float = 0.5  # γ
    smoothness: float = 1.0  # α
    reconstruction: float = 1.0  # β
    ridge: float = 0.05  # λ
    n_neighbors: int = 10  # k
    n_iterations: int = 10  # T
    max_centres: int = 2000

    def __post_init__(self) -> None:
        for name in ("correlation", "semantic_difference", "smoothness", "reconstruction", "ridge"):
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 <= float(value) < inf):
                raise InputError(f"{name} must be a finite number, 0 or more, not {value!r}")
        if self.ridge == 0:
            raise InputError("ridge must be above 0")
        for name in ("n_neighbors", "n_iterations", "max_centres"):
            value = getattr(self, name)
            if not (isinstance(value, Integral) and int(value) >= 1):
                raise InputError(f"{name} must be a whole number, 1 or more, not {value!r}")
