"""A label column that is declared as one box to tick for each class, as REDCap exports it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from flwr_dplmdc.tables.errors import TableError, listed, quoted
from flwr_dplmdc.tables.parsing.numbers import parse_numbers
from flwr_dplmdc.tables.schema.options import Checkboxes
from flwr_dplmdc.tables.table import Table

_MARKS = (("checked", "1"), ("unchecked", "0"), ("x", "1"))


def with_ticked_label(table: Table, label: str, boxes: Checkboxes) -> Table:
    """Add the column ``label``, whose candidates are the ticked classes, unless it is there."""
    found = [table.find(column) for _, column in boxes]
    if not any(found):
        return table
    columns = [column for column in found if column]
    withheld = (*table.withheld, *columns)
    if table.find(label):
        return replace(table, withheld=withheld)
    if absent := [name for (_, name), column in zip(boxes, found, strict=True) if not column]:
        problem = f"lacks {listed(absent)}, among the checkboxes of {quoted(label)}"
        raise TableError(f"{table.source} {problem}.", f"its table {problem}")
    ticks = np.column_stack([_ticks(table, column) for column in columns])
    patterns, codes = np.unique(ticks, axis=0, return_inverse=True)
    cells = pd.Series([frozenset(boxes[k][0] for k in np.flatnonzero(own)) for own in patterns])
    frame = table.frame.copy(deep=False)
    frame[label] = cells.to_numpy()[codes.ravel()]
    marked = [label if name in columns else name for name in table.marked_labels]
    return replace(
        table, frame=frame, withheld=withheld, marked_labels=tuple(dict.fromkeys(marked))
    )


def _ticks(table: Table, column: str) -> np.ndarray:
    cells = table.frame[column]
    parsed = parse_numbers(cells, table.decimal, _MARKS)
    if (is_other := parsed.unread | ~np.isin(np.nan_to_num(parsed.values), (0, 1))).any():
        raise table.cell_error(int(is_other.argmax()), column, "is not a checkbox's 0 or 1")
    return parsed.values == 1
