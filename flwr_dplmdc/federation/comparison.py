"""What a site finds wrong when it holds its table against the network's totals.

Nothing leaves the site for this but the error, which names a column and no value.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from flwr_dplmdc.learning.comparison import (
    FEWEST_VALUES,
    Arrays,
    SiteSample,
    sentinels,
    unit_factors,
)
from flwr_dplmdc.learning.groups import Groups
from flwr_dplmdc.tables.errors import TableError, as_toml, listed, quoted
from flwr_dplmdc.tables.schema.class_overlap import isolated_classes, misspelt_classes
from flwr_dplmdc.tables.schema.definition import LabelColumn, Schema, TableOptions

# With more classes than this, nobody looks for two spellings of the same few.
MOST_CLASSES_COMPARED = 100


def classes_together(held: list[np.ndarray]) -> Arrays:
    """Return, for each label column and each two of its classes, whether a site holds both."""
    few = ((q, own) for q, own in enumerate(held) if len(own) <= MOST_CLASSES_COMPARED)
    return {f"together_{q}": np.outer(own, own).astype(int) for q, own in few}


def first_of_each(identifiers: np.ndarray) -> np.ndarray:
    """Return one row of each person, given the (columns, rows) hashes of whom they are about."""
    rows = np.arange(identifiers.shape[1])
    for hashes in identifiers:
        own = np.where(hashes > 0, hashes, np.arange(len(hashes), dtype=np.uint64))
        rows = np.sort(rows[np.unique(own[rows], return_index=True)[1]])
    return rows


@dataclass(frozen=True, eq=False)
class Comparison:
    """``total`` has the sums of `SiteSample.sums` and `classes_together`, and "n_sites"."""

    site: str
    schema: Schema
    options: TableOptions
    sample: SiteSample
    groups: Groups
    classes_held: np.ndarray
    own: Arrays
    total: Mapping[str, np.ndarray]

    def problems(self) -> list[TableError]:
        others = {name: self.total[name] - own for name, own in self.own.items()}
        first = {}
        for column, problem, detail in (*self._of_classes(others), *self._of_numbers(others)):
            if not self.options.declaration(column).sites_differ and column not in first:
                what = f"column {quoted(column)} {problem}"
                real = (
                    f"If the difference is real, write sites_differ = true under "
                    f"[columns.{as_toml(column)}] in the schema file"
                )
                first[column] = TableError(
                    f"Site {quoted(self.site)}, {what}: {detail}. {real}.", f"its {what}. {real}"
                )
        return list(first.values())

    def _of_classes(self, others: Arrays) -> Iterator[tuple[str, str, str]]:
        labels, held = self.schema.labels, self.sample.columns.split(self.classes_held)
        for q, label in enumerate(labels):
            if (together := self.total.get(f"together_{q}")) is not None:
                yield from self._of_spelling(label, held[q], together)
        n_others = int(self.total["n_sites"]) - 1
        for q, *pair in self.sample.reversals(self.own, others, n_others, self.groups.numbers):
            one, other = (labels[q].classes[k] for k in pair)
            yield (
                labels[q].name,
                "seems to be coded the other way round from the other sites'",
                f"its {quoted(one)} is like their {quoted(other)}. "
                + self._alias_hint(labels[q].name, {one: other, other: one}),
            )

    def _of_spelling(
        self, label: LabelColumn, held: np.ndarray, together: np.ndarray
    ) -> Iterator[tuple[str, str, str]]:
        declared = self.options.declaration(label.name).names
        for ours, theirs, is_garbled in misspelt_classes(label.classes, declared, held, together):
            pin = (
                f'Under [sites.{as_toml(self.site)}] in the schema file, write encoding = "cp1250"'
            )
            yield (
                label.name,
                "spells a class differently from other sites",
                f"it has {quoted(ours)} where they have {quoted(theirs)}. "
                + (
                    f"{pin}, or whichever code page its file is in"
                    if is_garbled
                    else self._alias_hint(label.name, {ours: theirs})
                ),
            )
        if apart := isolated_classes(label.classes, declared, held, together):
            ours_all, theirs_all = apart
            yield (
                label.name,
                "has no class in common with other sites",
                f"it has {listed(ours_all)}, and they have {listed(theirs_all)}. "
                + self._alias_hint(label.name, {ours_all[0]: "..."}),
            )

    def _of_numbers(self, others: Arrays) -> Iterator[tuple[str, str, str]]:
        inputs = [feature for feature in self.schema.features for _ in range(feature.width)]
        features, scaling = self.sample.features, self.sample.scaling
        here, there = (scaling.on_own_grid(side["histogram"]) for side in (self.own, others))
        there[[feature.kind != "number" for feature in inputs]] = 0
        for f, value in sentinels(features, there, scaling):
            yield (
                inputs[f].name,
                "seems to hold a code for a missing value",
                f"{value:.10g} lies far from its other values, and other sites do not have it. "
                + self._alias_hint(inputs[f].name, {f"{value:.10g}": ""}),
            )
        gap, n_groups = self.sample.class_gap(self.own, others), len(self.groups.firsts)
        for f, factor in unit_factors(here, there, scaling.grid_values().T, gap, n_groups):
            if len(np.unique(features[:, f])) >= FEWEST_VALUES:
                yield (
                    inputs[f].name,
                    "seems to be in other units than at the other sites",
                    f"its values are about {factor:.2g} times theirs. Convert them",
                )

    def _alias_hint(self, column: str, aliases: Mapping[object, object]) -> str:
        pairs = ", ".join(
            f"{as_toml(str(typed))} = {as_toml(meant)}" for typed, meant in aliases.items()
        )
        return (
            f"Correct it, or write aliases.{as_toml(column)} = {{ {pairs} }} under "
            f"[sites.{as_toml(self.site)}] in the schema file"
        )
