"""How far the sites' weights lie apart, from totals of short linear sketches."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np

LENGTH = 128


def sketch(model: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return each array's count sketch, which keeps distances to about a tenth, and its square."""
    sketches: dict[str, np.ndarray] = {}
    for name, values in model.items():
        flat, signs = values.ravel(), _signs(values.size)
        n_whole = len(flat) // LENGTH * LENGTH
        blocks = (each[:n_whole].reshape(-1, LENGTH) for each in (flat, signs))
        own = np.einsum("ij,ij->j", *blocks).astype(float)
        own[: len(flat) - n_whole] += flat[n_whole:] * signs[n_whole:]
        sketches |= {f"sketch:{name}": own, f"squares:{name}": np.array(own @ own)}
    return sketches


def mean_sketch(total: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    return total[f"sketch:{name}"] / total["n_sites"]


def relative_distance(total: Mapping[str, np.ndarray], names: Iterable[str] = ()) -> float:
    """Return the sites' root-mean-square distance from their mean, relative to its size."""
    names = names or [key.partition(":")[2] for key in total if key.startswith("sketch:")]
    size = sum(np.square(mean_sketch(total, name)).sum() for name in names)
    mean_square = sum(total[f"squares:{name}"] for name in names) / total["n_sites"]
    return (
        float(np.sqrt(max(mean_square - size, 0) / size)) if size and total["n_sites"] > 1 else 0.0
    )


@lru_cache(maxsize=8)
def _signs(size: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2, size=size, dtype=np.int8) * np.float32(2) - 1
