"""One job: a learner on one split of one set, and its figures."""

from collections.abc import Hashable
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from flwr_dplmdc import DPLMDCClassifier
from flwr_dplmdc.model import Model
from simulations.accuracy.fedavg import fedavg
from simulations.accuracy.variants import PATCHES, SETTINGS
from simulations.blurring import add_false_labels
from simulations.datasets import load
from simulations.experiments.methods import predict_at_sites
from simulations.experiments.run import QUICK_ROUNDS, QUICK_ROWS, score
from simulations.peers import copy_per_candidate, rival_forest
from simulations.trials import Trial, fold_trial, holdout_trial

N_FOLDS = 10
CONFIDENCE_BINS = 10
CURVE_STRIDE = 5
_load = cache(load)


def run_job(
    data: str,
    dataset: str,
    seed: int,
    quick: bool,
    learner: str,
    variant: str = "",
    skewed: bool = False,
    fold: int | None = None,
    rounds: int | None = None,
    trees: bool | None = None,
) -> dict[str, Any]:
    """Score ``learner``: "federated", "pooled", "forest" or "FedAvg", which needs ``rounds``."""
    rows = _load(dataset, Path(data))
    rows = rows.sample(QUICK_ROWS) if quick else rows
    trial = holdout_trial(rows, seed) if fold is None else fold_trial(rows, seed, fold, N_FOLDS)
    trial = (trial.skewed() if skewed else trial).with_visible_columns(
        max(1, len(trial.columns) - 1)
    )
    rounds = QUICK_ROUNDS if quick else rounds
    if learner == "forest":
        return score(trial, _forest(trial)[None])
    if learner == "FedAvg":
        assert rounds is not None
        return score(trial, fedavg(trial, rounds)[None])

    curve = {}

    def observe(number: int, models: dict[Hashable, Model]) -> None:
        if number % CURVE_STRIDE == 0 or quick:
            curve[number] = score(trial, predict_at_sites(models, trial))["hamming_loss"]

    model = DPLMDCClassifier(
        topology=trial.graph(),
        random_state=seed,
        max_rounds=rounds,
        min_rows=1,  # the smallest of the skewed sites may have one row
        **{"trees": trees, **SETTINGS.get(variant, {})},
    )
    is_federated = learner == "federated"
    with PATCHES.get(variant, nullcontext)():
        sites = trial.sites if is_federated else None
        model.fit(trial.features, trial.labels(), sites, observe if is_federated else None)
    # The test rows come from the whole network, and a skewed site's model is not meant for them.
    models = {"network": model.model_} if skewed else model.site_models_
    return (
        score(trial, predict_at_sites(models, trial))
        | _calibration(model, trial)
        | {
            "n_rounds": model.n_rounds_,
            "learning_rounds": sum(r.phase == "learn" for r in model.summary_.rounds),
            "converged": model.summary_.converged,
            "recovery_error": _recovery_error(model, trial),
            "curve": list(curve.items()),
        }
    )


def _forest(trial: Trial) -> np.ndarray:
    predictions = []
    for mask in trial.columns.split(trial.candidates):
        rows, classes, weights = copy_per_candidate(mask)
        forest = rival_forest()
        predictions.append(
            forest.fit(trial.features[rows], classes, weights).predict(trial.test_features)
        )
    return np.column_stack(predictions)


def _calibration(model: DPLMDCClassifier, trial: Trial) -> dict[str, Any]:
    """Bin the test cells by their likeliest class's probability."""
    parts = model.predict_proba(trial.test_features)
    confidence = np.column_stack([part.max(axis=1) for part in parts]).ravel()
    likeliest = [c[part.argmax(axis=1)] for c, part in zip(model.classes_, parts, strict=True)]
    right = (np.column_stack(likeliest) == trial.test_truth).ravel()
    bins = np.minimum(confidence * CONFIDENCE_BINS, CONFIDENCE_BINS - 1).astype(int)
    summed = {"bin_cells": None, "bin_confidence": confidence, "bin_right": right}
    return {name: np.bincount(bins, x, CONFIDENCE_BINS).tolist() for name, x in summed.items()}


def _recovery_error(model: DPLMDCClassifier, trial: Trial) -> float:
    """Give each test cell one false candidate, and count the wrong ones that ``recover`` picks."""
    blurred = add_false_labels(
        trial.test_truth, trial.columns, 1, np.random.default_rng(trial.seed)
    )
    test = Trial(trial.test_features, blurred, trial.columns, trial.features, trial.test_truth, 0)
    return float((model.recover(test.features, test.labels()) != trial.test_truth).mean())
