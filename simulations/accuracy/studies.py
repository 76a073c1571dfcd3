"""The tables of docs/accuracy.md. Studies that have a job in common share its result."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from simulations.accuracy.jobs import CONFIDENCE_BINS, N_FOLDS, run_job
from simulations.accuracy.variants import SETTINGS
from simulations.experiments.run import Run
from simulations.runner import Job, run_jobs

SEVERAL_COLUMNS = ["Edm", "Jura", "Song", "Flare", "WQplants", "WQanimals", "Enb", "Adult"]
REAL_CANDIDATES = ["Lost", "MSRCv2"]
DIFFUSION_ROUNDS = 150
FEDERATED, POOLED = {"learner": "federated"}, {"learner": "pooled"}


@dataclass(frozen=True)
class Study:
    run: Run

    def results(
        self,
        title: str,
        jobs: Sequence[Job],
        sets: Sequence[str] = (*SEVERAL_COLUMNS, *REAL_CANDIDATES),
        n_seeds: int | None = None,
    ) -> pd.DataFrame:
        run = self.run
        names = [name for name in sets if not run.quick or name in ("Edm", "Lost")]
        common = {"data": str(run.data.resolve()), "quick": run.quick}
        each = [
            {**job, **common, "dataset": name, "seed": seed}
            for seed in range(n_seeds or run.n_seeds)
            for name in names
            for job in jobs
        ]
        return run_jobs(run_job, each, run.out / "accuracy-jobs", title)

    def rivals(self) -> dict[str, pd.DataFrame]:
        """Error beside the pooled forest, and beside FedAvg on the same sites and rounds."""
        ours = self.results("Rivals", [FEDERATED, POOLED, {"learner": "forest"}])
        rounds = ours.query("learner == 'federated'").groupby("dataset", sort=False).n_rounds
        theirs = [
            self.results("FedAvg", [{"learner": "FedAvg", "rounds": int(n)}], [str(name)])
            for name, n in rounds.max().items()
        ]
        table = _by_set(pd.concat([ours, *theirs]), "learner")
        return {"Error": _with_mean(table.assign(rounds=rounds.mean()))}

    def skew(self) -> dict[str, pd.DataFrame]:
        """Sites skewed by label (Dirichlet 0.3), whose sizes differ 50-fold."""
        results = self.results("Skew", [job | {"skewed": True} for job in (FEDERATED, POOLED)])
        rounds = results.query("learner == 'federated'").groupby("dataset").n_rounds.mean()
        return {
            "Error with skewed sites": _with_mean(_by_set(results, "learner").assign(rounds=rounds))
        }

    def ten_fold(self) -> dict[str, pd.DataFrame]:
        """Ten-fold accuracy on the sets with real candidates."""
        parts = ("no sharpening", "no label correlation")
        learners = [FEDERATED, POOLED, *(POOLED | {"variant": name} for name in parts)]
        jobs = [
            {**job, "fold": fold} for job in learners for fold in self.run.pick(range(N_FOLDS), 1)
        ]
        results = self.results("Ten folds", jobs, REAL_CANDIDATES, n_seeds=1)
        results["learner"] += (", " + results.variant).fillna("")
        return {"Ten-fold accuracy": (1 - _by_set(results, "learner")).T}

    def ablation(self) -> dict[str, pd.DataFrame]:
        """The pooled learner with one part taken out."""
        names = [*SETTINGS, "best member, no stack", "no relevance weights"]
        results = self.results("Ablation", [POOLED, *(POOLED | {"variant": n} for n in names)])
        results["variant"] = results.variant.fillna("the default")
        several = results[results.dataset.isin(SEVERAL_COLUMNS)].groupby("variant", sort=False)
        table = several[["hamming_loss", "exact_match", "recovery_error"]].mean()
        table.columns = pd.Index(["error", "exact match", "recovery error"])
        real = _by_set(results[results.dataset.isin(REAL_CANDIDATES)], "variant").T
        return {"Ablation": table.join(real)}

    def solver(self) -> dict[str, pd.DataFrame]:
        """Mean error by learning round without trees, beside plain diffusion."""
        jobs: list[Job] = [
            FEDERATED,
            FEDERATED | {"variant": "no over-relaxation"},
            {**FEDERATED, "variant": "diffusion", "rounds": DIFFUSION_ROUNDS},
        ]
        jobs = [{**job, "trees": False} for job in jobs]
        results = self.results("Solver", jobs, n_seeds=1).fillna({"variant": "the default"})
        errors = pd.DataFrame(map(dict, results.curve))
        # A study that has stopped keeps its last model.
        errors = errors.where(errors.notna(), results.hamming_loss, axis=0)
        table = errors.groupby(results.variant, sort=False).mean()
        table = table[
            [n for n in table if self.run.quick or n in (5, 10, 15, 20, 30, 50, 100, 150)]
        ]
        stops = results.groupby("variant").learning_rounds.mean()
        return {"Mean error by learning round": table.rename(columns=str).assign(stop=stops)}

    def calibration(self) -> dict[str, pd.DataFrame]:
        """How often the likeliest class is right, by its probability. Each set counts alike."""
        results = self.results("Calibration", [FEDERATED])
        tables = {}
        for title, sets in (
            ("several columns", SEVERAL_COLUMNS),
            ("real candidates", REAL_CANDIDATES),
        ):
            group = results[results.dataset.isin(sets)]
            cells = np.vstack(group.bin_cells.tolist()).sum(axis=1, keepdims=True)
            share, confidence, right = (
                (np.vstack(group[name].tolist()) / cells).mean(axis=0)
                for name in ("bin_cells", "bin_confidence", "bin_right")
            )
            table = pd.DataFrame({"share of cells": share, "stated": confidence, "right": right})
            table.index = pd.Index(
                [
                    f"{k / CONFIDENCE_BINS:.1f} to {(k + 1) / CONFIDENCE_BINS:.1f}"
                    for k in range(CONFIDENCE_BINS)
                ],
                name="probability",
            )
            table = table[share > 0.005]
            table[["stated", "right"]] = table[["stated", "right"]].div(
                table["share of cells"], axis=0
            )
            tables[
                f"Calibration, {title}: expected error {np.abs(confidence - right).sum():.3f}"
            ] = table
        return tables


def _by_set(results: pd.DataFrame, key: str) -> pd.DataFrame:
    return results.pivot_table("hamming_loss", "dataset", key, sort=False)


def _with_mean(table: pd.DataFrame) -> pd.DataFrame:
    table.loc["mean"] = table.mean()
    return table.assign(rounds=table.rounds.round().astype(int))
