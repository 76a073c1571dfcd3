"""The names, shapes and types of a model's arrays, and the check that a reply has them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from flwr_gossip.errors import listing
from flwr_gossip.mixing.correction import Correction
from flwr_gossip.records import Arrays


class InvalidReply(ValueError):
    """A reply that must not be mixed. Its text quotes no value."""


@dataclass(frozen=True)
class Slot:
    """One named array: the form in which sites see it, and the flat form in which it is mixed."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def is_whole(self) -> bool:
        return self.dtype.kind in "biu"

    @property
    def working_dtype(self) -> np.dtype:
        return np.dtype(float) if self.is_whole else np.promote_types(self.dtype, np.float32)

    def rule(self, correction: Correction) -> Correction:
        """A counter has no optimum to correct towards, and a correction could take it below 0."""
        return Correction() if self.is_whole else correction

    def present(self, flat: np.ndarray) -> np.ndarray:
        """Turn the last axis back into the array's own shape and type."""
        values = np.rint(flat) if self.is_whole else flat
        return values.astype(self.dtype, copy=False).reshape((*flat.shape[:-1], *self.shape))


Layout = dict[str, Slot]


def layout_of(arrays: Mapping[str, np.ndarray]) -> Layout:
    if not arrays:
        raise ValueError("Gossip needs initial arrays: they fix the model's names and shapes.")
    for key, values in arrays.items():
        if values.dtype.kind not in "biufc":
            raise ValueError(f"Array {key!r} holds {values.dtype}, which cannot be averaged.")
    return {key: Slot(values.shape, values.dtype) for key, values in arrays.items()}


def flatten(layout: Layout, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """Return one site's arrays in their flat working form, or raise InvalidReply."""
    if arrays.keys() != layout.keys():
        raise InvalidReply(f"its arrays are [{listing(arrays)}], not [{listing(layout)}]")
    flat = {}
    for key, slot in layout.items():
        values = arrays[key]
        if values.shape != slot.shape:
            raise InvalidReply(f"array {key!r} has shape {values.shape}, not {slot.shape}")
        if values.dtype != slot.dtype:
            values = _convert(key, values, slot)
        if not np.isfinite(values).all():
            raise InvalidReply(f"array {key!r} holds values that are not finite")
        flat[key] = values.astype(slot.working_dtype, copy=False).reshape(-1)
    return flat


def _convert(key: str, values: np.ndarray, slot: Slot) -> np.ndarray:
    if np.can_cast(values.dtype, slot.working_dtype, "same_kind"):
        with np.errstate(over="ignore", invalid="ignore"):
            converted = values.astype(slot.dtype)
        if not slot.is_whole or np.array_equal(converted, values):
            return converted
    raise InvalidReply(f"array {key!r} holds {values.dtype} that its initial {slot.dtype} cannot")
