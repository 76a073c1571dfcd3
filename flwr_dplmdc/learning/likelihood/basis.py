"""A feature map in the eigenbasis of its network-wide covariance, where the metric is diagonal."""

from dataclasses import dataclass
from typing import Self

import numpy as np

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
    def from_moments(
        cls, feature_map: FeatureMap, mean: np.ndarray, mean_products: np.ndarray
    ) -> Self:
        whitening = _whitening(feature_map)
        covariance = whitening.T @ (mean_products - np.outer(mean, mean)) @ whitening
        variances, vectors = np.linalg.eigh(covariance)
        total = max(variances.sum(), 1e-6)
        kept = variances > NEGLIGIBLE_VARIANCE * total
        rotation = whitening @ vectors[:, kept] / np.sqrt(total)
        return cls(
            np.pad(rotation, ((0, 0), (0, 1))).astype(np.float32),
            np.append(-mean @ rotation, INTERCEPT).astype(np.float32),
            np.append(variances[kept] / total, INTERCEPT**2).astype(np.float32),
        )

    def __call__(self, mapped: np.ndarray) -> np.ndarray:
        return mapped @ self.rotation + self.shift

    def draw(self, n_points: int, rng: np.random.Generator) -> np.ndarray:
        """Return synthetic (points, features) with the rows' variances."""
        points = rng.standard_normal((n_points, len(self.variances)), dtype=np.float32)
        points[:, -1] = 1
        return points * np.sqrt(self.variances)

    def unrotate(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn (classes, features) weights into (map size, classes) weights and an intercept."""
        return self.rotation @ weights.T, weights @ self.shift


def _whitening(feature_map: FeatureMap) -> np.ndarray:
    """Return K^-½ for a kernel's centres (Nyström), so that ‖w‖ is the kernel's own norm."""
    if feature_map.activation != "gaussian":
        return np.eye(feature_map.size)
    values, vectors = np.linalg.eigh(feature_map(feature_map.projection.T.astype(float)))
    kept = values > 1e-5 * values[-1]
    return vectors[:, kept] / np.sqrt(values[kept])
