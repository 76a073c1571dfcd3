"""What the sites agreed on: the feature columns, the label columns and their classes."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

from flwr_dplmdc.errors import InputError
from flwr_dplmdc.tables.errors import quoted
from flwr_dplmdc.tables.parsing.spelling import Value, exact_key
from flwr_dplmdc.tables.schema.options import (
    DEFAULT_SEPARATOR,
    Aliases,
    TableOptions,
    load_declarations,
)

__all__ = ["Feature", "LabelColumn", "Schema", "TableOptions", "load_declarations"]

FeatureKind = Literal["number", "date", "category"]


@dataclass(frozen=True)
class Feature:
    """A feature column. Yes and no are the numbers 1 and 0; a date is days since 1970."""

    name: str
    kind: FeatureKind
    categories: tuple[Value, ...] = ()
    aliases: Aliases = ()

    @property
    def width(self) -> int:
        return len(self.categories) if self.kind == "category" else 1


@dataclass(frozen=True)
class LabelColumn:
    """A label column, with its classes as the user's own values, in scikit-learn's order."""

    name: str
    classes: tuple[Value, ...]
    aliases: Aliases = ()


@dataclass(frozen=True)
class Schema:
    """How any table becomes a feature matrix and candidate masks.

    ``features`` are sorted by name, so that the order of a file's columns does not change the
    model. ``columns`` keeps the first site's order, with the columns that were left out; an
    array, which has no names, is matched against it.
    """

    features: tuple[Feature, ...]
    labels: tuple[LabelColumn, ...]
    columns: tuple[str, ...] = ()
    separator: str = DEFAULT_SEPARATOR

    @property
    def n_encoded(self) -> int:
        return sum(feature.width for feature in self.features)

    @property
    def class_counts(self) -> tuple[int, ...]:
        return tuple(len(label.classes) for label in self.labels)

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read a schema, which may come from a model file that cannot be trusted."""
        data = json.loads(text)
        features = tuple(
            Feature(f["name"], f["kind"], _distinct(f["categories"]), _aliases(f["aliases"]))
            for f in data["features"]
        )
        labels = tuple(
            LabelColumn(c["name"], _distinct(c["classes"]), _aliases(c["aliases"]))
            for c in data["labels"]
        )
        names = [feature.name for feature in features] + [label.name for label in labels]
        if (
            not all(isinstance(n, str) for n in [*names, *data["columns"], data["separator"]])
            or not all(feature.kind in ("number", "date", "category") for feature in features)
            or not all(label.classes for label in labels)
            or not (features and labels and data["separator"])
            or len(set(names)) < len(names)
        ):
            raise InputError("The schema's columns are not valid.")
        return cls(features, labels, tuple(data["columns"]), data["separator"])


def _distinct(values: list[Any]) -> tuple[Value, ...]:
    keys = {exact_key(value) for value in values if isinstance(value, Value)}
    if not isinstance(values, list) or len(keys) < len(values):
        raise InputError(f"The schema's list {quoted(values)} does not hold distinct names.")
    return tuple(values)


def _aliases(pairs: list[Any]) -> Aliases:
    return tuple((str(typed), str(meant)) for typed, meant in pairs)
