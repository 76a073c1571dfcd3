"""The server's checkpoint: the outcome of every step so far.

A method's server half is a deterministic function of those outcomes. So a resumed study runs it
again from the top, is answered from the journal until that runs out, and then goes on live. No
method has to save any state of its own.
"""

import json
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from flwr_gossip.atomic import atomic_file

from flwr_dplmdc.errors import StudyError
from flwr_dplmdc.federation.methods.interface import Arrays


@dataclass(frozen=True, eq=False)
class Entry:
    """One step's outcome, with the exchanges made and the sites lost by its end."""

    step: str
    arrays: Arrays
    n_rounds: int
    gone: list[str]


class Checkpoint:
    """The entries, with the study's own ``notes`` and the gossip strategy's latest state.

    Without a path, nothing is kept.
    """

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.notes: dict[str, Any] = {}
        self.strategy_state: Arrays = {}
        self._entries: list[Entry] = []
        self._position = 0
        if path and path.exists():
            self._load(path)

    @property
    def is_replaying(self) -> bool:
        return self._position < len(self._entries)

    def replay(self, step: str) -> Entry:
        entry = self._entries[self._position]
        if entry.step != step:
            raise self.unusable(f"it holds the step {entry.step!r} where {step!r} is due")
        self._position += 1
        return _copied(entry)

    def append(self, entry: Entry) -> None:
        """Add an entry and write the checkpoint, whole or not at all."""
        assert self.path is not None
        self._entries.append(_copied(entry))
        self._position += 1
        steps = [(e.step, e.n_rounds, e.gone) for e in self._entries]
        manifest = json.dumps({"notes": self.notes, "steps": steps}).encode()
        groups = {"strategy": self.strategy_state} | {
            str(i): e.arrays for i, e in enumerate(self._entries)
        }
        members: dict[str, Any] = {
            f"{group}/{name}": values
            for group, arrays in groups.items()
            for name, values in arrays.items()
        }
        with atomic_file(self.path) as file:
            np.savez(file, manifest=np.frombuffer(manifest, np.uint8), **members)

    def unusable(self, reason: str) -> StudyError:
        return StudyError(
            f"The study cannot resume from {self.path}: {reason}. "
            "Give this study another name, or delete that file to start again."
        )

    def _load(self, path: Path) -> None:
        groups: dict[str, Arrays] = defaultdict(dict)
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                manifest = json.loads(archive["manifest"].tobytes())
                for member in archive:
                    group, _, name = member.partition("/")
                    groups[group][name] = archive[member]
            self.notes, steps = manifest["notes"], manifest["steps"]
        except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise self.unusable(f"it cannot be read ({error})") from error
        self.strategy_state = groups["strategy"]
        self._entries = [
            Entry(step, groups[str(i)], n_rounds, gone)
            for i, (step, n_rounds, gone) in enumerate(steps)
        ]


def _copied(entry: Entry) -> Entry:
    """The method may change what it is handed, and the journal must not change with it."""
    arrays = {name: values.copy() for name, values in entry.arrays.items()}
    return Entry(entry.step, arrays, entry.n_rounds, entry.gone)
