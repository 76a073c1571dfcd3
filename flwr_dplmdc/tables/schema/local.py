"""What a site adds to a shared schema for its own model. None of it leaves the site."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from flwr_dplmdc.tables.identifiers import identifier_hashes
from flwr_dplmdc.tables.limits import MAX_ENCODED_FEATURES
from flwr_dplmdc.tables.parsing.spelling import Lookup, natural_order
from flwr_dplmdc.tables.schema.definition import Feature, Schema, is_often_blank, with_codes
from flwr_dplmdc.tables.schema.names import merge_names
from flwr_dplmdc.tables.schema.naming import FEW_VALUES, SiteValues
from flwr_dplmdc.tables.schema.options import TableOptions
from flwr_dplmdc.tables.schema.site_profile import ColumnProfile, SiteProfile
from flwr_dplmdc.tables.table import Table

# A column of many values that no other site shares says who a row is about, unless more rows than
# this have one of them.
MOST_ROWS_A_PERSON = 50


def with_own_features(
    schema: Schema, profile: SiteProfile, values: SiteValues, options: TableOptions
) -> Schema:
    """Append the site's own columns, its categories that have no shared name, and blank flags."""
    unused = Lookup([*schema.ignored, *_personal_columns(schema, values)])
    places = Lookup(dict.fromkeys(feature.name for feature in schema.features))
    shared: dict[int | None, list[Feature]] = {}
    for feature in schema.features:
        shared.setdefault(places.find(feature.name), []).append(feature)
    features: list[Feature] = []
    room = MAX_ENCODED_FEATURES - sum(f.n_values for f in schema.features)
    for column in sorted(profile.features, key=lambda column: natural_order(column.name)):
        if column.name not in unused and not column.problem:
            known = shared.get(places.find(column.name), [])
            for feature in _own_features(column, known, profile.rows, values, options):
                if feature.n_values <= room:
                    features.append(feature)
                    room -= feature.n_values
    listed = Lookup(schema.columns)
    more = dict.fromkeys(f.name for f in features if f.name not in listed)
    return replace(
        schema, features=schema.features + with_codes(features), columns=(*schema.columns, *more)
    )


def site_identifiers(table: Table, schema: Schema, values: SiteValues) -> tuple[np.ndarray, bool]:
    """Return the (columns, rows) hashes of whom each row is about, and whether the user said so."""
    group = table.find(schema.group) if schema.group else None
    if group and (hashes := identifier_hashes(table, group)).any():
        return hashes[None], True
    columns = [*values.identifiers, *_personal_columns(schema, values)]
    found = [identifier_hashes(table, column) for column in columns]
    return np.array(found, np.uint64).reshape(len(found), len(table)), False


def _personal_columns(schema: Schema, values: SiteValues) -> list[str]:
    used = Lookup({feature.name for feature in schema.features})
    return [
        name
        for name, column in values.columns.items()
        if column.kind != "label"
        and name not in used
        and len(column.values) > FEW_VALUES
        and 1 < max(held.people for held in column.values.values()) <= MOST_ROWS_A_PERSON
    ]


def _own_features(
    column: ColumnProfile,
    known: list[Feature],
    n_rows: int,
    values: SiteValues,
    options: TableOptions,
) -> Iterator[Feature]:
    aliases = options.declaration(column.name).aliases
    feature = known[0] if known else Feature(column.name, "category", (), aliases, True)
    if not known and column.kind in ("number", "date", "words"):
        yield (feature := replace(feature, kind="date" if column.kind == "date" else "number"))
    if feature.kind != "category":
        if len(known) < 2 and is_often_blank(column.blank, n_rows):
            yield feature.blank_flag()
    elif column.kind == "category":
        named = Lookup(name for own in known for name in own.categories)
        held = values.columns[column.name].values.values()
        common = [own.spellings for own in held if own.people >= values.min_count]
        if names := [name for name in merge_names(common, ()) if name not in named]:
            yield replace(feature, categories=tuple(names), is_coded=False)
