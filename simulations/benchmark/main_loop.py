"""The learner's loss and gradient, beside the plain matrix products that they cannot do without."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from flwr_dplmdc.learning.columns import Columns
from flwr_dplmdc.learning.likelihood.proximal import CrossEntropy, TrainingLabels
from simulations.benchmark.timing import Figure, seconds

N_PENALTIES, N_FEATURES, SQUARE = 4, 257, 2048
COLUMNS = Columns((4,) * 5)


def measure(data: Path | None, quick: bool) -> Iterator[Figure]:
    rng = np.random.default_rng(0)
    square = rng.standard_normal((SQUARE // 8 if quick else SQUARE,) * 2, np.float32)
    peak = 2 * len(square) ** 3 / seconds(lambda: square @ square, 5) / 1e9
    for n_rows in (500,) if quick else (500, 50_000):
        yield from _at_one_site(n_rows, peak, rng)


def _at_one_site(n_rows: int, peak: float, rng: np.random.Generator) -> Iterator[Figure]:
    features = rng.standard_normal((n_rows, N_FEATURES), np.float32) / N_FEATURES**0.5
    weights = rng.standard_normal((N_PENALTIES, COLUMNS.n_classes, 1, N_FEATURES), np.float32)
    candidates = rng.random((COLUMNS.n_classes, n_rows), np.float32)
    counted = np.ones((len(COLUMNS), 1, n_rows), np.float32)
    loss = CrossEntropy(features, TrainingLabels(COLUMNS, candidates, counted))
    stacked = weights.reshape(-1, N_FEATURES)
    ours = seconds(lambda: loss(weights), 10)
    products = seconds(lambda: (stacked @ features.T) @ features, 10)
    name = f"loss and gradient, {n_rows:,} rows"
    yield Figure(name, ours, "s", products, "its two products alone")
    rate = 4 * n_rows * stacked.size / ours / 1e9
    yield Figure(f"{name}: speed", rate, "GFLOP/s", peak, "a large square float32 product")
