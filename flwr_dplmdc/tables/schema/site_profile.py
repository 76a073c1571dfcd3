"""All that a site tells the server about its table: its columns' names, kinds and counts."""

import json
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class ColumnProfile:
    """One column at one site. The counts are of cells; a number or date has only ``blank``."""

    name: str
    kind: str  # "label", or as in kinds.Finding
    exact: int = 0
    ambiguous: int = 0
    blank: int = 0
    blank_words: int = 0  # blanks written as a word such as NA
    inseparable: bool = False  # some classes only ever appear together
    problem: str = ""  # continues "A cell ..."
    is_padded: bool = False  # digits with leading zeros


@dataclass(frozen=True)
class SiteProfile:
    """A site's columns, in the order of its table."""

    rows: int
    features: tuple[ColumnProfile, ...]
    labels: tuple[ColumnProfile, ...]  # those that the site holds, named as the options name them
    ignored: tuple[str, ...] = ()  # with the group's column
    notes: tuple[str, ...] = ()
    min_count: int = 1

    def label(self, name: str) -> ColumnProfile:
        """Return a label column; one that the site lacks is blank throughout."""
        lacking = ColumnProfile(name, "label", blank=self.rows)
        return next((column for column in self.labels if column.name == name), lacking)

    def to_json(self) -> str:
        return json.dumps(self, default=vars)

    @classmethod
    def from_json(cls, text: str) -> Self:
        data = json.loads(text)
        columns = {k: tuple(ColumnProfile(**c) for c in data[k]) for k in ("features", "labels")}
        return cls(**data | columns | {key: tuple(data[key]) for key in ("ignored", "notes")})
