"""A site's half of ``method="likelihood"``: two sets of sums, then one proximal step a round."""

from functools import cached_property

import numpy as np

from flwr_dplmdc.federation.methods.interface import Arrays, Reply, Rows, own_weights
from flwr_dplmdc.federation.methods.likelihood import tasks
from flwr_dplmdc.learning.features import apply_maps, maps_from_arrays
from flwr_dplmdc.learning.likelihood.design import Design
from flwr_dplmdc.learning.likelihood.label_correlation import pair_counts
from flwr_dplmdc.learning.likelihood.local_round import RoundConfig, run_round, stacked_predictor
from flwr_dplmdc.learning.likelihood.relevance import association
from flwr_dplmdc.learning.likelihood.site_rows import SiteRows
from flwr_dplmdc.learning.predictor import Predictor

# A covariance serves only as a metric, so a large site estimates its own from this many rows.
COVARIANCE_ROWS = 8192


class Learner:
    def __init__(self, rows: Rows, shared: Arrays) -> None:
        self._rows, self._shared = rows, shared

    def describe(self, arrays: Arrays, among: tasks.Among) -> Reply:
        """Sum the features' products and relevance, and the pairs of candidates."""
        rows, noise = self._rows, self._rows.noise
        sample, weight = _sample(len(rows.features))
        scores = rows.scaling.standardise(rows.features[sample])
        sketched = scores @ arrays["sketch"]
        row_product = float(np.linalg.norm(scores) * np.linalg.norm(sketched)) / len(scores)
        deviation = noise.deviation(row_product, among.n_sites)
        cells = rows.columns.labelled(rows.candidates).sum(axis=0)
        sums = {
            "products": noise.add("products", weight * (scores.T @ sketched), deviation),
            "cells": cells,
        }
        ranks = rows.scaling.rank(rows.features[sample])
        sums |= association(ranks, rows.candidates[sample], rows.columns, rows.min_count)
        counted = noise.counted("pairs", (len(cells), len(rows.candidates)))
        for q, candidates in enumerate(rows.columns.split(rows.candidates)):
            sums[f"pairs_{q}"] = pair_counts(candidates[counted[q]]) * (cells[q] >= rows.min_count)
        return {**sums}

    def measure_maps(self, arrays: Arrays, among: tasks.Among) -> Reply:
        """Sum each feature map's whitened values, and the upper triangle of their products."""
        rows, noise = self._rows, self._rows.noise
        sample, weight = _sample(len(rows.features))
        sums: Reply = {}
        for i, mapped in enumerate(apply_maps(*maps_from_arrays(arrays), rows.features[sample])):
            # In float32, whitening the kernel would magnify these sums' rounding past their signal.
            values = mapped.astype(float)
            total, products = values.sum(axis=0), values.T @ values
            if (whitening := arrays.get(f"whitening_{i}")) is not None:
                total, products = total @ whitening, whitening.T @ products @ whitening
            squared_length = products.trace() / len(values)
            deviation = noise.deviation(squared_length, among.n_sites)
            upper = weight * products[~np.tri(len(total), k=-1, dtype=bool)]
            sums[f"products_{i}"] = noise.add(f"products {i}", upper, deviation)
            on_sums = noise.deviation(squared_length**0.5, among.n_sites)
            sums[f"sum_{i}"] = noise.add(f"sum {i}", weight * total, on_sums)
            sums[f"noise_{i}"] = np.array(deviation**2)
        return sums

    def improve(self, arrays: Arrays, config: RoundConfig) -> Reply:
        """Score the neighbourhood's models on held-out rows, and solve the proximal problems."""
        replies, scores = run_round(self._site_rows, arrays, own_weights(arrays), config)
        return {**replies, **scores}

    def predictor(self, weights: Arrays, config: RoundConfig) -> Predictor:
        return stacked_predictor(self._design, weights, config)

    @cached_property
    def _design(self) -> Design:
        return Design.from_arrays(self._shared, self._rows.columns)

    @cached_property
    def _site_rows(self) -> SiteRows:
        return SiteRows(self._design, self._rows.features, self._rows.candidates, self._rows.site)


HANDLERS = {
    tasks.DESCRIBE: Learner.describe,
    tasks.MEASURE_MAPS: Learner.measure_maps,
    tasks.IMPROVE: Learner.improve,
}
FINISH = tasks.FINISH


def _sample(n_rows: int) -> tuple[np.ndarray, float]:
    """Return some rows, and how many each stands for. A stride could miss a periodic group."""
    size = min(n_rows, COVARIANCE_ROWS)
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False)), n_rows / size
