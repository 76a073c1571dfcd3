"""What the user says about the tables: label columns, ignored columns and the schema file."""

import json
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from flwr_dplmdc.errors import InputError
from flwr_dplmdc.tables.errors import listed, quoted
from flwr_dplmdc.tables.parsing.spelling import Lookup, Value, as_text, distinct_keys, tidy

DEFAULT_SEPARATOR = "|"
DECLARED_TYPES = ("number", "date", "category")

Aliases = tuple[tuple[str, str], ...]  # (as typed, as meant); "" as the meaning is a blank


@dataclass(frozen=True)
class Declaration:
    """What the schema file says of one column."""

    kind: str | None = None
    names: tuple[Value, ...] = ()
    aliases: Aliases = ()


@dataclass(frozen=True)
class TableOptions:
    """The label columns (none: those that the files mark), and how to read the others."""

    labels: Sequence[str] = ()
    ignore: Sequence[str] = ()
    declared: Mapping[str, Any] = field(default_factory=dict)
    group: str = ""  # the column that says whom a row is about

    def __post_init__(self) -> None:
        _check_declarations(self.declared or {}, "The schema file")
        object.__setattr__(self, "declared", self.declared or {})
        object.__setattr__(self, "labels", tuple(tidy(name) for name in self.labels))
        object.__setattr__(self, "ignore", tuple(tidy(name) for name in self.ignore))
        object.__setattr__(self, "group", tidy(self.group or self.declared.get("group", "")))
        if self.group and self.group in Lookup(self.labels):
            raise InputError(f"{quoted(self.group)} cannot be both a label column and the group.")
        if len(set(distinct_keys(self.labels))) < len(self.labels):
            raise InputError(f"A label column is named twice: {listed(self.labels)}.")
        ignored = Lookup(self.ignored)
        if both := [name for name in self.labels if name in ignored]:
            raise InputError(f"{listed(both)} cannot be both a label column and ignored.")

    @property
    def ignored(self) -> tuple[str, ...]:
        return (*self.ignore, *self.declared.get("ignore", ()))

    @property
    def separator(self) -> str:
        return self.declared.get("separator", DEFAULT_SEPARATOR)

    @cached_property
    def _declarations(self) -> tuple[Lookup, list[Mapping[str, Any]]]:
        columns = self.declared.get("columns", {})
        return Lookup(columns), list(columns.values())

    def declaration(self, column: str) -> Declaration:
        names, entries = self._declarations
        position = names.find(column) if entries else None
        entry = {} if position is None else entries[position]
        aliases = dict.fromkeys(map(as_text, self.declared.get("blank", ())), "")
        aliases |= {typed: as_text(meant) for typed, meant in entry.get("aliases", {}).items()}
        return Declaration(
            kind=entry.get("type", "category" if "classes" in entry else None),
            names=tuple(entry.get("classes", ())),
            aliases=tuple(aliases.items()),
        )

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))


def load_declarations(path: str | Path) -> dict[str, Any]:
    """Read and check a schema file, which is TOML."""
    from flwr_dplmdc.tables.formats.charset import encoding_of  # not for a site's learning rounds

    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot read the schema file: {error.strerror}.") from error
    text = content.decode(encoding_of(content, Path(path)))
    try:
        declared = tomllib.loads(text.removeprefix("\ufeff"))
    except ValueError as error:
        raise InputError(f"{path}: the schema file is not TOML: {error}.") from error
    _check_declarations(declared, str(path))
    return declared


def _check_declarations(declared: Mapping[str, Any], source: str) -> None:
    def require(holds: object, rule: str) -> None:
        if not holds:
            raise InputError(f"{source}: {rule}.")

    def require_keys(entry: Any, allowed: tuple[str, ...], place: str) -> None:
        require(isinstance(entry, Mapping), f"{place} must be a table")
        unknown = [key for key in entry if key not in allowed]
        require(not unknown, f"{place} has {listed(unknown)}, but takes only {listed(allowed)}")

    def is_list(values: Any, of: Any = Value) -> bool:
        return isinstance(values, list | tuple) and all(isinstance(v, of) for v in values)

    require_keys(declared, ("separator", "blank", "ignore", "group", "columns"), "the top level")
    require(isinstance(declared.get("group", ""), str), '"group" must be one column\'s name')
    separator = declared.get("separator", DEFAULT_SEPARATOR)
    require(isinstance(separator, str) and separator, '"separator" must be some text')
    require(is_list(declared.get("blank", [])), '"blank" must be a list of values')
    require(is_list(declared.get("ignore", []), str), '"ignore" must be a list of column names')
    require(isinstance(declared.get("columns", {}), Mapping), '"columns" must be a table')
    for name, entry in declared.get("columns", {}).items():
        place = f"column {quoted(name)}"
        require_keys(entry, ("type", "classes", "aliases"), place)
        kind, classes = entry.get("type", "category"), entry.get("classes", [])
        require(kind in DECLARED_TYPES, f"the type of {place} must be one of {DECLARED_TYPES}")
        require(is_list(classes), f"the classes of {place} must be a list of texts or numbers")
        require(kind == "category" or not classes, f"{place} is a {kind}, so it has no classes")
        keys = distinct_keys(classes)
        require(len(set(keys)) == len(keys), f"{place} lists a class twice")
        require("" not in keys, f"{place} lists an empty class")
        aliases = entry.get("aliases", {})
        require(
            isinstance(aliases, Mapping) and is_list(list(aliases.values())),
            f"the aliases of {place} must look like {{ Yes = 1 }}",
        )
