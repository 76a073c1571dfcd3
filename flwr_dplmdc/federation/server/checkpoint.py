"""The server's checkpoint: a folder with the outcome of every exchange so far.

The server is a deterministic function of those outcomes. So a resumed study runs again from the
top, is answered from the checkpoint until that runs out, and then goes on live. No phase or method
has to save any state of its own. The folder holds totals, and sums that are still masked.
"""

from pathlib import Path
from typing import Any

from flwr_gossip.npz import Arrays, from_json_array, read_npz, to_json_array, write_npz

from flwr_dplmdc.errors import StudyError

STATE_FILE = "state.npz"


class Checkpoint:
    """One file for each step, written once, and one for the latest state.

    Nothing is written until ``is_kept`` is set, or at all without a folder.
    """

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.is_kept = False
        self.notes: dict[str, Any] = {}
        self.state: Arrays = {}
        self._n_written = self._n_replayed = 0
        self._unwritten: list[Arrays] = []
        if folder and (folder / STATE_FILE).exists():
            about, self.state = self._read(STATE_FILE)
            self.notes, self._n_written, self.is_kept = about["notes"], about["n_steps"], True

    @property
    def is_replaying(self) -> bool:
        return self._n_replayed < self._n_written

    def replay(self, step: str) -> tuple[dict[str, Any], Arrays]:
        about, arrays = self._read(_step_file(self._n_replayed))
        if (found := about.pop("step")) != step:
            raise self.unusable(f"it holds the step {found!r} where {step!r} is due")
        self._n_replayed += 1
        return about, arrays

    def append(self, step: str, about: dict[str, Any], arrays: Arrays, state: Arrays) -> None:
        """Add a step. It counts only once the state is written too."""
        assert self.folder is not None
        self._unwritten.append({**arrays, "#about": to_json_array(about | {"step": step})})
        if self.is_kept:
            while self._unwritten:
                write_npz(self.folder / _step_file(self._n_written), self._unwritten.pop(0))
                self._n_written = self._n_replayed = self._n_written + 1
            about = {"notes": self.notes, "n_steps": self._n_written}
            write_npz(self.folder / STATE_FILE, {**state, "#about": to_json_array(about)})

    def unusable(self, reason: str) -> StudyError:
        return StudyError(
            f"The study cannot resume from {self.folder}: {reason}. "
            "Give this study another name, or delete that folder to start again."
        )

    def _read(self, name: str) -> tuple[dict[str, Any], Arrays]:
        assert self.folder is not None
        try:
            arrays = read_npz(self.folder / name)
            return from_json_array(arrays.pop("#about")), arrays
        except (ValueError, KeyError) as error:
            raise self.unusable(f"{name} cannot be read ({error})") from error


def _step_file(index: int) -> str:
    return f"step-{index + 1:04d}.npz"
