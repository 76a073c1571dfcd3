"""Runs a list of jobs with a progress bar, and keeps each result so that a rerun resumes."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from flwr_gossip.atomic import atomic_file
from rich.console import Console
from rich.progress import track

Job = Mapping[str, Any]


def run_jobs(
    work: Callable[..., Mapping[str, Any]], jobs: Sequence[Job], store: Path, title: str
) -> pd.DataFrame:
    """Return a row for each job: its JSON-able arguments and the figures of ``work(**job)``.

    A job whose result is in the folder ``store`` is not run again. Results are known by the
    arguments alone, so use a new folder after changing the code.
    """
    rows = []
    for job in track(jobs, title, console=Console(stderr=True)):
        key = hashlib.sha256(json.dumps(job, sort_keys=True).encode()).hexdigest()[:24]
        path = store / f"{key}.json"
        if not path.exists():
            row = {**job, **work(**job)}
            with atomic_file(path) as file:
                file.write(json.dumps(row).encode())
        rows.append(json.loads(path.read_bytes()))
    return pd.DataFrame(rows)


def markdown(table: pd.DataFrame) -> str:
    """Return the table with its index as the first column, and numbers to three places."""

    def text(cell: object) -> str:
        return "" if pd.isna(cell) else f"{cell:.3f}" if isinstance(cell, float) else str(cell)

    header = [table.index.name or "", *table.columns]
    lines = [header, ["---"] * len(header), *table.itertuples(name=None)]
    return "".join(f"| {' | '.join(map(text, line))} |\n" for line in lines)
