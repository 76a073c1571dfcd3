"""Describes a table at its site, by the rules for what may leave."""

import re
from dataclasses import replace

import numpy as np

from flwr_dplmdc.tables.errors import TableError, listed, quoted
from flwr_dplmdc.tables.limits import MAX_NAMES
from flwr_dplmdc.tables.parsing.cells import CellParser, factorise
from flwr_dplmdc.tables.parsing.spelling import NUMBER, Lookup
from flwr_dplmdc.tables.schema.kinds import find_kind
from flwr_dplmdc.tables.schema.options import TableOptions
from flwr_dplmdc.tables.schema.site_profile import ColumnProfile, SiteProfile
from flwr_dplmdc.tables.schema.vocabulary import read_vocabulary
from flwr_dplmdc.tables.table import Table

__all__ = ["SiteProfile", "profile_table", "telling_cell"]

_ANSWER = re.compile(r"(.+)_(?:recovered|confidence)(?:_[0-9]+)?", re.IGNORECASE)
_HEADER_CHECK_ROWS = 1000


def profile_table(table: Table, options: TableOptions, min_count: int = 3) -> SiteProfile:
    """Return what the server may know. A name is in it if declared or held by ``min_count`` rows.

    A fault in one column is recorded, not raised, so that the agreement can list them all.
    """
    labels = {
        column: name
        for name in options.labels or table.marked_labels
        if (column := table.find(name)) is not None
    }
    if not labels and table.untyped:
        _require_header(table)
    ignored = {column: name for name in options.ignored if (column := table.find(name))}
    answers = _earlier_answers(table, options)
    not_features = {*labels, *ignored, *answers, *table.marked_labels, *table.withheld}
    notes = [f"a model's answers are not used as features: {listed(answers)}."] if answers else []
    return SiteProfile(
        rows=len(table),
        features=tuple(
            _profile_feature(table, column, dtype, options, min_count)
            for column, dtype in table.frame.dtypes.items()
            if column not in not_features
        ),
        labels=tuple(
            replace(_profile_names(table, column, "label", options, min_count), name=name)
            for column, name in labels.items()
            if column not in ignored
        ),
        ignored=tuple(ignored.values()),
        notes=(*table.notes, *notes),
        min_count=min_count,
    )


def telling_cell(table: Table, column: str, options: TableOptions) -> str:
    """Quote the cell that shows best why a column is at fault. This must not leave the site."""
    finding = find_kind(table, column, options.declaration(column))
    return table.describe_cell(finding.fault[0] if finding.fault else finding.first_text, column)


def _earlier_answers(table: Table, options: TableOptions) -> list[str]:
    """Return the columns that ``recover`` added, which would give the labels away."""
    labels = Lookup(options.labels or table.marked_labels)
    found = filter(None, map(_ANSWER.fullmatch, table.names))
    return [match[0] for match in found if match[1] in labels and match[0] not in labels]


def _require_header(table: Table) -> None:
    """Refuse a file that starts with a row of data, which would be sent as column names."""
    head = table.frame.head(_HEADER_CHECK_ROWS)
    repeats = sum((head[name] == name).any() for name in table.names)
    numbers = [name for name in table.names if NUMBER.fullmatch(name)]
    whole = [int(name) for name in numbers if name.isdecimal() and len(name) < 6]
    counts_up = len(whole) == len(numbers) > 1 and (np.diff(whole) == 1).all()  # as years do
    if repeats or (numbers and not counts_up):
        raise TableError(
            f"{table.source} has no label column, and its header looks like a row of data: "
            f"{listed(table.names)}. The table must start with a row of column names.",
            "its table has no label column, and its header looks like a row of data",
        )


def _profile_feature(
    table: Table, column: str, dtype: np.dtype, options: TableOptions, min_count: int
) -> ColumnProfile:
    declaration = options.declaration(column)
    if table.unnamed_features and dtype.kind in "biuf" and declaration.kind is None:
        return ColumnProfile(column, "number")
    finding = find_kind(table, column, declaration)
    if finding.kind in ("category", "words"):
        names = _profile_names(table, column, finding.kind, options, min_count).classes
        return ColumnProfile(column, finding.kind, names)
    return ColumnProfile(column, finding.kind, problem=finding.fault[1] if finding.fault else "")


def _profile_names(
    table: Table, column: str, kind: str, options: TableOptions, min_count: int
) -> ColumnProfile:
    declaration = options.declaration(column)
    in_header = table.declared.get(column, ())
    separator = options.separator if kind == "label" else None
    parse = CellParser(
        declaration.names or in_header, declaration.aliases, separator, table.in_memory
    )
    cells = factorise(table.frame[column])
    # Candidate sets can outnumber their classes by far; plain cells cannot.
    if len(cells.values) > 10 * MAX_NAMES and not any(
        len(parse(cell)) > 1 for cell in cells.values[:MAX_NAMES]
    ):
        raise _too_many_names(table, column)
    vocabulary = read_vocabulary(cells, parse, table.untyped, min_count)
    if len(vocabulary.held) > MAX_NAMES:
        raise _too_many_names(table, column)
    listed_names = [name for cell in in_header for name in parse(cell)]
    listed_lookup = Lookup(listed_names)
    return ColumnProfile(
        column,
        kind,
        (*listed_names, *(name for name in vocabulary.announced if name not in listed_lookup)),
        exact=vocabulary.exact,
        ambiguous=vocabulary.ambiguous,
        blank=vocabulary.blank,
        blank_words=vocabulary.blank_words,
        unannounced=vocabulary.unannounced,
        inseparable=vocabulary.inseparable,
    )


def _too_many_names(table: Table, column: str) -> TableError:
    problem = f"column {quoted(column)} has more than {MAX_NAMES:,} classes, which is the limit"
    return TableError(f"{table.source}: {problem}.", problem)
