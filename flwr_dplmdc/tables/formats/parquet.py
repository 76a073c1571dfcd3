"""Parquet files. A label cell may be a list of candidates."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from flwr_dplmdc.tables.formats.layout import column_names
from flwr_dplmdc.tables.schema.options import DEFAULT_SEPARATOR
from flwr_dplmdc.tables.table import Table

CHUNK_CELLS = 2**21


def read_parquet(path: Path, whole: bool) -> Iterator[Table]:
    """Yield the file's rows as one table, or in chunks."""
    with pq.ParquetFile(path, pre_buffer=False) as file:
        columns = [n for n in file.schema_arrow.names if not n.startswith("__index_level_")]
        chunk_rows = CHUNK_CELLS // max(len(columns), 1) + 1
        parts = [file.read(columns)] if whole else file.iter_batches(chunk_rows, columns=columns)
        first_row = 1
        for part in filter(len, parts):
            cells = pa.table([_plain(column) for column in part.columns], column_names(columns))
            frame = cells.to_pandas(types_mapper=pd.ArrowDtype)
            yield Table(frame, str(path), np.arange(len(frame)) + first_row)
            first_row += len(frame)


def _plain(column: pa.Array) -> pa.Array:
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        return pc.binary_join(column.cast(pa.list_(pa.string())), DEFAULT_SEPARATOR)
    if pa.types.is_dictionary(column.type):
        return column.cast(column.type.value_type)
    if pa.types.is_binary(column.type) or pa.types.is_null(column.type):
        return column.cast(pa.string())
    return column
