"""Which announced names are doubt between other classes, and which may be either."""

from collections.abc import Sequence

from flwr_dplmdc.tables.errors import as_toml, quoted
from flwr_dplmdc.tables.parsing.doubt import alternatives, negated
from flwr_dplmdc.tables.parsing.spelling import NUMBER, Lookup, Value
from flwr_dplmdc.tables.schema.options import Declaration

_ADJECTIVES = ("ant", "ent", "able", "ible", "ive", "ful")


def without_doubt(
    column: str, names: Sequence[Value], declaration: Declaration
) -> tuple[list[Value], list[str]]:
    """Return the classes among a label column's names, and a problem for each unclear name.

    A site that lacks one of the classes in "a or b" cannot tell, so it announces the whole text.
    """
    places, settled = Lookup(names), Lookup(declaration.names)
    known = Lookup({*names, *(typed for typed, meant in declaration.aliases if meant)})
    texts = [name for name in names if isinstance(name, str) and name not in settled]
    parts = {text: own for text in texts if len(own := alternatives(text)) > 1}
    among = {text: [part in known for part in own] for text, own in parts.items()}
    negations = {text: name for text in texts if (name := negated(text)) and name in known}
    doubt = {text for text, found in among.items() if all(found)} | negations.keys()
    classes = [name for name in names if name not in doubt]

    unclear: dict[str, list[Value]] = {}
    for text, own in parts.items():
        is_number, found = NUMBER.fullmatch(text), among[text]
        if all(found) if is_number else any(found) and not all(found) and _joins_equals(text, own):
            unclear[text] = [*own]
    for text, denied in negations.items():
        others = [name for name in classes if places.find(name) != places.find(denied)]
        # With one other class, people would write that. "Not significant" may be a finding.
        if others and (len(others) == 1 or denied.lower().endswith(_ADJECTIVES)):
            unclear[text] = others
        elif not others:
            classes.append(text)
    return [name for name in names if name in classes], [
        f"Label column {quoted(column)}: {quoted(text)} may be a class, or doubt between classes. "
        f"Under [columns.{as_toml(column)}] in the schema file, write "
        f"classes = [{as_toml(text)}] or aliases = {{ {as_toml(text)} = {as_toml(meant)} }}."
        for text, meant in unclear.items()
    ]


def _joins_equals(text: str, parts: list[str]) -> bool:
    """Tell "a, b" from a class with a remark, such as "yes, in part", or a date."""
    if "," in text and " or " not in text:
        return len({len(part.split()) for part in parts}) == 1
    return not (len(parts) == 3 and all(part.isdecimal() for part in parts) and len(text) > 7)
