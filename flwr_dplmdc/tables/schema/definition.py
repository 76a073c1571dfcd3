"""What the sites agreed on: the feature columns, the label columns and their classes."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import accumulate
from typing import Any, Literal, Self, cast, get_args

from flwr_dplmdc.errors import InputError
from flwr_dplmdc.tables.errors import quoted
from flwr_dplmdc.tables.parsing.spelling import Value, exact_key
from flwr_dplmdc.tables.schema.options import (
    DEFAULT_SEPARATOR,
    Aliases,
    Checkboxes,
    TableOptions,
    load_declarations,
)

__all__ = ["Feature", "LabelColumn", "Schema", "TableOptions", "load_declarations"]

FeatureKind = Literal["number", "date", "category", "blank number", "blank date"]
FEWEST_BLANKS, LEAST_BLANK_SHARE = 10, 0.01
# Categories become indicators if a column has so few, or while the wider columns' add up to so few.
FEW_CATEGORIES, MOST_INDICATORS = 8, 256


@dataclass(frozen=True)
class Feature:
    """A feature column. Yes and no are the numbers 1 and 0; a date is days since 1970.

    A "blank" kind is 1 where the column of that name is blank. A table may lack a feature that
    ``is_optional``, as some site did. A category that ``is_coded`` is one input, its number.
    """

    name: str
    kind: FeatureKind
    categories: tuple[Value, ...] = ()
    aliases: Aliases = ()
    is_optional: bool = False
    is_coded: bool = False

    def blank_flag(self) -> Self:
        return replace(self, kind=cast(FeatureKind, f"blank {self.kind}"))

    @property
    def n_values(self) -> int:
        """How many numbers and categories it adds, which the limits count."""
        return len(self.categories) if self.kind == "category" else 1

    @property
    def width(self) -> int:
        return 1 if self.is_coded else self.n_values


@dataclass(frozen=True)
class LabelColumn:
    """A label column, with its classes as the user's own values, in scikit-learn's order."""

    name: str
    classes: tuple[Value, ...]
    aliases: Aliases = ()
    checkboxes: Checkboxes = ()


@dataclass(frozen=True)
class Schema:
    """How any table becomes a feature matrix and candidate masks.

    The shared ``features`` are sorted by name, so that the order of a file's columns does not
    change the model; their blank flags follow, and then any of a site's own. ``columns`` keeps the
    first site's order, with the columns that were left out; an array, which has no names, is
    matched against it. No local part may use the ``ignored`` columns.
    """

    features: tuple[Feature, ...]
    labels: tuple[LabelColumn, ...]
    columns: tuple[str, ...] = ()
    separator: str = DEFAULT_SEPARATOR
    ignored: tuple[str, ...] = ()
    group: str = ""  # the column that says whom a row is about
    encoding: str = ""  # of text files that are not Unicode
    unusual: tuple[str, ...] = ()  # features in which this site is unlike the network, yet right

    def for_site(self, options: TableOptions) -> Self:
        """Return the schema with the aliases and the encoding of one site's ``options``."""
        features = (replace(f, aliases=options.declaration(f.name).aliases) for f in self.features)
        labels = (replace(c, aliases=options.declaration(c.name).aliases) for c in self.labels)
        return replace(
            self, features=tuple(features), labels=tuple(labels), encoding=options.encoding
        )

    @property
    def n_encoded(self) -> int:
        return sum(feature.width for feature in self.features)

    @property
    def feature_names(self) -> list[str]:
        """The user's columns that the features come from."""
        return list(dict.fromkeys(feature.name for feature in self.features))

    @property
    def owners(self) -> list[int]:
        """For each input, its column's place among the ``feature_names``."""
        place = {name: i for i, name in enumerate(self.feature_names)}
        return [place[f.name] for f in self.features for _ in range(f.width)]

    @property
    def levels(self) -> list[int]:
        """For each input, the number of categories if it is coded, and otherwise 0."""
        return [f.n_values * f.is_coded for f in self.features for _ in range(f.width)]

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
            Feature(
                f["name"],
                f["kind"],
                _distinct(f["categories"]),
                _aliases(f["aliases"]),
                bool(f.get("is_optional")),
                bool(f.get("is_coded")) and f["kind"] == "category",
            )
            for f in data["features"]
        )
        labels = tuple(
            LabelColumn(
                c["name"],
                _distinct(c["classes"]),
                _aliases(c["aliases"]),
                _aliases(c.get("checkboxes", ())),
            )
            for c in data["labels"]
        )
        ignored, unusual = (tuple(data.get(key, ())) for key in ("ignored", "unusual"))
        group, encoding = data.get("group", ""), data.get("encoding", "")
        names = [*{feature.name for feature in features}, *(label.name for label in labels)]
        texts = [*names, *data["columns"], data["separator"], *ignored, group, encoding, *unusual]
        quantities = {f.blank_flag(): i for i, f in enumerate(features)}
        flags = [(i, f) for i, f in enumerate(features) if f.kind.startswith("blank")]
        if (
            not all(quantities.get(flag, i) < i for i, flag in flags)
            or not all(isinstance(n, str) for n in texts)
            or not all(feature.kind in get_args(FeatureKind) for feature in features)
            or not all(label.classes for label in labels)
            or not (features and labels and data["separator"])
            or len(set(names)) < len(names)
        ):
            raise InputError("The schema's columns are not valid.")
        return cls(
            features,
            labels,
            tuple(data["columns"]),
            data["separator"],
            ignored,
            group,
            encoding,
            unusual,
        )


def with_codes(features: Sequence[Feature]) -> tuple[Feature, ...]:
    """Code the widest categories, so that a table's inputs grow with its cells, not its levels."""
    wide = sorted((f for f in features if f.n_values > FEW_CATEGORIES), key=lambda f: f.n_values)
    widths = accumulate(feature.n_values for feature in wide)
    coded = {f.name for f, width in zip(wide, widths, strict=True) if width > MOST_INDICATORS}
    return tuple(replace(f, is_coded=f.name in coded) for f in features)


def is_often_blank(n_blank: int, n_rows: int) -> bool:
    """Tell whether a number or date has enough cells, blank and filled, to learn from which."""
    return min(n_blank, n_rows - n_blank) >= max(FEWEST_BLANKS, LEAST_BLANK_SHARE * n_rows)


def _distinct(values: list[Any]) -> tuple[Value, ...]:
    keys = {exact_key(value) for value in values if isinstance(value, Value)}
    if not isinstance(values, list) or len(keys) < len(values):
        raise InputError(f"The schema's list {quoted(values)} does not hold distinct names.")
    return tuple(values)


def _aliases(pairs: list[Any]) -> Aliases:
    return tuple((str(typed), str(meant)) for typed, meant in pairs)
