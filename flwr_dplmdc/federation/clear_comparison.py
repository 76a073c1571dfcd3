"""The sites' comparison for tables that are all at hand, where the totals need no masks."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from flwr_dplmdc.federation.comparison import Comparison, classes_together, first_of_each
from flwr_dplmdc.learning.columns import Columns
from flwr_dplmdc.learning.comparison import Arrays, SiteSample
from flwr_dplmdc.learning.groups import Identifiers, find_groups
from flwr_dplmdc.learning.noise import Noise
from flwr_dplmdc.learning.scaling import Scaling, better_counts, moments, tamed
from flwr_dplmdc.tables.encoding import encode_features, encode_labels
from flwr_dplmdc.tables.schema.check import Check
from flwr_dplmdc.tables.schema.definition import TableOptions, with_codes
from flwr_dplmdc.tables.schema.local import site_identifiers
from flwr_dplmdc.tables.table import Table


def compare_tables(tables: Mapping[str, Table], check: Check, options: TableOptions) -> list[str]:
    """Return what each site of a study would find wrong, for tables that pass the ``check``."""
    if len(tables) < 2:
        return []
    schema = replace(check.schema, features=with_codes(check.schema.features))
    columns, schemas = (
        Columns(schema.class_counts),
        {s: schema.for_site(options.at(s)) for s in tables},
    )
    features = {site: encode_features(table, schemas[site]) for site, table in tables.items()}
    scaling = Scaling.from_moments(_total(moments(tamed(own)) for own in features.values()))
    scaling = scaling.for_tamed(np.array(schema.levels))
    samples, identifiers, held = {}, {}, {}
    for site, table in tables.items():
        labels = encode_labels(table, schemas[site])
        identifiers[site] = Identifiers(*site_identifiers(table, schema, check.values[site]))
        held[site], persons = labels.named.max(axis=0), first_of_each(identifiers[site].hashes)
        noise = Noise.of_rows(features[site], labels.candidates, 1)
        samples[site] = SiteSample(
            features[site], labels.candidates, columns, persons, scaling, noise
        )
    sums = {site: sample.sums() for site, sample in samples.items()}
    total = _total(
        own | classes_together(columns.split(held[site])) | {"n_sites": np.array(1)}
        for site, own in sums.items()
    )
    scaling, histogram = scaling.with_ranks(total["histogram"]), better_counts(total["histogram"])
    problems = []
    for site, own in sorted(samples.items()):
        rows = own.features, own.candidates, columns, identifiers[site]
        found = replace(own, scaling=scaling), find_groups(*rows, scaling, histogram), held[site]
        problems += Comparison(site, schema, options, *found, sums[site], total).problems()
    return list(map(str, problems))


def _total(parts: Iterable[Arrays]) -> Arrays:
    total: Arrays = {}
    for part in parts:
        total = {name: total.get(name, 0) + own for name, own in part.items()}
    return total
