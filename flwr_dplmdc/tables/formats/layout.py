"""Finds the table in a sheet of text: below any title, without empty rows, totals or footnotes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flwr_dplmdc.tables.parsing.numbers import NO_VALUE
from flwr_dplmdc.tables.parsing.spelling import NUMBER, loose_key, tidy
from flwr_dplmdc.tables.table import Table

HEAD_ROWS = 200  # the header must be among these

_LONGEST_PREAMBLE = 20
_MOST_FOOTNOTES = 10
_FOOTNOTE = re.compile(r"^[(*#]\S* \S|[^\W\d]: |^\S+ \S+ \S")  # (12 rows), Source: us, or prose
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totale|totaal):?")


def find_header(rows: Sequence[Sequence[str]]) -> int | None:
    """Return the position of the row of column names, or None if all rows are empty.

    It is the first row that is about as full as the others. The first column is not counted,
    because titles stand in it and an index column has no name. Full rows above the header are
    passed over if an empty row sets them apart, or if they name groups, with gaps or repeats.
    """
    filled = {i: [c.strip() for c in row] for i, row in enumerate(rows) if "".join(row).strip()}
    if not filled:
        return None
    width = {i: sum(map(bool, row[1:])) for i, row in filled.items()}
    # The widest row may hold a remark beside the table; the upper quartile will not.
    usual = sorted(width.values())[len(width) * 3 // 4]
    wide = [i for i in filled if width[i] > usual / 2] or list(filled)
    first, above = wide[0], wide[0] - 1
    is_header = len(wide) > 1 and _heads(filled[first], filled[wide[1]])
    if width.get(above, 0) >= max(usual / 2, 1) and not is_header:
        return above  # a header that lacks some names
    for this, following, below in zip(wide, wide[1:_LONGEST_PREAMBLE], wide[2:], strict=False):
        if this != first and is_header and _shape(filled[this]) == _shape(filled[wide[-1]]):
            break  # a row of data, so the header is above it
        if _heads(filled[following], filled[below]) and filled[following] != filled[first]:
            names = [cell for cell in filled[this] if cell]
            has_groups = width[this] < width[following] or len(set(names)) < len(names)
            if following - 1 not in filled or (has_groups and this == first):
                return following
    return first


def preamble_notes(rows: Sequence[Sequence[str]], header: int, first_row: int) -> tuple[str, ...]:
    """Tell of rows above the header that hold more than a title, since they might be data."""
    note = f"row {header + first_row} is taken as the header, and the rows above it are left out."
    return (note,) if any(len(_shape(row)) > 1 for row in rows[:header]) else ()


def _shape(row: Sequence[str]) -> dict[int, bool]:
    """Return the places of a row's filled cells, and whether each is a number."""
    return {i: bool(NUMBER.fullmatch(cell.strip())) for i, cell in enumerate(row) if cell.strip()}


def _heads(row: Sequence[str], below: Sequence[str]) -> bool:
    """Tell whether a row is plainly a header: distinct words, with a number under one of them."""
    names = [cell for cell in row if cell]
    return (
        len(set(names)) == len(names)
        and not any(NUMBER.fullmatch(name) or name.lower() in NO_VALUE for name in names)
        and any(name and NUMBER.fullmatch(cell) for name, cell in zip(row, below, strict=False))
    )


def column_names(header: Sequence[str]) -> list[str]:
    return [tidy(name) or f"Unnamed: {i}" for i, name in enumerate(header)]


def has_text(column: pa.ChunkedArray) -> np.ndarray:
    lengths = pc.binary_length(pc.utf8_trim_whitespace(column))
    return lengths.fill_null(0).to_numpy() > 0


def sheet_frame(cells: pa.Table, row_numbers: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the rows that hold anything, and their numbers."""
    empty = np.flatnonzero(~has_text(cells.column(0)))
    for column in cells.columns[1:]:
        if len(empty):
            empty = empty[~has_text(column if len(empty) == len(cells) else column.take(empty))]
    if len(empty):
        kept = np.delete(np.arange(len(cells)), empty)
        cells, row_numbers = cells.take(kept), row_numbers[kept]
    frame = cells.rename_columns(list(map(str, range(cells.num_columns))))
    frame = frame.to_pandas(types_mapper=pd.ArrowDtype, use_threads=False)
    return frame.set_axis(cells.column_names, axis=1), row_numbers


def data_rows(chunks: Iterable[Table]) -> Iterator[Table]:
    """Pass on the chunks that hold rows, less a first row of dashes, footnotes and totals."""
    last = None
    for chunk in filter(len, chunks):
        if last is None and not "".join(chunk.frame.iloc[0].dropna()).strip(" -="):
            chunk = chunk.take(slice(1, None))
        if last:
            yield last
        last = chunk
    if last and (n_footnotes := _count_footnotes(last)):
        note = f"the footnote from row {last.row_numbers[-n_footnotes]} on is left out."
        last = replace(last.take(slice(-n_footnotes)), notes=(*last.notes, note))
    if last and _ends_in_totals(last):
        note = f"row {last.row_numbers[-1]} holds totals, and is left out."
        last = replace(last.take(slice(-1)), notes=(*last.notes, note))
    if last:
        yield last


def _count_footnotes(table: Table) -> int:
    """Count the last rows that hold only a phrase, which a comma may have cut in two."""
    tail = table.frame.tail(_MOST_FOOTNOTES + 1).fillna("").to_numpy(object)
    width = 2 if len(table.names) > 4 else 1 if len(table.names) > 2 else 0
    for count, row in enumerate(tail[::-1]):
        if not _FOOTNOTE.search(row[0]) or "".join(row[width:]).strip():
            # Below a row whose first cell is a phrase too, these are rows with many blanks.
            return 0 if _FOOTNOTE.search(row[0]) else count
    return 0


def _ends_in_totals(table: Table) -> bool:
    row = table.frame.iloc[-1].dropna()
    texts = row[[bool(c.strip()) and not re.search("[0-9]", c) for c in row]]
    if len(texts) != 1 or not _TOTAL.fullmatch(loose_key(texts.iloc[0])):
        return False
    # A word that other rows hold too is one of the column's categories.
    return (table.frame[texts.index[0]] == texts.iloc[0]).sum() == 1
