"""What passes between ``simulation`` and its app, which runs in the engine's processes.

A run config could not hold tables or graphs, so they go through a scratch folder. They are pickled
by this release for this release, in a folder that only the user can open, and then removed.
"""

import pickle
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FOLDER_KEY = "simulation-data"
SETTINGS, OUTCOME = "settings", "outcome"
_PROGRESS = re.compile(r"progress: (.+) (\d+)/(\d+)$")


@dataclass(frozen=True)
class Handover:
    """Holds the settings, each node's site under its number, and at the end the outcome."""

    folder: Path

    def put(self, name: str | int, value: object) -> None:
        with (self.folder / f"{name}.pickle").open("wb") as file:
            pickle.dump(value, file)

    def get(self, name: str | int) -> Any:
        with (self.folder / f"{name}.pickle").open("rb") as file:
            return pickle.load(file)


def print_progress(phase: str, done: int, most: int) -> None:
    print(f"progress: {phase} {done}/{most}", flush=True)


def read_progress(line: str) -> tuple[str, int, int] | None:
    found = _PROGRESS.search(line)
    return (found[1], int(found[2]), int(found[3])) if found else None
