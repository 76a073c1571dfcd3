"""The coordinate-wise trimmed mean over each neighbourhood."""

import numpy as np
from scipy import sparse


def trimmed_mean(values: np.ndarray, trim: int) -> np.ndarray:
    """Average the rows, leaving out each column's ``trim`` least and greatest values."""
    kept = np.sort(values, axis=0)[trim : len(values) - trim]
    # Rounding could otherwise put the mean of equal values just outside them.
    return np.clip(kept.mean(axis=0), kept[0], kept[-1])


def trimmed_hop(adjacency: sparse.csr_array, values: np.ndarray, trim: int) -> np.ndarray:
    """Give each site the trimmed mean of itself and its neighbours.

    With at most ``trim`` wild neighbours, a site stays within the range of the others' values.
    A site that hears too few neighbours to outvote that many keeps its own value.
    """
    mixed = values.copy()
    for site, neighbours in enumerate(np.split(adjacency.indices, adjacency.indptr[1:-1])):
        if len(neighbours) >= 2 * trim:
            mixed[site] = trimmed_mean(values[np.append(neighbours, site)], trim)
    return mixed
