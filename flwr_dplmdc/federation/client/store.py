"""Where a site keeps its working state between messages.

A store has a few slots. Each holds one group of arrays and the version that it belongs to, so state
that is missing, damaged or from another study is all the same thing: not there.
"""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import numpy as np
from flwr_gossip.npz import Arrays, read_npz, write_npz
from flwr_gossip.secure import state

_VERSION = "#version"


class Store(Protocol):
    @property
    def gossip(self) -> state.StateStore:
        """Holds the site's keys, weights and duals."""

    def load(self, slot: str, version: str) -> Arrays | None: ...

    def save(self, slot: str, version: str, arrays: Arrays) -> None: ...

    def clear(self) -> None: ...


class FolderStore:
    """A store that outlives the site's process."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @property
    def gossip(self) -> state.StateStore:
        return state.FileStore(self._path("gossip"))

    def load(self, slot: str, version: str) -> Arrays | None:
        with suppress(ValueError, KeyError):
            arrays = read_npz(self._path(slot))
            if arrays.pop(_VERSION).item() == version:
                return arrays
        return None

    def save(self, slot: str, version: str, arrays: Arrays) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds a copy of the rows
        write_npz(self._path(slot), {**arrays, _VERSION: np.array(version)})

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _path(self, slot: str) -> Path:
        return self._folder / f"{slot}.npz"


class MemoryStore:
    """The store of a site in this process."""

    def __init__(self) -> None:
        self.clear()

    def load(self, slot: str, version: str) -> Arrays | None:
        held, arrays = self._slots.get(slot, (None, None))
        return arrays if held == version else None

    def save(self, slot: str, version: str, arrays: Arrays) -> None:
        self._slots[slot] = version, arrays

    def clear(self) -> None:
        self.gossip = state.MemoryStore()
        self._slots: dict[str, tuple[str, Arrays]] = {}
