"""Hashes that tell one person's rows, or one table, from another's. They stay at the site."""

import numpy as np
import pandas as pd

from flwr_dplmdc.tables.parsing.cells import text_cells
from flwr_dplmdc.tables.parsing.numbers import NO_VALUE, among, plain_texts
from flwr_dplmdc.tables.table import Table

# An identifier with fewer values names something larger than a person, such as the site.
FEWEST_PERSONS = 5
# Two tables with fewer distinct rows can be equal by chance.
FEWEST_DISTINCT_ROWS = 5
CHUNK_ROWS = 4096
MOST_HASHED_ROWS, SAMPLED_ROWS = 20_000, 5000


def identifier_hashes(table: Table, column: str) -> np.ndarray:
    """Return a uint64 for each row, the same for one identifier in any table; 0 for a blank."""
    cells = table.frame[column]
    if cells.dtype.kind == "f":  # whole numbers beside a blank
        cells = cells.convert_dtypes()
    codes, texts = plain_texts(cells, ())
    hashes = pd.util.hash_array(texts.to_numpy(zero_copy_only=False), categorize=False)
    return np.where(among(texts, NO_VALUE), np.uint64(0), hashes)[codes]


def person_numbers(hashes: np.ndarray) -> np.ndarray:
    """Number the rows by their identifier. A row without one is a person by itself."""
    own = np.where(hashes > 0, hashes, np.arange(len(hashes), dtype=np.uint64))
    return np.unique(own, return_inverse=True)[1]


def recurs(persons: np.ndarray) -> bool:
    return FEWEST_PERSONS <= persons.max() + 1 < len(persons)


def table_hash(table: Table) -> str:
    """Return what two copies of a table share, whatever the order of their rows and columns."""
    frame = table.frame[sorted(set(table.names) - set(table.withheld))]
    if len(frame) > MOST_HASHED_ROWS:
        # A sample by content, so that a copy in another order gives the same one.
        is_sampled = (
            _row_hashes(frame.iloc[:, [0, frame.shape[1] // 2]]) % (len(frame) // SAMPLED_ROWS) == 0
        )
        frame = frame[is_sampled] if is_sampled.sum() >= SAMPLED_ROWS / 2 else frame
    rows = _row_hashes(frame)
    is_telling = len(pd.unique(rows)) >= FEWEST_DISTINCT_ROWS
    return f"{len(table)} {pd.util.hash_array(rows).sum()}" if is_telling else ""


def _row_hashes(frame: pd.DataFrame) -> np.ndarray:
    is_number = np.array([isinstance(t, np.dtype) and t.kind in "biuf" for t in frame.dtypes], bool)
    numbers, rows = frame.loc[:, is_number], np.zeros(len(frame), np.uint64)
    factors = pd.util.hash_array(np.arange(numbers.shape[1])) | np.uint64(1)
    for start in range(0, len(frame), CHUNK_ROWS):
        cells = numbers.iloc[start : start + CHUNK_ROWS].to_numpy(float)
        hashes = pd.util.hash_array(cells.ravel()).reshape(cells.shape)
        rows[start : start + CHUNK_ROWS] = hashes @ factors
    for _, column in frame.loc[:, ~is_number].items():
        codes, texts = text_cells(column)
        own = pd.util.hash_array(texts.to_numpy(zero_copy_only=False), categorize=False)
        rows = rows * np.uint64(1_000_003) + own[codes]
    return rows
