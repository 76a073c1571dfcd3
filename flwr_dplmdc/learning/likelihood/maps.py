"""The feature maps that the learner chooses among, drawn from network-wide sums.

None is built from a row: the kernel's centres are synthetic points with the agreed histograms and
correlations, and the steps are spread over the histograms' range.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from flwr_dplmdc.learning.features import FeatureMap, View, gaussian_map, scale
from flwr_dplmdc.learning.scaling import Scaling

# Beyond this many features, their covariance is known only through a random sketch.
WIDEST_COVARIANCE = 512
# Centres are drawn towards the mean, where each one is near to more rows.
CENTRE_SHRINKAGE = 0.8
STEP_SHARPNESS = 6.0
RIDGE_SHARPNESS, WHITENING, NARROWEST = 1.2, 0.35, 1e-3


def draw_sketch(n_features: int, rng: np.random.Generator) -> np.ndarray:
    if n_features <= WIDEST_COVARIANCE:
        return np.eye(n_features, dtype=np.float32)
    return rng.standard_normal((n_features, WIDEST_COVARIANCE), dtype=np.float32)


def principal_axes(sketched: np.ndarray, sketch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a covariance Σ's axes and standard deviations, given ``sketched`` = Σ ``sketch``."""
    core = sketch.T @ sketched
    values, vectors = np.linalg.eigh((core + core.T) / 2)
    # Only noise makes an eigenvalue negative, and it moves the small positive ones as far.
    values = np.maximum(values, -2 * values[0])
    kept = values > 1e-6 * values[-1]
    root = sketched @ (vectors[:, kept] / np.sqrt(values[kept]))
    axes, deviations, _ = np.linalg.svd(root, full_matrices=False)
    return axes, deviations


@dataclass(frozen=True, eq=False)
class FeatureDistribution:
    """What the sums say of the features' distribution."""

    scaling: Scaling
    shares: np.ndarray  # (features, grid points), the histograms
    relevance: np.ndarray  # each feature's weight in the kernel's distance
    axes: np.ndarray  # (features, directions in which the standard scores vary)
    deviations: np.ndarray

    def linear_map(self, view: View) -> FeatureMap:
        axes = self.axes.astype(np.float32)
        return FeatureMap(view, "identity", axes, np.zeros(axes.shape[1], np.float32))

    def kernel_map(
        self, view: View, size: int, bandwidth: float, rng: np.random.Generator
    ) -> FeatureMap:
        """A Gaussian kernel. ``bandwidth`` is in units of the features' total spread."""
        # Through a full-size normal, so that the points do not depend on the axes' signs.
        noise = rng.standard_normal((len(self.axes), size))
        quantiles = ndtr((self.axes * self.deviations) @ (self.axes.T @ noise))
        levels, shares = self._levels(view), self.shares
        centres = [
            own[np.searchsorted(cumulative[:-1], wanted)]
            for own, cumulative, wanted in zip(levels, shares.cumsum(1), quantiles, strict=True)
        ]
        spread = np.sqrt(self.relevance @ (shares * levels**2).sum(axis=1)) or 1.0
        widths = bandwidth * spread / np.sqrt(self.relevance)
        return gaussian_map(view, CENTRE_SHRINKAGE * np.transpose(centres), widths)

    def step_map(self, view: View, size: int, rng: np.random.Generator) -> FeatureMap:
        """Soft thresholds on single features: an additive model that can follow a tree's splits."""
        seen = [own[n > 0] for own, n in zip(self._levels(view), self.shares, strict=True)]
        n_gaps = np.array([len(levels) - 1 for levels in seen])
        # Steps are dealt in turns, so that two-valued features leave more of them to the others.
        turns = np.concatenate([np.arange(n) + rng.random() for n in n_gaps])
        inputs = np.sort(np.repeat(np.arange(len(seen)), n_gaps)[np.argsort(turns)[:size]])
        thresholds = np.empty(len(inputs), np.float32)
        for feature, n_steps in zip(*np.unique(inputs, return_counts=True), strict=True):
            lowest, highest = seen[feature][:2].mean(), seen[feature][-2:].mean()
            places = (np.arange(n_steps) + rng.random(n_steps)) / n_steps
            thresholds[inputs == feature] = lowest + places * (highest - lowest)
        projection = np.zeros((len(seen), len(inputs)), np.float32)
        projection[inputs, np.arange(len(inputs))] = STEP_SHARPNESS
        return FeatureMap(view, "tanh", projection, -STEP_SHARPNESS * thresholds)

    def ridge_map(self, view: View, size: int, rng: np.random.Generator) -> FeatureMap:
        """Soft thresholds across random directions, among which the narrow axes count for more."""
        noise = self.axes.T @ (
            np.sqrt(self.relevance)[:, None] * rng.standard_normal((len(self.axes), size))
        )
        directions = noise * (self.deviations**2 + NARROWEST)[:, None] ** -WHITENING
        directions /= np.maximum(
            np.linalg.norm(self.deviations[:, None] * directions, axis=0), 1e-6
        )
        projection, offset = self.axes @ directions, rng.standard_normal(size)
        return FeatureMap(
            view,
            "tanh",
            *((RIDGE_SHARPNESS * own).astype(np.float32) for own in (projection, offset)),
        )

    def _levels(self, view: View) -> np.ndarray:
        """Each feature's value at each grid point."""
        return scale(view, self.scaling, self.scaling.grid_values()).T
