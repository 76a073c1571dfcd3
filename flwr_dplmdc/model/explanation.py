"""Which of the user's columns a model's answers rest on: over a table, and for each row."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from flwr_dplmdc.learning.attribution import effects, importances, swap_sums, typical_rows
from flwr_dplmdc.model.model import Model
from flwr_dplmdc.model.unlike import UnlikeRows
from flwr_dplmdc.tables.encoding import feature_columns
from flwr_dplmdc.tables.table import Table

SWAPS_A_FEATURE, MOST_SWAPS, SAMPLED_ROWS = 1000, 50_000, 2000
# A reason raises the log odds by this much, and by this share of what the row's first reason does.
MOST_REASONS, LEAST_EFFECT, LEAST_SHARE = 3, 0.1, 0.25


def explain_rows(model: Model, tables: Iterable[Table], watch: UnlikeRows) -> pd.DataFrame:
    """Return each feature's share in each label column's answers, on a sample of the rows."""
    rng = np.random.default_rng(0)
    features, draws = np.zeros((0, model.schema.n_encoded)), np.zeros(0)
    for table in tables:
        own = rng.random(len(table))
        rows = np.argsort(own)[:SAMPLED_ROWS]
        features, draws = (
            np.vstack([features, watch.encode(table.take(rows))]),
            np.append(draws, own[rows]),
        )
        kept = np.argsort(draws)[:SAMPLED_ROWS]
        features, draws = features[kept], draws[kept]
    names = model.schema.feature_names
    n_swaps = max(min(SWAPS_A_FEATURE * len(names), MOST_SWAPS), len(names))
    sums = swap_sums(model.predictor, features, np.array(model.schema.owners), n_swaps, rng)
    return pd.DataFrame(importances(sums), model.label_names, names)


def row_reasons(model: Model, table: Table, features: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return (rows, label columns) texts such as "weight = 81; colour = red", strongest first."""
    schema, owners = model.schema, np.array(model.schema.owners)
    kinds = [(f.kind, f.is_coded) for f in schema.features for _ in range(f.width)]
    typical = typical_rows(
        model.predictor, np.array([k == ("category", False) for k in kinds]), owners
    )
    typical[:, [kind.startswith("blank") for kind, _ in kinds]] = 0
    found = effects(model.predictor, features, chosen, owners, typical)
    order = np.argsort(-found, axis=2, kind="stable")[..., :MOST_REASONS]
    sizes = np.take_along_axis(found, order, axis=2)
    is_reason = sizes >= np.maximum(LEAST_EFFECT, LEAST_SHARE * sizes[..., :1])

    columns = dict(
        zip((f.name for f in schema.features), feature_columns(table, schema), strict=True)
    )
    texts = np.full(order.shape, "", object)
    for place in np.unique(order[is_reason]):
        name, is_here = schema.feature_names[place], is_reason & (order == place)
        cells = table.frame[columns[name]] if columns[name] else pd.Series([None] * len(table))
        shown = (f"{name} = " + cells.astype("string").str.strip()).fillna(f"{name} is blank")
        texts[is_here] = shown.to_numpy(object)[is_here.nonzero()[0]]
    texts[..., 1:] = np.where(is_reason[..., 1:], "; " + texts[..., 1:], "")
    return texts.sum(axis=2)
