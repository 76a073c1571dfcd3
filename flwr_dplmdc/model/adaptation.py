"""A model's local part for a site that took no part in its study, or for new rows."""

from dataclasses import replace
from difflib import get_close_matches

import numpy as np

from flwr_dplmdc.errors import InputError
from flwr_dplmdc.learning.groups import Identifiers
from flwr_dplmdc.learning.likelihood.adaptation import LocalPart
from flwr_dplmdc.learning.likelihood.alone import Training
from flwr_dplmdc.learning.likelihood.diagnostics import site_extras
from flwr_dplmdc.learning.likelihood.held_out import scored_rows
from flwr_dplmdc.learning.likelihood.quality import Tested, compare, held_out_scores
from flwr_dplmdc.learning.predictor import Predictor
from flwr_dplmdc.learning.rows import LocalRows
from flwr_dplmdc.model.model import Model
from flwr_dplmdc.tables.encoding import (
    encode_features,
    encode_labels,
    feature_columns,
    label_columns,
    with_ticked_labels,
)
from flwr_dplmdc.tables.errors import listed, quoted
from flwr_dplmdc.tables.parsing.spelling import Lookup, loose_key
from flwr_dplmdc.tables.schema.definition import Schema
from flwr_dplmdc.tables.schema.local import site_identifiers, with_own_features
from flwr_dplmdc.tables.schema.options import TableOptions
from flwr_dplmdc.tables.schema.profile import profile_table
from flwr_dplmdc.tables.table import Table

# Least-squares scores lie near 0 and 1. As logits they are this much sharper, before any trust.
SIMPLEX_SHARPNESS = 6.0


def adapt_model(model: Model, table: Table, group: str = "", ignore: tuple[str, ...] = ()) -> Model:
    """The result records its held-out scores beside the "unadapted" model's."""
    for name in filter(None, (group, *ignore)):
        if table.find(name) is None:
            raise InputError(
                f"{table.source} has no column {quoted(name)}. It has {listed(table.names)}."
            )
    table = with_ticked_labels(table, model.schema)
    schema = _allowing_absent_columns(model.schema, table)
    schema = replace(schema, ignored=(*schema.ignored, *ignore), group=group or schema.group)
    candidates, columns = encode_labels(table, schema).candidates, model.predictor.columns
    if not columns.labelled(candidates).any():
        raise InputError(
            f"{table.source} has no cell that names a class of {listed(model.label_names)}, so "
            "there is nothing to adapt to."
        )
    labels = [name for name in label_columns(table, schema) if name is not None]
    options = TableOptions(
        labels,
        [n for n in schema.ignored if n not in labels],
        {"separator": schema.separator},
        schema.group,
    )
    profile, values = profile_table(table, options)
    is_by_name = feature_columns(table, schema) == [table.find(f.name) for f in schema.features]
    wider = with_own_features(schema, profile, values, options) if is_by_name else schema
    identifiers = Identifiers(*site_identifiers(table, schema, values))
    features, levels = encode_features(table, wider), np.array(wider.levels)
    rows = LocalRows(features, candidates, columns, identifiers, levels)

    base, groups = _with_logits(model.predictor), rows.on_their_own(schema.n_encoded).groups
    places = scored_rows(groups, columns.n_classes, Training.seed)
    rows, groups = rows.take(places), groups.take(places)
    inputs = rows.features[:, : base.n_inputs]
    shared = Tested.untuned(base, base.scores(inputs).T)
    about = {key: value for key, value in model.about.items() if key != "review"}
    # Only a study's own model has them: an adapted one has its offsets already.
    variances = np.array(about.pop("site_variances", np.zeros(len(columns))))
    adapted = LocalPart(rows, groups, Training()).fit(shared, variances)
    own = wider if adapted.predictor.n_inputs > schema.n_encoded else schema
    scores = held_out_scores(compare(adapted, shared, rows.candidates, groups))
    model = Model(own, adapted.predictor, model.single_output, about, *site_extras(adapted, rows))
    return model.accepting(table).compared("unadapted", scores)


def _allowing_absent_columns(schema: Schema, table: Table) -> Schema:
    """Let the table lack a few features, unless another of its columns may be one misspelt."""
    names = dict.fromkeys(feature.name for feature in schema.features)
    known, absent = Lookup({*names, *schema.columns}), {n for n in names if not table.find(n)}
    others = [loose_key(name) for name in table.names if name not in known]
    if 2 * len(absent) > len(names):
        return schema
    absent = {
        name for name in absent if not get_close_matches(loose_key(name), others, cutoff=0.75)
    }
    features = (replace(f, is_optional=f.is_optional or f.name in absent) for f in schema.features)
    return replace(schema, features=tuple(features))


def _with_logits(predictor: Predictor) -> Predictor:
    if predictor.link == "softmax":
        return predictor
    sharpness = np.full(predictor.columns.n_classes, SIMPLEX_SHARPNESS)
    return replace(predictor.rescaled(sharpness, 0), link="softmax")
