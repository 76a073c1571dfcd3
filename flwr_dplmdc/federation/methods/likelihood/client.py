"""A site's half of ``method="likelihood"``: two sets of sums, then one proximal step a round."""

from typing import Any

import numpy as np

from flwr_dplmdc.federation.methods.interface import Arrays, Reply, Rows, Task
from flwr_dplmdc.learning.features import apply_maps, maps_from_arrays
from flwr_dplmdc.learning.likelihood.design import Design
from flwr_dplmdc.learning.likelihood.label_correlation import pair_counts
from flwr_dplmdc.learning.likelihood.local_round import RoundConfig, run_round
from flwr_dplmdc.learning.likelihood.relevance import association
from flwr_dplmdc.learning.likelihood.site_rows import SiteRows

# A covariance serves only as a metric, so a large site estimates its own from this many rows.
COVARIANCE_ROWS = 8192


def describe(rows: Rows, shared: Arrays, arrays: Arrays, settings: dict[str, Any]) -> Reply:
    """Sum the histograms, the features' products and relevance, and the pairs of candidates."""
    scaling = maps_from_arrays(arrays)[1]
    features, (sample, weight) = _shown_features(rows), _sample(len(rows.features))
    scores = scaling.standardise(features[sample])
    sums = {
        "histogram": scaling.histogram(features),
        "products": weight * (scores.T @ (scores @ arrays["sketch"])),
        "cells": rows.columns.labelled(rows.candidates).sum(axis=0),
    }
    own_ranks = scaling.with_ranks(sums["histogram"]).rank(features[sample])
    sums |= association(own_ranks, rows.candidates[sample], rows.columns)
    for q, candidates in enumerate(rows.columns.split(rows.candidates)):
        sums[f"pairs_{q}"] = pair_counts(candidates) * (sums["cells"][q] >= rows.min_count)
    return sums, {}


def measure_maps(rows: Rows, shared: Arrays, arrays: Arrays, settings: dict[str, Any]) -> Reply:
    """Sum each feature map's values and their products."""
    features, (sample, weight) = _shown_features(rows), _sample(len(rows.features))
    sums = {}
    for i, mapped in enumerate(apply_maps(*maps_from_arrays(arrays), features[sample])):
        # In float32, whitening the kernel would magnify these sums' rounding past their signal.
        values = mapped.astype(float)
        sums[f"sum_{i}"] = weight * values.sum(axis=0)
        sums[f"products_{i}"] = weight * (values.T @ values)
    return sums, {}


def improve(rows: Rows, shared: Arrays, arrays: Arrays, settings: dict[str, Any]) -> Reply:
    """Score the neighbourhood's models on held-out rows, and solve the proximal problems."""
    if "likelihood" not in rows.cache:
        design = Design.from_arrays(shared, rows.columns)
        rows.cache["likelihood"] = SiteRows(design, rows.features, rows.candidates, rows.site)
    config = RoundConfig(**settings)
    mixed = {name: arrays[f"mixed/{name}"] for name in config.penalties}
    return run_round(rows.cache["likelihood"], arrays, mixed, config)


TASKS: dict[str, Task] = {"describe": describe, "measure maps": measure_maps, "improve": improve}


def _shown_features(rows: Rows) -> np.ndarray:
    """Blank each column with so few filled cells that its sums would be those cells."""
    is_scarce = (~np.isnan(rows.features)).sum(axis=0) < rows.min_count
    return np.where(is_scarce, np.nan, rows.features) if is_scarce.any() else rows.features


def _sample(n_rows: int) -> tuple[np.ndarray, float]:
    """Return some rows, and how many each stands for. A stride could miss a periodic group."""
    size = min(n_rows, COVARIANCE_ROWS)
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False)), n_rows / size
