"""Where a site's table comes from. Reading one needs pandas, so it happens only on demand."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from flwr_dplmdc.tables.errors import TableError

if TYPE_CHECKING:
    from flwr_dplmdc.tables.table import Table


class Source(Protocol):
    def read(self) -> Table: ...

    def fingerprint(self) -> str:
        """Return text that changes whenever the table does."""


@dataclass(frozen=True)
class FileSource:
    path: Path

    def read(self) -> Table:
        from flwr_dplmdc.tables.reading import read_table

        return read_table(self.path)

    def fingerprint(self) -> str:
        if not self.path.is_file():
            raise TableError(f"{self.path}: no such file.", "its file does not exist")
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class TableSource:
    """A table in memory, which cannot change during the study."""

    table: Table

    def read(self) -> Table:
        return self.table

    def fingerprint(self) -> str:
        return ""


@dataclass(frozen=True)
class DemoSource:
    """One site's share of the demo's penguins."""

    seed: int
    n_sites: int
    index: int

    @property
    def name(self) -> str:
        return f"site-{self.index + 1}"

    def read(self) -> Table:
        from flwr_dplmdc.demo import make_demo
        from flwr_dplmdc.tables.reading import table_from_arrays

        frames = list(make_demo(self.seed, self.n_sites).sites.values())
        return table_from_arrays(frames[self.index])

    def fingerprint(self) -> str:
        return ""


def site_files(folder: Path) -> list[Path]:
    """List a folder's files by name, but not hidden ones, schema files or Mulan's label lists."""
    return sorted(
        path
        for path in folder.iterdir()
        if path.is_file()
        and not path.name.startswith((".", "~$"))
        and path.suffix.lower() not in (".toml", ".xml")
    )
