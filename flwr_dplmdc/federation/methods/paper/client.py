"""A site's half of ``method="paper"``: the local steps of Algorithms 1 and 2."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from flwr_dplmdc.federation.methods.interface import Arrays, Reply, Rows, Task
from flwr_dplmdc.learning.chunks import row_chunks
from flwr_dplmdc.learning.paper import coding, induction, recovery
from flwr_dplmdc.learning.paper.basis import FourierBasis

# Gradient descent diverges beyond 2 / curvature, and the curvature is an estimate from below.
LONGEST_STABLE_STEP = 1.8


def sum_waves(rows: Rows, shared: Arrays, arrays: Arrays, settings: dict[str, Any]) -> Reply:
    basis = FourierBasis.from_arrays(shared)
    total = np.zeros(len(basis.centre))
    for chunk in row_chunks(len(rows.features)):
        total += basis.waves(rows.features[chunk]).sum(axis=0, dtype=float)
    return {"waves": total}, {}


def measure_spread(rows: Rows, shared: Arrays, arrays: Arrays, settings: dict[str, Any]) -> Reply:
    return {"spread": np.array([_derived(rows, shared).spread])}, {}


def recover_labels(rows: Rows, shared: Arrays, arrays: Arrays, settings: dict[str, Any]) -> Reply:
    own = _derived(rows, shared)
    # The votes of one or two rows would be little else than their labels.
    held = own.known.sum(axis=0) >= rows.min_count
    left, right = recovery.complete(arrays["A"], arrays["B"], own.votes, held, settings["trust"])
    return {"A": left, "B": right}, {}


def descend(rows: Rows, shared: Arrays, arrays: Arrays, settings: dict[str, Any]) -> Reply:
    own, gammas = _derived(rows, shared), settings["gammas"]
    prior = recovery.interpolate(own.similarity, arrays["Z"])
    objective = induction.Objective(
        own.features, own.codes, own.known, prior, subspace_size=settings["subspace_size"], **gammas
    )
    value, gradient = objective.value_and_gradient(arrays["w"])
    step = min(settings["step"], LONGEST_STABLE_STEP / induction.curvature(own.spread, **gammas))
    return {"Z": arrays["Z"], "w": arrays["w"] - step * gradient}, {"objective": value}


TASKS: dict[str, Task] = {
    "centre": sum_waves,
    "curvature": measure_spread,
    "recover": recover_labels,
    "descend": descend,
}


@dataclass(eq=False)
class _Derived:
    """What follows from the rows and the basis alone, each part computed when first needed."""

    raw_features: np.ndarray
    codes: np.ndarray
    known: np.ndarray
    basis: FourierBasis

    @cached_property
    def features(self) -> np.ndarray:
        return self.basis.features(self.raw_features)

    @cached_property
    def spread(self) -> float:
        return induction.feature_spread(self.features)

    @cached_property
    def similarity(self) -> np.ndarray:
        return self.basis.similarity(self.raw_features)

    @cached_property
    def votes(self) -> np.ndarray:
        return recovery.vote(self.similarity, self.codes, self.known)


def _derived(rows: Rows, shared: Arrays) -> _Derived:
    if "paper" not in rows.cache:
        codes = coding.encode(rows.candidates, rows.columns)
        known = coding.informative(rows.candidates, rows.columns)
        rows.cache["paper"] = _Derived(
            rows.features, codes, known, FourierBasis.from_arrays(shared)
        )
    return rows.cache["paper"]
