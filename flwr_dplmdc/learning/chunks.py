"""Rows in chunks, so that temporary arrays stay in the cache however long the table is."""

from collections.abc import Iterator

import numpy as np

CHUNK_ROWS = 2048


def row_chunks(n_rows: int, size: int = CHUNK_ROWS) -> Iterator[slice]:
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


def sample_rows(n_rows: int, most: int) -> tuple[np.ndarray, float]:
    """Return some rows, and how many each stands for. A stride could miss a periodic group."""
    size = min(n_rows, most)
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False)), n_rows / size
