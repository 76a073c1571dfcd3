"""What all experiments share: their options, the scoring of a method, and where results go."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from flwr_gossip.atomic import atomic_file
from matplotlib.figure import Figure

from flwr_dplmdc.model import Model
from flwr_dplmdc.model.metrics import score_cells
from simulations.datasets import Dataset, load
from simulations.experiments.methods import (
    DESCRIBED,
    DESCRIBED_NOTE,
    GOSSIP,
    METHODS,
    predict_at_sites,
)
from simulations.runner import Job, markdown, run_jobs
from simulations.trials import Trial, fold_trial, holdout_trial

QUICK_ROWS = 130
QUICK_ROUNDS = 3


@dataclass(frozen=True)
class Run:
    data: Path
    out: Path
    n_seeds: int = 1
    n_folds: int = 10
    quick: bool = False

    def pick(self, values: Sequence[Any], n_quick: int = 2) -> list[Any]:
        """Return the points of a sweep, or the first few in quick mode."""
        return list(values[:n_quick] if self.quick else values)

    def results(self, title: str, jobs: Sequence[Job]) -> pd.DataFrame:
        """Run each job at each seed. Experiments that have a job in common share its result."""
        common = {"data": str(self.data.resolve()), "quick": self.quick}
        seeded = [{**job, **common, "seed": seed} for seed in range(self.n_seeds) for job in jobs]
        return run_jobs(score_method, seeded, self.out / "jobs", title)

    def write_tables(self, name: str, tables: Mapping[str, pd.DataFrame], note: str = "") -> None:
        text = "\n".join(f"### {title}\n\n{markdown(table)}" for title, table in tables.items())
        notes = [note, DESCRIBED_NOTE if DESCRIBED in text else ""]
        text += "".join(f"\n{line}\n" for line in notes if line)
        with atomic_file(self.out / f"{name}.md") as file:
            file.write(text.encode())
        print(text)

    def write_figure(self, name: str, figure: Figure) -> None:
        with atomic_file(self.out / f"{name}.png") as file:
            figure.savefig(file, format="png", dpi=90)
        print(self.out / f"{name}.png")


def score_method(
    method: str, settings: Mapping[str, Any] | None = None, stride: int = 0, **protocol: Any
) -> dict[str, Any]:
    """Run one job. ``settings`` go to the method, and ``protocol`` chooses the trial.

    With a ``stride``, a gossip method is also scored after the first and every such round.
    """
    trial, settings = _make_trial(**protocol), dict(settings or {})
    curve = []

    def observe(number: int, models: dict[Any, Model]) -> None:
        if number == 1 or number % stride == 0:
            curve.append((number, score(trial, predict_at_sites(models, trial))["hamming_loss"]))

    if stride:
        settings["observer"] = observe
    if protocol["quick"] and method in GOSSIP:
        settings["max_rounds"] = QUICK_ROUNDS
    return score(trial, METHODS[method](trial, **settings)) | {"curve": curve}


def _make_trial(data: str, dataset: str, quick: bool, seed: int, **protocol: Any) -> Trial:
    rows = _load(dataset, data).sample(QUICK_ROWS) if quick else _load(dataset, data)
    return (fold_trial if "fold" in protocol else holdout_trial)(rows, seed, **protocol)


def score(trial: Trial, predictions: np.ndarray) -> dict[str, Any]:
    """Average the scores of the (models, test rows, label columns) ``predictions``."""
    right = np.vstack(predictions == trial.test_truth)
    scores = score_cells(right, np.ones_like(right))
    return {
        "hamming_loss": scores.hamming_loss,
        "exact_match": scores.exact_match,
        "sub_exact_match": scores.sub_exact_match,
        # A wrong cell is two wrong entries of the one-hot vector.
        "one_hot_loss": 2 * (~right).sum(axis=1).mean() / trial.columns.n_classes,
    }


@cache
def _load(name: str, folder: str) -> Dataset:
    return load(name, Path(folder))
