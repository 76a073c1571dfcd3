"""The public benchmark sets, read from a folder that the user names. docs/papers.md lists them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from flwr_dplmdc.learning.columns import Columns
from flwr_dplmdc.learning.pllcsa.label_terms import label_correlation
from flwr_dplmdc.tables.encoding import encode_features, encode_labels
from flwr_dplmdc.tables.reading import read_table
from flwr_dplmdc.tables.schema.check import check_tables
from flwr_dplmdc.tables.schema.definition import TableOptions


@dataclass(frozen=True)
class Source:
    """Where a set is. ``labels`` and ``ignored`` are column positions, if the file marks none."""

    files: tuple[str, ...]
    labels: slice | None = None
    ignored: slice | None = None
    multi_label: bool = False


SOURCES = {
    **{name: Source((f"{name}.mat",)) for name in ("Edm", "Jura", "Song", "Enb", "Adult")},
    "Flare": Source(("sf1.arff",), labels=slice(10, 13)),
    "WQplants": Source(("wq.arff",), labels=slice(16, 23), ignored=slice(23, 30)),
    "WQanimals": Source(("wq.arff",), labels=slice(23, 30), ignored=slice(16, 23)),
    "Lost": Source(("lost.mat",)),
    "MSRCv2": Source(("msrc-v2.mat",)),
    "Scene": Source(("scene-train.arff", "scene-test.arff"), slice(-6, None), multi_label=True),
    "Enron": Source(("enron.arff",), slice(-53, None), multi_label=True),
}


@dataclass(frozen=True, eq=False)
class Dataset:
    features: np.ndarray  # (rows, features), categories one-hot
    truth: np.ndarray  # (rows, label columns) class indices
    columns: Columns
    candidates: np.ndarray | None = None  # (rows, all classes), where the set has real ones
    correlation: np.ndarray | None = None  # (classes, classes), where it was a multi-label set

    def sample(self, n_rows: int) -> "Dataset":
        """Keep at most ``n_rows`` rows, always the same ones."""
        rows = np.random.default_rng(0).permutation(len(self.truth))[:n_rows]
        candidates = None if self.candidates is None else self.candidates[rows]
        return replace(
            self, features=self.features[rows], truth=self.truth[rows], candidates=candidates
        )


def load(name: str, folder: Path) -> Dataset:
    """Read the set ``name``, a key of `SOURCES`."""
    source = SOURCES[name]
    parts = [read_table(folder / file) for file in source.files]
    table = replace(
        parts[0],
        frame=pd.concat([part.frame for part in parts], ignore_index=True),
        row_numbers=np.concatenate([part.row_numbers for part in parts]),
    )
    options = TableOptions(
        labels=table.names[source.labels] if source.labels else (),
        ignore=table.names[source.ignored] if source.ignored else (),
    )
    check = check_tables({name: table}, options, min_rows=1, min_count=1)
    check.raise_problems()
    features = encode_features(table, check.schema)
    if source.multi_label:
        return _single_label_rows(features, table.frame[list(options.labels)].to_numpy(float) > 0)
    columns = Columns(check.schema.class_counts)
    truth = columns.argmax(encode_labels(table.with_truth(), check.schema).candidates)
    candidates = encode_labels(table, check.schema).candidates if table.truth else None
    return Dataset(features, truth, columns, candidates)


def _single_label_rows(features: np.ndarray, tags: np.ndarray) -> Dataset:
    """Make a multi-class set of a multi-label one, as the PL-LCSA paper does."""
    single = tags.sum(axis=1) == 1
    tags = tags[:, tags[single].any(axis=0)]
    truth = tags[single].argmax(axis=1, keepdims=True)
    return Dataset(features[single], truth, Columns(tags.shape[1:]), None, label_correlation(tags))
