"""Where a site keeps its working state between messages.

A store has a few fixed slots. Each holds one group of arrays and the version that it belongs to,
so state that is missing, damaged or from another study is all the same thing: not there.
"""

import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from flwr.app import ConfigRecord, RecordDict
from flwr_gossip.atomic import atomic_file
from flwr_gossip.records import from_record, to_record

from flwr_dplmdc.federation.methods.interface import Arrays
from flwr_dplmdc.federation.protocol import SUPPLIES

ROWS = "rows"
_VERSION = "#version"


class Store(Protocol):
    def load(self, slot: str, version: str) -> Arrays | None: ...

    def save(self, slot: str, version: str, arrays: Arrays) -> None: ...


class FolderStore:
    """A deployed site's store, which outlives its process."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def load(self, slot: str, version: str) -> Arrays | None:
        with (
            suppress(FileNotFoundError, zipfile.BadZipFile, KeyError),
            self._path(slot).open("rb") as file,
            np.lib.npyio.NpzFile(file) as archive,
        ):
            if archive[_VERSION].item() == version:
                return {name: archive[name] for name in archive if name != _VERSION}
        return None

    def save(self, slot: str, version: str, arrays: Arrays) -> None:
        self._folder.parent.mkdir(parents=True, exist_ok=True)
        self._folder.mkdir(mode=0o700, exist_ok=True)  # it holds a copy of the rows
        members: dict[str, Any] = {**arrays, _VERSION: np.array(version)}
        with atomic_file(self._path(slot)) as file:
            np.savez(file, **members)

    def clear(self) -> None:
        for slot in (ROWS, *SUPPLIES):
            self._path(slot).unlink(missing_ok=True)
            # A process that was killed while writing leaves its draft.
            for draft in self._folder.glob(f".{self._path(slot).name}.*"):
                draft.unlink()
        with suppress(OSError):
            self._folder.rmdir()

    def _path(self, slot: str) -> Path:
        return self._folder / f"{slot}.npz"


class ContextStore:
    """A simulated site's store, in Flower's ``context.state``."""

    def __init__(self, state: RecordDict) -> None:
        self._state = state

    def load(self, slot: str, version: str) -> Arrays | None:
        records: Any = self._state
        if records.get(_VERSION, {}).get(slot) != version:
            return None
        return from_record(records[slot])

    def save(self, slot: str, version: str, arrays: Arrays) -> None:
        # Flower's simulation copies the state with every message, so rows are encoded anew.
        if slot != ROWS:
            records: Any = self._state
            records.setdefault(_VERSION, ConfigRecord())[slot] = version
            records[slot] = to_record(arrays)
