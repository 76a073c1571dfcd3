"""Reading each file format, and encoding large arrays, beside what pandas needs for the same."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from flwr_dplmdc.tables.encoding import encode_features, encode_labels
from flwr_dplmdc.tables.reading import Table, read_chunks, read_table, table_from_arrays
from flwr_dplmdc.tables.schema.check import check_tables
from flwr_dplmdc.tables.schema.definition import Schema, TableOptions
from simulations.benchmark.timing import Figure, seconds

OPTIONS = TableOptions(labels=["rock", "age"])


def measure(data: Path | None, quick: bool) -> Iterator[Figure]:
    rows = 20_000 if quick else 300_000
    frame = survey(rows)
    schema = _agree(table_from_arrays(frame.drop(columns=["rock", "age"]), frame[["rock", "age"]]))
    with tempfile.TemporaryDirectory() as folder:
        csv, european, parquet = (Path(folder, name) for name in ("a.csv", "b.csv", "c.parquet"))
        frame.to_csv(csv, index=False)
        frame.to_csv(european, index=False, sep=";", decimal=",")
        frame.to_parquet(parquet)
        for name, path, read in (
            ("CSV", csv, pd.read_csv),
            ("CSV with decimal commas", european, partial(pd.read_csv, sep=";", decimal=",")),
            ("Parquet", parquet, pd.read_parquet),
        ):
            yield Figure(
                f"read and encode {name}, {rows:,} rows",
                seconds(partial(_stream, path, schema), 3),
                reference=seconds(partial(read, path), 3),
                reference_name="pandas, reading only",
            )
        yield Figure(
            f"check CSV, {rows:,} rows",
            seconds(lambda: _agree(read_table(csv))),
            reference=seconds(lambda: pd.read_csv(csv)),
            reference_name="pandas, reading only",
        )
        workbook = Path(folder, "d.xlsx")
        frame.head(rows // 50).to_excel(workbook, index=False)
        yield Figure(
            f"read and encode xlsx, {rows // 50:,} rows",
            seconds(lambda: _stream(workbook, schema)),
            reference=seconds(lambda: pd.read_excel(workbook)),
            reference_name="pandas, reading only",
        )
    numbers = frame.select_dtypes(float).to_numpy()
    yield Figure(
        f"agree and encode an array, {rows:,} rows",
        seconds(lambda: _encode(table_from_arrays(numbers, frame[["rock", "age"]]))),
    )
    for name in ("Adult.mat", "enron.arff") if data else ():
        yield Figure(f"read {name}", seconds(partial(read_table, Path(data or "", name))))


def survey(rows: int) -> pd.DataFrame:
    """Return an identifier, 20 measurements with blanks, a category and two label columns."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(scale=50, size=(rows, 20)).round(4)
    numbers[rng.random(numbers.shape) < 0.02] = np.nan
    frame = pd.DataFrame(numbers).add_prefix("reading_")
    frame.insert(0, "sample_id", np.char.add("S", np.arange(rows).astype(str)))
    return frame.assign(
        colour=rng.choice(["red", "grey", "black"], rows),
        rock=rng.choice(["granite", "basalt", "gneiss", "granite|gneiss", ""], rows),
        age=rng.choice(["old", "young", "old|young"], rows),
    )


def _agree(table: Table) -> Schema:
    check = check_tables({"site": table}, OPTIONS)
    check.raise_problems()
    return check.schema


def _encode(table: Table) -> None:
    schema = _agree(table)
    encode_features(table, schema)
    encode_labels(table, schema)


def _stream(path: Path, schema: Schema) -> None:
    for chunk in read_chunks(path, schema):
        encode_features(chunk, schema)
