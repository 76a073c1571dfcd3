"""Push-sum for directed graphs (stochastic gradient push: Assran et al. 2019, arXiv:1811.10792).

A site holds a mass, at first its number of examples, and pushes equal shares of its mass and of
mass times model along its edges. Its model is the ratio of the two, so the mass-weighted mean is
kept. A site's own update is divided by its mass per example, to count as its examples do.
"""

import numpy as np
from scipy import sparse

# A site that pushes but hears nobody would run out of mass, and its updates would be scaled up
# without bound. It keeps this much mass per example, so an update is at most doubled.
_RESERVE = 0.5


def shares(adjacency: sparse.csr_array, spare: np.ndarray | float = 1.0) -> sparse.csr_array:
    """The column-stochastic matrix by which site j pushes at most ``spare[j]`` of its mass."""
    degree = adjacency.sum(axis=1)
    pushed = np.minimum(degree / (degree + 1), spare)
    each = sparse.diags_array(pushed / np.maximum(degree, 1))
    return sparse.csr_array(adjacency.T @ each + sparse.diags_array(1 - pushed))


def push(
    adjacency: sparse.csr_array, counts: np.ndarray, density: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray]:
    """Return one hop's weights on the models, and the mass per example after it."""
    mass = counts * density
    matrix = shares(adjacency, spare=np.maximum(0, 1 - _RESERVE / density))
    arrived = matrix @ mass
    weights = sparse.diags_array(1 / arrived) @ matrix @ sparse.diags_array(mass)
    return sparse.csr_array(weights), arrived / counts
