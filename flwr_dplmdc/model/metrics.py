"""The usual scores of multi-dimensional classification, over the cells whose truth is known."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scores:
    """Shares in [0, 1], each None if nothing could be scored.

    The Hamming loss is the share of wrong cells among the known ones. Exact match (no wrong cell)
    and sub-exact match (at most one) are shares of the complete rows, those with every cell
    known: in another row, an unknown cell would count as right.
    """

    hamming_loss: float | None
    exact_match: float | None
    sub_exact_match: float | None
    scored_cells: int
    unscored_cells: int
    complete_rows: int
    incomplete_rows: int


def score_cells(right: np.ndarray, known: np.ndarray) -> Scores:
    """Score two boolean (rows, label columns) arrays. ``right`` counts only where ``known``."""
    complete = known.all(axis=1)
    mistakes = (~right[complete]).sum(axis=1)
    return Scores(
        hamming_loss=share(~right[known]),
        exact_match=share(mistakes == 0),
        sub_exact_match=share(mistakes <= 1),
        scored_cells=int(known.sum()),
        unscored_cells=int((~known).sum()),
        complete_rows=int(complete.sum()),
        incomplete_rows=int((~complete).sum()),
    )


def share(flags: np.ndarray) -> float | None:
    """Return the share of true flags, or None if there are no flags."""
    return float(flags.mean()) if flags.size else None
