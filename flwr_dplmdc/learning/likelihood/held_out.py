"""Which rows each fold holds out, and the counts that say how well they were predicted."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from flwr_dplmdc.learning.columns import Columns

N_FOLDS = 4
# One small fold tunes as well as four once the columns have MANY_CELLS labelled cells on average,
# and none under ENOUGH_CELLS.
MANY_CELLS = 4000
ENOUGH_CELLS = 1000
FEWEST_PARTS = 8
# Above this many classes, four folds would make the messages too large.
MANY_CLASSES = 200


@dataclass(frozen=True)
class Folds:
    """The rows are dealt into ``n_parts``. Fold f, of ``n_folds``, trains on all but part f."""

    n_parts: int
    n_folds: int
    seed: int

    @classmethod
    def for_cells(cls, n_cells: np.ndarray, n_classes: int, seed: int) -> Self:
        fewest = int(min(n_cells[n_cells > 0], default=0))
        is_small = fewest < ENOUGH_CELLS or n_cells.mean() < MANY_CELLS
        if is_small and n_classes <= MANY_CLASSES:
            return cls(N_FOLDS, N_FOLDS, seed)
        return cls(max(FEWEST_PARTS, fewest // MANY_CELLS), 1, seed)

    def deal(self, n_rows: int, site: str) -> np.ndarray:
        """Return each row's part."""
        rng = np.random.default_rng([self.seed, zlib.crc32(site.encode())])
        return (rng.permutation(n_rows) + rng.integers(self.n_parts)) % self.n_parts


def is_candidate(chosen: np.ndarray, candidates: np.ndarray, columns: Columns) -> np.ndarray:
    """Return whether each of the (rows, columns) ``chosen`` classes is among its candidates."""
    return candidates[np.arange(len(chosen))[:, None], columns.firsts + chosen]


def tally(chosen: np.ndarray, candidates: np.ndarray, columns: Columns) -> dict[str, np.ndarray]:
    """Count, for each column, the labelled and the exact cells, and the hits among each."""
    labelled, hits = columns.labelled(candidates), is_candidate(chosen, candidates, columns)
    exact = labelled & (columns.sum(candidates) == 1)
    cells = {"cells": labelled, "hits": labelled & hits, "exact": exact, "exact_hits": exact & hits}
    return {name: is_counted.sum(axis=0) for name, is_counted in cells.items()}
