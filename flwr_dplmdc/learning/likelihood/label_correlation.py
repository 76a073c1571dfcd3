"""PL-LCSA's label correlation, as weights on the candidates.

The likelihood is exact when false candidates are drawn blindly. Where some classes keep appearing
together, the commoner one takes the rows of the other. PL-LCSA's term marks down candidate k by
(B p̄)_k, B being the cosines between the classes' candidate indicators and p̄ the mean confidence.
Here that becomes a weight (B p̄)_k^-τ inside the sum over the candidates. All of it follows from
YᵀY, a sum over the sites.
"""

import numpy as np

from flwr_dplmdc.learning.chunks import row_chunks

FULL_STRENGTH = 1.0
SHARPENING = 0.55
MOST_SHARPNESS = 1.5
# The share of the pair counts that chance must fail to explain, for the full strength.
CLEAR_DEPENDENCE = 0.2


def pair_counts(candidates: np.ndarray) -> np.ndarray:
    """Return YᵀY for one column's (rows, classes) candidates, leaving blank cells out."""
    pairs = np.zeros((candidates.shape[1],) * 2)
    for rows in row_chunks(len(candidates)):
        labelled = candidates[rows][~candidates[rows].all(axis=1)].astype(np.float32)
        pairs += labelled.T @ labelled
    return pairs


def candidate_weights(pairs: np.ndarray, strength: float | None) -> tuple[np.ndarray, float]:
    """Return each class's weight, and the strength τ. None chooses τ from the counts."""
    counts = pairs.diagonal() + 1.0
    shares = counts / counts.sum()
    cosines = pairs / np.sqrt(np.outer(counts, counts))
    np.fill_diagonal(cosines, 1)
    crowding = cosines @ shares
    if strength is None:
        # With few classes every one is crowded, and marking down only favours the rarest.
        room = (1 - shares @ crowding) ** 2
        strength = FULL_STRENGTH * room * min(1, dependence(pairs) / CLEAR_DEPENDENCE)
    return (crowding / crowding.min()) ** -strength, float(strength)


def sharpness(strengths: list[float]) -> np.ndarray:
    """Return each column's power on the probabilities within the candidates.

    It stands for PL-LCSA's semantic difference, whose main effect is to sharpen the confidences.
    """
    return np.minimum(1 + SHARPENING * np.array(strengths, np.float32), MOST_SHARPNESS)


def dependence(pairs: np.ndarray) -> float:
    """Return the share of the pair counts' squares that blind false candidates cannot explain.

    Blind ones make the expected count of the pair (k, l) a sum a_k + a_l. What is left after the
    best such sum is compared with Poisson noise, three standard errors up.
    """
    seen = pairs.diagonal() > 0
    n_classes = int(seen.sum())
    if n_classes < 4:
        return 0.0
    counts = pairs[np.ix_(seen, seen)] * (1 - np.eye(n_classes))
    parts = (counts.sum(axis=1) - counts.sum() / (2 * n_classes - 2)) / (n_classes - 2)
    upper = np.triu_indices(n_classes, 1)
    observed, expected = counts[upper], np.add.outer(parts, parts)[upper]
    noise = observed.sum() + 3 * np.sqrt(np.sum(2 * expected**2 + np.abs(expected)))
    excess = np.sum((observed - expected) ** 2) - noise
    return float(max(excess, 0) / max(np.sum(observed**2), 1))
