"""A feature map in the eigenbasis of its network-wide covariance, where the metric is diagonal."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from flwr_dplmdc.learning.chunks import row_chunks
from flwr_dplmdc.learning.features import FeatureMap

# The other features have a total variance of 1, so a constant this large is hardly penalised.
INTERCEPT = 3.0
NEGLIGIBLE_VARIANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Eigenbasis:
    """``map(x) @ rotation + shift``: uncorrelated, centred features, and last a constant."""

    rotation: np.ndarray  # (map size, features)
    shift: np.ndarray
    variances: np.ndarray  # each feature's mean square

    @classmethod
    def from_sums(
        cls,
        sums: np.ndarray,
        upper_products: np.ndarray,
        n_rows: int,
        noise: float = 0.0,
        whitening: np.ndarray | None = None,
    ) -> Self:
        """Take the sums of ``map(x) @ whitening``, and the upper triangle of its summed products.

        ``noise`` is the standard error of each product.
        """
        mean = sums / n_rows
        products = np.zeros((len(mean), len(mean)))
        products[np.triu_indices(len(mean))] = upper_products / n_rows
        variances, vectors = np.linalg.eigh(products - np.outer(mean, mean), UPLO="U")
        total = max(variances.sum(), 1e-6)
        # Noise moves an eigenvalue by up to twice this (Wigner's semicircle), so a smaller one is
        # neither trusted nor dropped.
        floor = noise / n_rows * np.sqrt(len(mean))
        kept = variances + 3 * floor > NEGLIGIBLE_VARIANCE * total
        kept[:-n_rows] = False  # the rows span no more directions
        variances = np.maximum(variances, floor)
        rotation = vectors[:, kept] / np.sqrt(total)
        shift = -mean @ rotation
        rotation = rotation if whitening is None else whitening @ rotation
        return cls(
            np.pad(rotation, ((0, 0), (0, 1))).astype(np.float32),
            np.append(shift, INTERCEPT).astype(np.float32),
            np.append(variances[kept] / total, INTERCEPT**2).astype(np.float32),
        )

    def features(self, feature_map: FeatureMap, inputs: np.ndarray) -> np.ndarray:
        """Return the (rows, features) of a map's scaled inputs."""
        features = np.empty((len(inputs), len(self.variances)), np.float32)
        for rows in row_chunks(len(inputs)):
            features[rows] = feature_map(inputs[rows]) @ self.rotation + self.shift
        return features

    def draw(self, n_points: int, rng: np.random.Generator) -> np.ndarray:
        """Return synthetic (points, features) with the rows' variances."""
        points = rng.standard_normal((n_points, len(self.variances)), dtype=np.float32)
        points[:, -1] = 1
        return points * np.sqrt(self.variances)

    def unrotate(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn (classes, features) weights into (map size, classes) weights and an intercept."""
        return self.rotation @ weights.T, weights @ self.shift


@dataclass(frozen=True, eq=False)
class LevelBasis(Eigenbasis):
    """Sparse indicators, which are nearly uncorrelated as they are. The rotation is a diagonal."""

    @classmethod
    def from_counts(cls, shares: np.ndarray, weights: np.ndarray) -> Self:
        """Take each level's share of the rows, and its weight, which is 0 to leave it out."""
        weights = weights / max(weights @ shares, 1e-6)
        return cls(
            np.sqrt(weights).astype(np.float32),
            np.zeros(0, np.float32),
            np.append(weights * shares, INTERCEPT**2).astype(np.float32),
        )

    def features(self, feature_map: FeatureMap, inputs: Any) -> Any:
        from scipy.sparse import csr_array, hstack

        constant = csr_array(np.full((inputs.shape[0], 1), INTERCEPT, np.float32))
        return hstack([inputs.multiply(self.rotation), constant], format="csr")

    def unrotate(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (weights[:, :-1] * self.rotation).T, INTERCEPT * weights[:, -1]


def kernel_whitening(feature_map: FeatureMap) -> np.ndarray:
    """Return K^-½ for a kernel's centres (Nyström), so that ‖w‖ is the kernel's own norm."""
    values, vectors = np.linalg.eigh(feature_map(feature_map.projection.T.astype(float)))
    kept = values > 1e-5 * values[-1]
    return vectors[:, kept] / np.sqrt(values[kept])
