"""The model file: a NumPy ``.npz`` archive of arrays and a JSON manifest, without pickle."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from flwr_gossip.npz import write_npz

from flwr_dplmdc.errors import InputError

FORMAT = "flwr-dplmdc model"
FORMAT_VERSION = 2
MAX_BYTES = 2**30
MAX_ARRAYS = 10_000


class _Refusal(InputError):
    """The file may be whole, but it is not one that this release opens."""


def write_model_file(
    path: str | Path, manifest: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    """Write the archive atomically, unless it would be too large to open again."""
    header = {"format": FORMAT, "version": FORMAT_VERSION, **manifest}
    members: dict[str, Any] = {"manifest": np.array(json.dumps(header)), **arrays}
    write_npz(path, members, lambda n_bytes: _require_within_limits(path, n_bytes, len(members)))


def read_model_file(path: str | Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the manifest and the arrays, or say why the file is not a model that we can open."""
    foreign = _Refusal(f"{path} is not a model file. `dplmdc fit` writes one as model.npz.")
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"Cannot open the model {path}: {error.strerror}.") from None
    with file, reporting_damage(path):
        if file.read(2) != b"PK":
            raise foreign
        _require_within_limits(path, file.seek(0, 2), 0)
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            _require_within_limits(path, sum(m.file_size for m in members), len(members))
            names = [m.filename.removesuffix(".npy") for m in members]
            if "manifest" not in names:
                raise foreign
            manifest = json.loads(_read_array(archive, "manifest").item())
            if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
                raise foreign
            if manifest["version"] > FORMAT_VERSION:
                raise _Refusal(
                    f"{path} has model format {manifest['version']}, and this release reads up "
                    f"to format {FORMAT_VERSION}. Upgrade flwr-dplmdc to open it."
                )
            return manifest, {n: _read_array(archive, n) for n in names if n != "manifest"}


@contextmanager
def reporting_damage(path: str | Path) -> Iterator[None]:
    """Report as damage whatever the archive, array and JSON readers raise on wrong bytes."""
    try:
        yield
    except _Refusal:
        raise
    except Exception as error:
        detail = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(
            f"The model {path} is damaged ({detail or type(error).__name__}). "
            "Copy it again, or train it again."
        ) from error


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        # zipfile compares the checksum only at the member's end.
        if member.read(1):
            raise ValueError(f"the array {name} is longer than its header says")
        return array


def _require_within_limits(path: str | Path, n_bytes: int, n_arrays: int) -> None:
    if n_bytes > MAX_BYTES or n_arrays > MAX_ARRAYS:
        raise _Refusal(
            f"The model {path} is too large: the limits are {MAX_BYTES / 2**20:,.0f} MiB "
            f"unpacked and {MAX_ARRAYS:,} arrays."
        )
