"""A model's predictions, scored against a table's own labels."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from flwr_dplmdc.model.metrics import Scores, score_cells, share
from flwr_dplmdc.model.model import Model
from flwr_dplmdc.model.streaming import map_chunks
from flwr_dplmdc.tables.encoding import encode_labels
from flwr_dplmdc.tables.table import Table


@dataclass(frozen=True)
class ColumnScores:
    """One label column. An exact cell whose class the model does not know counts as wrong."""

    exact_cells: int
    accuracy: float | None
    floor: float | None  # the accuracy of naming the model's class that is commonest in the table
    ambiguous_cells: int
    among_candidates: float | None
    blank_cells: int
    unknown_class_cells: int


@dataclass(frozen=True)
class Evaluation:
    """The scores over all exact cells, and each label column's."""

    rows: int
    overall: Scores
    columns: dict[str, ColumnScores]


def evaluate_model(model: Model, tables: Iterable[Table]) -> Evaluation:
    """Score the rows of ``tables``, against their true classes where a file holds those too."""
    columns = model.predictor.columns

    def compare(table: Table) -> tuple[np.ndarray, ...]:
        labels = encode_labels(table.with_truth(), model.schema)
        hits = model.at_classes(labels.named, model.predictor.predict(model.encode(table)))
        exact_classes = labels.named & (labels.n_typed == 1)[:, columns.owner]
        return hits, labels.n_typed, labels.unannounced, exact_classes.sum(axis=0)

    parts = map_chunks(compare, tables, model)
    hits, sizes, unknown, exact_per_class = map(np.vstack, zip(*parts, strict=True))
    exact, ambiguous = sizes == 1, sizes > 1
    scores = {}
    for q, counts in enumerate(columns.split(exact_per_class.sum(axis=0))):
        n_exact = int(exact[:, q].sum())
        scores[model.label_names[q]] = ColumnScores(
            exact_cells=n_exact,
            accuracy=share(hits[exact[:, q], q]),
            floor=float(counts.max()) / n_exact if n_exact else None,
            ambiguous_cells=int(ambiguous[:, q].sum()),
            among_candidates=share(hits[ambiguous[:, q], q]),
            blank_cells=int((sizes[:, q] == 0).sum()),
            unknown_class_cells=int(unknown[:, q].sum()),
        )
    return Evaluation(len(hits), score_cells(hits, exact), scores)
