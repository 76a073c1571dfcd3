"""A model's answers as CSV: predictions, and the user's table with its labels recovered."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
from flwr_gossip.atomic import atomic_file

from flwr_dplmdc.errors import InputError
from flwr_dplmdc.model.csv_output import number_cells, text_cells, write_csv
from flwr_dplmdc.model.model import Model, Recovery
from flwr_dplmdc.model.streaming import map_chunks
from flwr_dplmdc.model.unlike import UnlikeRows
from flwr_dplmdc.tables.encoding import label_columns
from flwr_dplmdc.tables.errors import listed, quoted
from flwr_dplmdc.tables.table import Table

Column = tuple[str, pa.Array]


def stream_predictions(
    model: Model,
    tables: Iterable[Table],
    file: BinaryIO,
    watch: UnlikeRows,
    id_column: str | None = None,
    probabilities: bool = False,
) -> None:
    """Write a row for each input row: its id, its classes, then every class's probability."""
    fields = [text_cells(classes) for classes in model.column_classes]
    chances = [f"P({label.name}={name})" for label in model.schema.labels for name in label.classes]

    def columns(table: Table) -> list[Column]:
        ids = [] if id_column is None else [_id_cells(model, table, id_column)]
        features = watch.encode(table)
        chosen = model.predictor.predict(features)
        answers = [(name, fields[q].take(chosen[:, q])) for q, name in enumerate(model.label_names)]
        if probabilities:
            shares = model.predictor.probabilities(features)
            answers += ((name, number_cells(shares[:, k], 6)) for k, name in enumerate(chances))
        return [*ids, *answers]

    write_csv(file, map_chunks(columns, tables, model))


def stream_recovered(
    model: Model, tables: Iterable[Table], file: BinaryIO, watch: UnlikeRows
) -> Counter[str]:
    """Write the table back, with each label's class and confidence beside it.

    A table with decimal commas comes back with them, and with semicolons between its columns.
    Returns how many label cells were "exact", "ambiguous", "blank" and "unknown" to the model.
    """
    rest = iter(tables)
    first = next(rest)
    decimal, delimiter = (",", ";") if first.decimal == "," else (".", ",")
    tallies: list[Counter[str]] = []

    def columns(table: Table) -> list[Column]:
        recovery = model.recovery_of(table, watch.encode(table))
        sizes = recovery.given.n_typed[~recovery.given.unannounced]
        kinds = {"exact": sizes == 1, "ambiguous": sizes > 1, "blank": sizes == 0}
        kinds["unknown"] = recovery.given.unannounced
        tallies.append(Counter({kind: int(cells.sum()) for kind, cells in kinds.items()}))
        return _beside_the_originals(model, table, recovery, decimal)

    write_csv(file, map_chunks(columns, chain([first], rest), model), delimiter)
    return sum(tallies, Counter())


def write_recovered(model: Model, table: Table, path: str | Path) -> Counter[str]:
    """Like ``stream_recovered``, to a file that is replaced atomically."""
    with atomic_file(path) as file:
        return stream_recovered(model, [table], file, model.watching(allow_unlike=True))


def _id_cells(model: Model, table: Table, id_column: str) -> Column:
    name = table.find(id_column)
    if name is None:
        raise InputError(
            f"{table.source} has no id column {quoted(id_column)}. "
            f"Its columns are {listed(table.names)}."
        )
    if name in label_columns(table, model.schema):
        raise InputError(f"{quoted(name)} is a label column. `dplmdc recover` keeps those.")
    return name, text_cells(table.frame[name])


def _beside_the_originals(
    model: Model, table: Table, recovery: Recovery, decimal: str
) -> list[Column]:
    groups = {name: [(name, text_cells(table.frame[name]))] for name in table.names}
    for q, original in enumerate(label_columns(table, model.schema)):
        label = model.label_names[q]
        answers = {
            "recovered": text_cells(recovery.classes[q]),
            "confidence": number_cells(recovery.confidence[:, q], 4, decimal),
        }
        groups.setdefault(original or label, []).extend(
            (_unused_name(f"{label}_{suffix}", table), cells) for suffix, cells in answers.items()
        )
    return list(chain.from_iterable(groups.values()))


def _unused_name(name: str, table: Table) -> str:
    unused, copy = name, 1
    while table.find(unused) is not None:
        copy += 1
        unused = f"{name}_{copy}"
    return unused
