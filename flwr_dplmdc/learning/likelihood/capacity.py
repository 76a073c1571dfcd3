"""How large a model the rows allow. Held-out cells then decide how much of it is used."""

import numpy as np

from flwr_dplmdc.learning.columns import Columns
from flwr_dplmdc.learning.likelihood.held_out import Folds

SMALL_MAP, LARGE_MAP = 256, 1024
CELLS_A_CENTRE = 12
# These bound a site's memory and its messages: centres times rows, and times classes and folds.
MOST_MAPPED_VALUES, MOST_WEIGHTS = 50_000_000, 24_000

# A column gets trees from this many labelled cells, and in it a class with more than a few rows.
TREE_CELLS, TREE_CLASS_ROWS = 1000, 9
MOST_TREE_OUTPUTS = 128
# The trees learn from so many (row, output) pairs at most, and from rows whose sums fit 32 bits.
MOST_TREE_RESIDUALS, MOST_ROWS_TIMES_SITES = 2_500_000, 30_000_000


def kernel_size(n_cells: np.ndarray, n_rows: int, n_sites: int, n_outputs: int) -> int:
    """A site's first sums grow with the square of it, so small sites keep it small too."""
    bounds = n_cells.max() / CELLS_A_CENTRE, n_rows / n_sites
    size = min(*bounds, MOST_MAPPED_VALUES / n_rows, MOST_WEIGHTS / n_outputs)
    return int(np.clip(size // 64 * 64, SMALL_MAP, LARGE_MAP))


def tree_outputs(
    class_counts: np.ndarray, n_cells: np.ndarray, columns: Columns, folds: Folds, least_cells: int
) -> np.ndarray:
    """Return class * n_folds + fold for the logits that get trees, the commonest classes first."""
    has_trees = (class_counts >= TREE_CLASS_ROWS) & (n_cells[columns.owner] >= least_cells)
    is_binary = np.array(columns.class_counts) == 2
    firsts = columns.firsts[is_binary]
    has_trees[firsts + 1] &= has_trees[firsts]
    has_trees[firsts] = False  # only the difference of two logits matters
    classes = np.flatnonzero(has_trees)
    classes = classes[np.argsort(-class_counts[classes], kind="stable")]
    kept = classes[: MOST_TREE_OUTPUTS // folds.n_folds]
    return (kept[:, None] * folds.n_folds + np.arange(folds.n_folds)).ravel()


def tree_row_share(n_rows: int, n_sites: int, n_logits: int) -> float:
    return min(n_rows, MOST_TREE_RESIDUALS / n_logits, MOST_ROWS_TIMES_SITES / n_sites) / n_rows
