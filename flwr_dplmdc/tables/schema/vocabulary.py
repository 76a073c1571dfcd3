"""Which of a column's classes or categories a site may announce, and how its cells divide."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from flwr_dplmdc.tables.parsing.cells import CellParser, Factorised
from flwr_dplmdc.tables.parsing.spelling import (
    BLANK_MARKS,
    BLANK_WORDS,
    FALSE_WORDS,
    TRUE_WORDS,
    Value,
    exact_key,
    loose_key,
)

_LONGEST_CODE = 2
_REGION_CODE = re.compile(r"(?!NA|NO|OK)[A-Z]{2}")


@dataclass(frozen=True)
class Vocabulary:
    """A column's names at one site. Only ``announced`` and the counts may leave it."""

    announced: tuple[Value, ...]
    held: Counter[str]  # loose key -> the rows that name it; local
    exact: int
    ambiguous: int
    blank: int
    blank_words: int  # the blanks that were written as a word such as NA
    unannounced: int  # cells with a name that this site does not announce
    inseparable: bool  # some names only ever appear together, as the halves of one name would


def read_vocabulary(
    cells: Factorised, parse: CellParser, untyped: bool, min_count: int
) -> Vocabulary:
    """Count a column's names, and announce those that ``min_count`` rows hold."""
    parsed = [(parse(v), int(n)) for v, n in zip(cells.values, cells.counts, strict=True) if n]
    blank_words = _words_for_blank([names for names, _ in parsed], parse) if untyped else set()
    spellings: defaultdict[str, Counter[Value]] = defaultdict(Counter)
    rows_by_set: Counter[frozenset[str]] = Counter()
    written_blanks = 0
    for names, rows in parsed:
        by_key = {loose_key(name): name for name in names}
        if by_key and by_key.keys() <= blank_words:
            by_key, written_blanks = {}, written_blanks + rows
        rows_by_set[frozenset(by_key)] += rows
        for key, name in by_key.items():
            spellings[key][name] += rows

    announced = {
        key: _spellings_to_announce(key, counts, min_count)
        for key, counts in spellings.items()
        if counts.total() >= min_count and key not in BLANK_MARKS
    }
    known = announced.keys() | {key for key in spellings if key in parse.known}
    sets_by_name = Counter(key for keys in rows_by_set for key in keys)
    return Vocabulary(
        announced=tuple(name for key in sorted(announced) for name in announced[key]),
        held=Counter({key: counts.total() for key, counts in spellings.items()}),
        exact=sum(rows for keys, rows in rows_by_set.items() if len(keys) == 1),
        ambiguous=sum(rows for keys, rows in rows_by_set.items() if len(keys) > 1),
        blank=rows_by_set[frozenset()],
        blank_words=written_blanks,
        unannounced=sum(rows for keys, rows in rows_by_set.items() if not keys <= known),
        inseparable=any(
            len(keys) > 1 and keys <= known and all(sets_by_name[key] == 1 for key in keys)
            for keys in rows_by_set
        ),
    )


def _words_for_blank(cells: list[list[Value]], parse: CellParser) -> set[str]:
    """Return the words that mean a blank in this column.

    NA is a class if it is declared, is one of a cell's candidates, or stands among codes like EU.
    """
    candidates = {loose_key(name) for names in cells if len(names) > 1 for name in names}
    words = {word for word in BLANK_WORDS if word not in candidates and word not in parse.known}
    if any(_REGION_CODE.fullmatch(str(name)) for names in cells for name in names):
        words.discard("na")
    return words


def _spellings_to_announce(key: str, counts: Counter[Value], min_count: int) -> list[Value]:
    """Return a name's commonest spelling, or each spelling of a code such as AA, Aa and aa."""
    by_case: defaultdict[str, list[Value]] = defaultdict(list)
    for name in sorted(counts, key=lambda n: (isinstance(n, str), -counts[n], str(n).swapcase())):
        by_case[exact_key(name)].append(name)
    common = [names[0] for names in by_case.values() if sum(counts[n] for n in names) >= min_count]
    if len(common) > 1 and len(key) <= _LONGEST_CODE and key not in TRUE_WORDS + FALSE_WORDS:
        return common
    return next(iter(by_case.values()))[:1]
