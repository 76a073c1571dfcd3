"""ARFF files, dense or sparse, whose labels MEKA's -C or Mulan's XML file may mark."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import arff
import numpy as np
import pandas as pd

from flwr_dplmdc.tables.errors import TableError, listed
from flwr_dplmdc.tables.formats.charset import encoding_notes, encoding_of
from flwr_dplmdc.tables.table import Table


def read_arff(path: Path) -> Iterator[Table]:
    encoding = encoding_of(path.read_bytes(), path)
    with path.open(encoding=encoding) as file:
        content = arff.load(map(_plain_line, file))
    types = dict(content["attributes"])
    labels = _meka_labels(path, content["relation"], list(types)) or _mulan_labels(path)
    if missing := [name for name in labels if name not in types]:
        raise TableError(f"{path} lacks {listed(missing)}, which its XML file lists as labels.")
    declared = {
        name: tuple(values)
        for name, values in types.items()
        # A feature that is 0 or 1 is one number, not two categories.
        if isinstance(values, list) and (name in labels or sorted(values) != ["0", "1"])
    }
    frame = pd.DataFrame(content["data"], columns=list(types))
    if len(frame):
        rows = np.arange(len(frame)) + 1
        notes = encoding_notes(encoding)
        yield Table(frame, str(path), rows, tuple(labels), declared, notes=notes)


def _plain_line(line: str) -> str:
    """The parser takes neither a tab after a keyword nor a date, which can be read as text."""
    line = re.sub(r"^(@\w+)\t", r"\1 ", line.removeprefix("\ufeff"))
    return re.sub(r"(?i)^(@attribute\s+(?:'[^']*'|\"[^\"]*\"|\S+)\s+)date\b.*", r"\1string", line)


def _meka_labels(path: Path, relation: str, names: list[str]) -> list[str]:
    """-C 3 in the relation's name marks the first three columns, and -C -3 the last three."""
    marked = re.search(r"(?:^|[\s:])-C\s+(-?[0-9]+)", relation)
    count = int(marked[1]) if marked else 0
    if abs(count) >= len(names):
        raise TableError(f"{path}: -C {count} leaves no feature among {len(names)} attributes.")
    return names[count:] if count < 0 else names[:count]


def _mulan_labels(path: Path) -> list[str]:
    """The labels of scene.arff and of scene-train.arff are listed in scene.xml."""
    for stem in (path.stem, re.sub(r"[-_](train|test)[0-9]*$", "", path.stem)):
        if (listing := path.with_name(f"{stem}.xml")).is_file():
            try:
                labels = ElementTree.parse(listing).iterfind(".//{*}label")
            except ElementTree.ParseError as error:
                raise TableError(f"{listing} is not valid XML: {error}.") from error
            return [label.get("name", "") for label in labels]
    return []
