"""One schema from the sites' profiles and the names that they announce. It sees no data."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches

from flwr_dplmdc.tables.errors import DisagreementError, listed, quoted
from flwr_dplmdc.tables.limits import MAX_ENCODED_FEATURES, MAX_NAMES, MAX_TOTAL_CLASSES
from flwr_dplmdc.tables.parsing.spelling import (
    FALSE_WORDS,
    TRUE_WORDS,
    Lookup,
    Value,
    distinct_keys,
    loose_key,
    natural_order,
)
from flwr_dplmdc.tables.schema.definition import Feature, LabelColumn, Schema, is_often_blank
from flwr_dplmdc.tables.schema.doubtful_classes import without_doubt
from flwr_dplmdc.tables.schema.label_notes import label_notes
from flwr_dplmdc.tables.schema.names import merge_names
from flwr_dplmdc.tables.schema.naming import Spellings
from flwr_dplmdc.tables.schema.options import TableOptions
from flwr_dplmdc.tables.schema.site_profile import ColumnProfile, SiteProfile

CellFinder = Callable[[str, str], str]  # (site, column) -> a quoted cell and its place
Holders = Mapping[str, ColumnProfile]  # site -> its profile of one column

_TEXT_KINDS = ("text", "category")
_KEEP_HINT = "To use it, give it a type in the schema file."
_TYPE_HINT = "Correct it, ignore the column, or give it a type or aliases in the schema file."


class Negotiation:
    """Goes through every column, collecting problems and notes instead of stopping at the first.

    The profiles settle which columns are used, and ``conclude`` adds the names of their classes and
    categories. ``find_cell`` lets messages quote cells, where the tables are at hand.
    """

    def __init__(
        self,
        profiles: Mapping[str, SiteProfile],
        options: TableOptions,
        find_cell: CellFinder | None = None,
    ) -> None:
        self._profiles = dict(sorted(profiles.items()))
        self._options = options
        self._find_cell = find_cell
        self.problems: list[str] = []
        self.notes = [f"Site {quoted(s)}: {n}" for s, p in self._profiles.items() for n in p.notes]
        self._columns = self._holders_by_column()
        self._unused: list[str] = []  # by any local part, too
        self._labels = self._agree_labels()
        self._quantities: list[Feature] = []
        self.categorical: list[str] = []
        for name, held in self._columns.items():
            self._agree_feature(name, held)
        self._check_options()

    @property
    def to_name(self) -> list[str]:
        """The columns whose values the sites are asked for."""
        return [*self._labels, *self.categorical]

    def conclude(self, announced: Sequence[Sequence[Spellings]]) -> Schema:
        """Return the schema, given what was announced of each column of ``to_name``."""
        names = {
            name: merge_names(spellings, self._options.declaration(name).names)
            for name, spellings in zip(self.to_name, announced, strict=True)
        }
        labels = [self._name_label(name, names[name]) for name in self._labels]
        named = filter(None, (self._name_feature(name, names[name]) for name in self.categorical))
        features = sorted([*self._quantities, *named], key=lambda f: natural_order(f.name))
        features = [replace(f, is_optional=bool(self._lacking(f.name))) for f in features]
        flags = [f.blank_flag() for f in features if f.kind != "category" and self._has_blanks(f)]
        room = max(MAX_ENCODED_FEATURES - sum(feature.width for feature in features), 0)
        schema = Schema(
            (*features, *flags[:room]),
            tuple(labels),
            tuple(self._columns),
            self._options.separator,
            (*self._options.ignored, *self._unused),
            self._options.group,
            self._options.encoding,
        )
        self._check_size(schema)
        return schema

    def raise_problems(self) -> None:
        if self.problems:
            raise DisagreementError(self.problems)

    def _holders_by_column(self) -> dict[str, Holders]:
        holders: defaultdict[str, dict[str, ColumnProfile]] = defaultdict(dict)
        keys_of: dict[tuple[str, ...], list[str]] = {}  # most sites have the same header
        for site, profile in self._profiles.items():
            names = tuple(column.name for column in profile.features)
            if names not in keys_of:
                keys_of[names] = distinct_keys(names)
            for key, column in zip(keys_of[names], profile.features, strict=True):
                holders[key][site] = column
        return {next(iter(held.values())).name: held for held in holders.values()}

    def _agree_labels(self) -> dict[str, Holders]:
        marked = [column.name for p in self._profiles.values() for column in p.labels]
        names = self._options.labels or list(dict.fromkeys(marked))
        if not names:
            self.problems.append(f"No label columns are named.{self._listing('The')}")
        labels = {name: held for name in names if (held := self._agree_label(name))}
        blank = [name for name, held in labels.items() if not _has_cells(held)]
        for name in blank:
            problem = f"The label column {quoted(name)} is blank at every site"
            if len(blank) == len(labels):
                self.problems.append(f"{problem}.")
            else:
                self.notes.append(f"{problem}, so it is left out.")
                self._unused.append(name)
        return {name: held for name, held in labels.items() if name not in self._unused}

    def _agree_label(self, name: str) -> Holders:
        held = {s: c for s, p in self._profiles.items() for c in p.labels if c.name == name}
        if not held:
            self.problems.append(f"No site has the label column {quoted(name)}.{self._hint(name)}")
            return held
        for other in _similar(name, list(self._columns)):
            if self._columns[other].keys().isdisjoint(held):
                self.notes.append(
                    f"The label column {quoted(name)} is missing at "
                    f"{_sites(list(self._columns[other]))}. "
                    f"If {quoted(other)} is that column, rename it."
                )
        return held

    def _name_label(self, name: str, classes: list[Value]) -> LabelColumn:
        held, declaration = self._labels[name], self._options.declaration(name)
        classes, problems = without_doubt(name, classes, declaration)
        self.problems += problems
        if classes and _has_cells(held):
            self.notes += label_notes(name, classes, held, self._options.separator)
        elif _has_cells(held):
            self.problems.append(
                f"The label column {quoted(name)} has no class that enough people or sites hold "
                "for it to leave its site. Declare its classes in the schema file."
            )
        return LabelColumn(name, tuple(classes), declaration.aliases, declaration.checkboxes)

    def _agree_feature(self, name: str, held: Holders) -> None:
        sites_by_kind: defaultdict[str, list[str]] = defaultdict(list)
        for site, column in held.items():
            sites_by_kind[column.kind].append(site)
        kinds = sites_by_kind.keys() - {"empty"}
        if "identifier" in kinds:
            self._unused.append(name)
            return self._leave_out(name, f"it looks like an identifier. {_KEEP_HINT}")
        if not kinds:
            return self._leave_out(name, "it is empty.")
        quantities = kinds & {"number", "date"}
        # At a small site, most values of an ordinary category can be distinct too.
        rows = {k: sum(self._profiles[s].rows for s in sites_by_kind[k]) for k in _TEXT_KINDS}
        if rows["text"] > rows["category"] and not quantities:
            self._unused.append(name)
            return self._leave_out(name, f"it looks like free text or an identifier. {_KEEP_HINT}")
        if lacking := self._lacking(name):
            self._require_one_spelling(name, held)
            # Any total over one site's column would be that site's own.
            if len(holders := [site for site in held if site not in lacking]) == 1:
                only = f"it is only at {_sites(holders)}, whose own model may use it."
                return self.notes.append(f"The column {quoted(name)} is not shared: {only}")
            self.notes.append(f"The column {quoted(name)} counts as blank at {_sites(lacking)}.")
        if quantities:
            is_date = len(sites_by_kind["date"]) >= max(len(sites_by_kind["number"]), 1)
            aliases = self._options.declaration(name).aliases
            self._quantities.append(Feature(name, "date" if is_date else "number", (), aliases))
            return self._check_quantities(self._quantities[-1], held)
        if any(column.is_padded for column in held.values()):
            self.notes.append(
                f"The column {quoted(name)} has leading zeros, so it is read as categories. "
                "If it is a quantity, give it a type in the schema file."
            )
        return self.categorical.append(name)

    def _name_feature(self, name: str, categories: list[Value]) -> Feature | None:
        aliases = self._options.declaration(name).aliases
        kinds = {column.kind for column in self._columns[name].values()} - {"empty"}
        if kinds == {"words"} and not _is_tick_box(categories):
            return Feature(name, "number", (), aliases)
        if categories:
            return Feature(name, "category", tuple(categories), aliases)
        self._leave_out(
            name,
            "as with an identifier, none of its values is common enough to leave its site. "
            "To use it, declare its classes in the schema file.",
        )
        return None

    def _lacking(self, name: str) -> list[str]:
        held = self._columns[name]
        return [site for site in self._profiles if site not in held or held[site].kind == "empty"]

    def _has_blanks(self, feature: Feature) -> bool:
        """Leave out the sites that lack the column: their flag would only say which site it is."""
        held = {s: c for s, c in self._columns[feature.name].items() if c.kind != "empty"}
        n_rows = sum(self._profiles[site].rows for site in held)
        return is_often_blank(sum(column.blank for column in held.values()), n_rows)

    def _require_one_spelling(self, name: str, held: Holders) -> None:
        """Two like names that no site has together may be one column, unless both are declared."""
        declared = Lookup(self._options.declared.get("columns", ()))
        apart = [n for n, others in self._columns.items() if others.keys().isdisjoint(held)]
        for other in _similar(name, apart):
            others = self._columns[other]
            is_commoner = (len(held), min(others)) > (len(others), min(held))
            where = _sites(list(others))
            if is_commoner and not (name in declared and other in declared):
                self.problems.append(
                    f"The column {quoted(name)} is missing at {where}. "
                    f"Is {quoted(other)} the same column? If so, rename it. If not, give both a "
                    "type in the schema file."
                )

    def _check_quantities(self, feature: Feature, held: Holders) -> None:
        fitting = {feature.kind, "empty", "words" if feature.kind == "number" else "empty"}
        for site, column in held.items():
            if column.is_padded:
                problem = "has leading zeros as a category does, but other sites hold numbers there"
            elif column.kind not in fitting:
                problem = f"is not a {feature.kind}, but other sites hold {feature.kind}s there"
            elif not (problem := column.problem):
                continue
            if self._find_cell:
                cell = self._find_cell(site, column.name)
            else:
                cell = f"Site {quoted(site)}, column {quoted(column.name)}: a cell"
            self.problems.append(f"{cell} {problem}. {_TYPE_HINT}")

    def _leave_out(self, name: str, reason: str) -> None:
        self.notes.append(f"The column {quoted(name)} is left out: {reason}")

    def _check_options(self) -> None:
        """Refuse an option about a column that no site has: it is misspelt, so it does nothing."""
        ignored = [name for profile in self._profiles.values() for name in profile.ignored]
        for name in self._options.ignored:
            if name not in ignored:
                self.problems.append(
                    f"No site has the column {quoted(name)} to ignore.{self._hint(name)}"
                )
        if (group := self._options.group) and group not in ignored:
            self.problems.append(
                f"No site has the group column {quoted(group)}.{self._hint(group)}"
            )
        elif group and (
            without := [s for s, p in self._profiles.items() if group not in p.ignored]
        ):
            self.notes.append(
                f"The group column {quoted(group)} is missing at {_sites(without)}, where only "
                "rows that repeat are held out together."
            )
        known = Lookup(
            {*self._columns, *self._unused, *self._options.labels, *self._labels, *ignored}
        )
        sites = Lookup(self._profiles)
        if strays := [
            site for site in self._options.declared.get("sites", ()) if site not in sites
        ]:
            self.problems.append(
                f"The schema file has the site {listed(strays)}, but the sites are "
                f"{listed(list(self._profiles))}."
            )
        for name in self._options.declared_columns:
            if name not in known:
                self.problems.append(
                    f"No site has the schema file's column {quoted(name)}.{self._hint(name)}"
                )

    def _check_size(self, schema: Schema) -> None:
        if not schema.features:
            self.problems.append(" ".join(["No feature column is left.", *self.notes]))
        sizes = [
            (schema.n_encoded, MAX_ENCODED_FEATURES, "features, counting each category"),
            (sum(schema.class_counts), MAX_TOTAL_CLASSES, "classes in all"),
            *((f.width, MAX_NAMES, f"categories of {quoted(f.name)}") for f in schema.features),
            *((len(c.classes), MAX_NAMES, f"classes of {quoted(c.name)}") for c in schema.labels),
        ]
        for size, limit, what in sizes:
            if size > limit:
                self.problems.append(f"There are {size:,} {what}; the limit is {limit:,}.")

    def _hint(self, name: str) -> str:
        if similar := _similar(name, list(self._columns)):
            return f" Did you mean {quoted(similar[0])}?"
        return self._listing("The other")

    def _listing(self, which: str) -> str:
        return f" {which} columns are {listed(list(self._columns))}." if self._columns else ""


def _has_cells(held: Holders) -> bool:
    return any(column.exact or column.ambiguous for column in held.values())


def _is_tick_box(words: Sequence[Value]) -> bool:
    """Where only "yes" is ever written, a blank means no; as numbers, both would be the mean."""
    keys = set(map(loose_key, words))
    return keys.isdisjoint(TRUE_WORDS) != keys.isdisjoint(FALSE_WORDS)


def _similar(name: str, names: Sequence[str]) -> list[str]:
    """Return the name that may be a misspelling of ``name``, if there is one."""
    by_key = {loose_key(other): other for other in names}
    return [by_key[key] for key in get_close_matches(loose_key(name), by_key, n=1, cutoff=0.75)]


def _sites(names: Sequence[str]) -> str:
    return f"site{'s' * (len(names) > 1)} {listed(names)}"
