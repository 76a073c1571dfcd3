"""The estimator's ``X`` and ``Y`` as a table. Errors use the words that scikit-learn's do."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from flwr_dplmdc.tables.encoding import TOO_LARGE, within_range
from flwr_dplmdc.tables.errors import TableError, listed, quoted
from flwr_dplmdc.tables.parsing.cells import COLLECTIONS, factorise
from flwr_dplmdc.tables.table import Table

GROUPS = "(groups)"


def table_from_arrays(X: Any, Y: Any = None) -> Table:
    """Join features and labels, row by row in the order given; any index is ignored."""
    features, unnamed_features = _named(_feature_frame(X), "x")
    frame, labels, unnamed_labels = features, pd.DataFrame(), False
    if Y is not None:
        labels, unnamed_labels = _named(_label_frame(Y), "y")
        if len(labels) != len(features):
            raise TableError(
                "Found input variables with inconsistent numbers of samples: "
                f"X has {len(features)} rows and Y has {len(labels)}."
            )
        if unnamed_labels:
            while labels.columns.isin(features.columns).any():
                labels = labels.add_prefix("_")
        elif shared := [name for name in labels.columns if name in features.columns]:
            raise TableError(f"X holds the label column {listed(shared)}; drop it from X.")
        frame = pd.concat([features, labels], axis=1)
    return Table(
        frame,
        "the input",
        np.arange(len(frame)),
        marked_labels=tuple(labels.columns),
        in_memory=True,
        unnamed_features=unnamed_features,
        unnamed_labels=unnamed_labels,
    )


def with_groups(table: Table, groups: Any) -> tuple[Table, str]:
    """Take a column's name, or a value for each row. Return the table with the column's name."""
    if groups is None or isinstance(groups, str):
        return table, groups or ""
    if np.shape(groups) != (len(table),):
        raise TableError(
            f"groups must hold one value for each of the {len(table):,} rows, "
            f"but has the shape {np.shape(groups)}."
        )
    frame = table.frame.assign(**{GROUPS: pd.Series(groups).reset_index(drop=True)})
    return replace(table, frame=frame, withheld=(*table.withheld, GROUPS)), GROUPS


def is_single_output(Y: Any) -> bool:
    """Tell whether ``Y`` is one-dimensional; its cells may themselves be lists or sets."""
    return _as_array(Y, "Y").ndim == 1


def _feature_frame(X: Any) -> pd.DataFrame:
    X = _as_array(X, "X")
    if X.ndim != 2:
        raise TableError(
            f"Expected a 2D array for X, got a {X.ndim}D array instead. Reshape your data with "
            "X.reshape(-1, 1) if it has a single feature, or X.reshape(1, -1) if a single sample."
        )
    for size, what in zip(X.shape, ("sample(s)", "feature(s)"), strict=True):
        if size == 0:
            raise TableError(
                f"Found array with 0 {what} (shape={X.shape}) while a minimum of 1 is required."
            )
    if isinstance(X, np.ndarray) and X.dtype.kind == "f" and not within_range(X):
        row, column = np.argwhere(np.abs(X) == np.nanmax(np.abs(X)))[0]
        raise TableError(
            f"Input X contains infinity or a value too large: row {row}, column {column} "
            f"{TOO_LARGE}."
        )
    return _as_frame(X)


def _label_frame(Y: Any) -> pd.DataFrame:
    Y = _as_array(Y, "Y")
    if Y.ndim not in (1, 2) or 0 in Y.shape[1:]:
        raise TableError(f"Y must have one or more label columns, but has the shape {Y.shape}.")
    frame = _as_frame(Y)
    for name, column in frame.items():
        if column.dtype.kind == "f":
            classes = np.array(factorise(column).values[:-1], float)
            if np.isinf(classes).any():
                raise TableError(f"Input y contains infinity, in column {quoted(name)}.")
            if (classes != classes.round())[~np.isnan(classes)].any():
                raise TableError(
                    f"Unknown label type: column {quoted(name)} of Y is continuous. "
                    "If its values are classes, pass them as text."
                )
    return frame


def _as_array(data: Any, name: str) -> Any:
    """Return a frame, series or ndarray."""
    if hasattr(data, "toarray"):
        raise TableError(f"Sparse input is not supported: pass {name}.toarray().")
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    if isinstance(data, pd.api.extensions.ExtensionArray | pd.Index):
        return pd.Series(data)
    if hasattr(data, "to_pandas"):  # Polars and Arrow, whose column names must be kept
        return data.to_pandas()
    if isinstance(data, np.ma.MaskedArray):
        return pd.Series(data) if data.ndim == 1 else pd.DataFrame(data)
    if not isinstance(data, list | tuple):
        return np.asarray(data)
    # As objects, since NumPy would turn every cell into text if one were.
    array = np.array(data, dtype=object)
    if array.ndim == 3 and name == "Y":  # every cell lists the same number of candidates
        return pd.DataFrame([list(row) for row in data])
    if array.ndim == 1 and name == "X" and any(isinstance(row, COLLECTIONS) for row in data):
        raise TableError("The rows of X differ in length.")
    return array


def _as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, np.ndarray) and data.dtype.kind == "S":
        data = np.char.decode(data, "utf-8")
    frame = pd.DataFrame(data, copy=False).reset_index(drop=True)
    if any(dtype == np.dtype(object) for dtype in frame.dtypes):
        frame = _with_inferred_types(frame)
    if any(dtype.kind == "c" for dtype in frame.dtypes):
        raise TableError("Complex data not supported.")
    return frame


def _with_inferred_types(frame: pd.DataFrame) -> pd.DataFrame:
    """Give object columns their cells' type; whole numbers stay whole beside a blank."""
    frame = frame.copy(deep=False)
    for position in np.flatnonzero(frame.dtypes == np.dtype(object)):
        column = frame.iloc[:, position]
        if pd.api.types.infer_dtype(column) != "integer" or not column.hasnans:
            frame.isetitem(position, column.infer_objects())
    return frame


def _named(frame: pd.DataFrame, prefix: str) -> tuple[pd.DataFrame, bool]:
    """Name the columns x0, x1, ... if none has a name, as scikit-learn does, and say if so."""
    unnamed = not any(isinstance(name, str) for name in frame.columns)
    names = [f"{prefix}{i}" if unnamed else str(name) for i, name in enumerate(frame.columns)]
    return frame.set_axis(names, axis=1), unnamed
