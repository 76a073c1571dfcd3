"""Chebyshev acceleration of several hops (Scaman et al. 2017, arXiv:1702.08704)."""

import numpy as np
from scipy import sparse


def chebyshev_hops(
    matrix: sparse.csr_array, values: np.ndarray, hops: int, second_eigenvalue: float
) -> np.ndarray:
    """Apply the polynomial p(W) of degree ``hops``, p(1) = 1, that is least on W's other modes.

    It keeps the mean as W does. An eigenvalue above ``second_eigenvalue``, as when silent sites
    thin the graph, is only damped less. One below the interval would be amplified, so the lower
    end is Gershgorin's bound for this very matrix.
    """
    lowest = min(2 * float(matrix.diagonal().min()) - 1, second_eigenvalue)
    centre, radius = (second_eigenvalue + lowest) / 2, (second_eigenvalue - lowest) / 2
    if centre >= 1 - 1e-12:
        return values

    def hop(current: np.ndarray) -> np.ndarray:
        return (matrix @ current - centre * current) / (1 - centre)

    contraction = (radius / (1 - centre)) ** 2
    previous, current, momentum = values, hop(values), 2.0
    for _ in range(hops - 1):
        momentum = 1 / (1 - contraction * momentum / 4)
        previous, current = current, previous + momentum * (hop(current) - previous)
    return current
