"""Stata, SPSS and SAS files, with their value labels."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from flwr_dplmdc.tables.errors import listed
from flwr_dplmdc.tables.table import Table

_READERS = {
    ".dta": pyreadstat.read_dta,
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
    ".por": pyreadstat.read_por,
    ".sas7bdat": pyreadstat.read_sas7bdat,
    ".xpt": pyreadstat.read_xport,
}


def read_statistical(path: Path) -> Iterator[Table]:
    read: Any = _READERS[path.suffix.lower()]
    frame, about = read(str(path))
    labels, notes = about.variable_value_labels, []
    # SAS keeps them in a catalogue, and the table names each column's format.
    for catalogue in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
        if read is pyreadstat.read_sas7bdat and not labels and catalogue.is_file():
            formats = pyreadstat.read_sas7bcat(str(catalogue))[1].value_labels
            labels = {n: formats[f] for n, f in about.variable_to_label.items() if f in formats}
    for name, meanings in labels.items():
        column = frame[name]
        if column.dropna().isin(list(meanings)).all():
            frame[name] = column.map(meanings)
        elif codes := _codes(column, meanings):
            frame[name] = column.mask(column.isin(codes))
            notes.append(name)
    note = f"labelled codes far from the measurements in {listed(notes)} are read as blank."
    if len(frame):
        yield Table(frame, str(path), np.arange(len(frame)) + 1, notes=(note,) * bool(notes))


def _codes(column: pd.Series, meanings: Mapping[Any, str]) -> list[Any]:
    """Return the labelled values that lie apart from a column's numbers, as 99 for "refused" does.

    The labelled ends of a scale adjoin them, and stay numbers.
    """
    if column.dtype.kind not in "iuf":
        return []
    is_labelled = column.isin(list(meanings))
    lowest, highest = column[~is_labelled].min(), column[~is_labelled].max()
    reach = max((highest - lowest) / 4, 2)
    return [
        value
        for value in column[is_labelled].unique()
        if not lowest - reach <= value <= highest + reach or value < 0 <= lowest
    ]
