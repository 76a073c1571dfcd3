"""Small tables, and the whole path from them to matrices."""

import numpy as np

from flwr_dplmdc.tables.encoding import encode_features, encode_labels
from flwr_dplmdc.tables.reading import read_table
from flwr_dplmdc.tables.schema.check import check_tables
from flwr_dplmdc.tables.schema.definition import Schema, TableOptions


def write(folder, text, name="site.csv"):
    path = folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def table_of(folder, name="site", delimiter=",", **columns):
    """Write the columns as a CSV file, and read it."""
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    text = "".join(delimiter.join(f'"{cell}"' for cell in row) + "\n" for row in rows)
    return read_table(write(folder, text, f"{name}.csv"))


def check(*tables, labels=("y",), min_count=1, **options):
    sites = dict(zip("abcdefghijklmnopqrst", tables, strict=False))
    return check_tables(sites, TableOptions(labels, **options), min_rows=1, min_count=min_count)


def agree(*tables, **settings):
    """Return the schema as the sites receive it."""
    checked = check(*tables, **settings)
    checked.raise_problems()
    return Schema.from_json(checked.schema.to_json())


def candidate_sets(table, schema):
    """Return the first label column's candidates, row by row; None where the cell is blank."""
    classes, labels = schema.labels[0].classes, encode_labels(table, schema)
    return [
        None if blank else {classes[k] for k in np.flatnonzero(row[: len(classes)])}
        for row, blank in zip(labels.candidates, labels.blank[:, 0], strict=True)
    ]


def features(table, **settings):
    return encode_features(table, agree(table, **settings))
