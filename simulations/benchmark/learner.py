"""The default fit, tuning included: beside scikit-learn, and over 20 sites beside pooled rows."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline

from flwr_dplmdc import DPLMDCClassifier
from simulations.benchmark.timing import Figure, seconds
from simulations.benchmark.workloads import PerColumn, Size, forest, public_trial
from simulations.trials import Trial
from simulations.unmasked import without_masks

WIDTHS = (0.1, 0.3, 1, 3)  # γ, times the number of features
PENALTIES = (0.01, 0.1, 1, 10, 100, 1000)  # C


def measure(data: Path | None, quick: bool) -> Iterator[Figure]:
    DPLMDCClassifier().fit(*Size(100).generate()[:2])  # pays for the lazy imports
    if data:
        for name in ("Song",) if quick else ("Song", "WQplants"):
            trial = public_trial(name, data, quick)
            yield from _beside(name, trial, _grid_search(trial, quick), "grid search")
        adult = public_trial("Adult", data, quick)
        yield from _beside("Adult", adult, forest(), "forest")
        training = adult.features, adult.labels(), adult.sites
        yield from _federated("Adult", DPLMDCClassifier(topology=adult.graph()), *training)
    size = Size(300, sites=3) if quick else Size(50_000)
    yield from _federated(str(size), DPLMDCClassifier(), *size.generate())
    for size in (Size(300, sites=3),) if quick else (Size(1000), Size(50_000)):
        yield _beside_unmasked(size)


def _beside_unmasked(size: Size) -> Figure:
    fit = partial(DPLMDCClassifier().fit, *size.generate())
    with without_masks():
        unmasked = seconds(fit, 2)
    return Figure(f"{size}: fit", seconds(fit, 2), "s", unmasked, "without masks")


def _grid_search(trial: Trial, quick: bool) -> PerColumn:
    steps = [
        ("map", Nystroem(n_components=16 if quick else 512, random_state=0)),
        ("logistic", LogisticRegression(max_iter=1000)),
    ]
    grid = {"map__gamma": np.divide(WIDTHS, trial.features.shape[1]), "logistic__C": PENALTIES}
    # Unshuffled folds keep a row's copies together. The rows are in random order already.
    search = GridSearchCV(Pipeline(steps), grid, cv=KFold(3), n_jobs=None if quick else -1)
    return PerColumn(search, "logistic__sample_weight")


def _beside(name: str, trial: Trial, peer: PerColumn, peer_name: str) -> Iterator[Figure]:
    model, labels = DPLMDCClassifier(), trial.labels()
    ours, theirs = (
        seconds(lambda: model.fit(trial.features, labels)),
        seconds(lambda: peer.fit(trial)),
    )
    yield Figure(f"{name}, pooled: fit", ours, "s", theirs, peer_name)
    ours, theirs = (
        100 * np.mean(each.predict(trial.test_features) != trial.test_truth)
        for each in (model, peer)
    )
    yield Figure(f"{name}, pooled: wrong test cells", ours, "%", theirs, peer_name)


def _federated(name: str, model: DPLMDCClassifier, *training: Any) -> Iterator[Figure]:
    pooled = seconds(lambda: model.fit(*training[:2]))
    reference_name = f"pooled, {model.n_rounds_} rounds"
    duration = seconds(lambda: model.fit(*training))
    sites = model.summary_.sites
    name = f"{name}, {len(sites)} sites"
    yield Figure(f"{name}: fit, {model.n_rounds_} rounds", duration, "s", pooled, reference_name)
    yield Figure(f"{name}: a site sends", max(site.bytes_sent for site in sites) / 1e6, "MB")
    yield Figure(f"{name}: a site receives", max(site.bytes_received for site in sites) / 1e6, "MB")
