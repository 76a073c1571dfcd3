"""A user's table, with its cells as typed and the place that each row came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from flwr_dplmdc.tables.errors import TableError, listed, quoted
from flwr_dplmdc.tables.limits import MAX_COLUMNS
from flwr_dplmdc.tables.parsing.spelling import Lookup, Value, distinct_keys


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of one file, of part of one, or of the estimator's ``X`` and ``Y``."""

    frame: pd.DataFrame
    source: str
    row_numbers: np.ndarray  # as a spreadsheet shows them; from 0 for arrays
    marked_labels: tuple[str, ...] = ()
    # The classes or categories that the file's own header lists, as ARFF's does.
    declared: Mapping[str, tuple[Value, ...]] = field(default_factory=dict)
    # Label column -> the column with its true classes, in partial-label benchmark sets.
    truth: Mapping[str, str] = field(default_factory=dict)
    withheld: tuple[str, ...] = ()  # never features: the true classes, the site column
    notes: tuple[str, ...] = ()  # what the reader skipped; they quote no cell
    decimal: str | None = "."  # the decimal mark in "1.234" and "1,234"; None if unknown
    # Column -> whether the whole file's dates put the "day" or the "month" first.
    date_orders: Mapping[str, frozenset[str]] = field(default_factory=dict)
    untyped: bool = False  # the format has no missing value, so people write NA for one
    in_memory: bool = False  # classes keep their Python values; from a file they are text
    unnamed_features: bool = False
    unnamed_labels: bool = False

    def __post_init__(self) -> None:
        if len(self.names) > MAX_COLUMNS:
            problem = f"has {len(self.names):,} columns; the limit is {MAX_COLUMNS:,}"
            raise TableError(f"{self.source} {problem}.", f"its table {problem}")
        if self.frame.columns.has_duplicates or not self.in_memory:
            twice = pd.Index(distinct_keys(self.names)).duplicated()
            if twice.any():
                raise TableError(
                    f"{self.source} has more than one column named "
                    f"{listed(list(self.frame.columns[twice].unique()))}.",
                    "its table has two columns of one name",
                )

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def names(self) -> list[str]:
        return self.frame.columns.tolist()

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.names)

    def find(self, name: str) -> str | None:
        """Return this table's spelling of a column's name, or None if it has no such column."""
        position = self._lookup.find(name)
        return None if position is None else self.names[position]

    def column(self, name: str) -> pd.Series | None:
        found = self.find(name)
        return None if found is None else self.frame[found]

    def require(self, name: str, role: str) -> pd.Series:
        """Return the column that the user has named for a ``role``, such as "id"."""
        if (column := self.column(name)) is None:
            raise TableError(
                f"{self.source} has no {role} column {quoted(name)}. "
                f"Its columns are {listed(self.names)}."
            )
        return column

    def take(self, rows: Sequence[int] | np.ndarray | slice) -> Self:
        """Return the rows at these positions, or under this mask."""
        frame = self.frame.iloc[rows].reset_index(drop=True)
        return replace(self, frame=frame, row_numbers=self.row_numbers[rows])

    def with_truth(self) -> Self:
        """Put the true classes in place of the candidates, where the file holds both."""
        true_labels = {label: self.frame[column] for label, column in self.truth.items()}
        return replace(self, frame=self.frame.assign(**true_labels))

    def describe_cell(self, row: int, column: str) -> str:
        """Name a cell's place and quote it. This is for the local user only."""
        cell: Any = self.frame[column].iloc[row]
        place = f"{self.source}, row {self.row_numbers[row]}, column {quoted(column)}"
        return f"{place}: {quoted('' if cell is pd.NA else cell)}"

    def cell_error(self, row: int, column: str, problem: str) -> TableError:
        """Return the error for a cell; ``problem`` continues 'The cell ...'."""
        return TableError(
            f"{self.describe_cell(row, column)} {problem}.",
            f"a cell of column {quoted(column)} {problem}",
        )
