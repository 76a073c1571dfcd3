"""What an .xlsx sheet's XML shows and the library does not: unsaved formulas, and stray cells."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from flwr_dplmdc.tables.errors import file_error

MOST_XML_BYTES = 2**31
# The library holds a sheet's whole rectangle. Beyond this many cells, it must not be all but empty.
SMALL_RECTANGLE = 1_000_000
_DIMENSION = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_FILLED = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>/]*><(?:f|v|is)\b')
_UNSAVED = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f\b(?:[^>]*/>|[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


@dataclass(frozen=True)
class SheetFaults:
    size: int = 0  # of the XML
    stray_cell: str = ""
    unsaved_formula: str = ""


def sheet_faults(path: Path) -> dict[str, SheetFaults]:
    """Return each sheet's faults by its name, and nothing for another kind of workbook."""
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as book:
        if sum(part.file_size for part in book.infolist()) > MOST_XML_BYTES:
            raise file_error(path, "unpacks to over 2 GB; save it as CSV")
        if "xl/workbook.xml" not in book.namelist():
            return {}
        links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
        parts = {link.get("Id"): link.get("Target", "") for link in links}
        faults = {}
        for sheet in ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
            part = next(parts[value] for key, value in sheet.items() if key.endswith("}id"))
            xml = book.read(part[1:] if part.startswith("/") else f"xl/{part}")
            unsaved = _UNSAVED.search(xml) if b"><f" in xml else None
            cell = unsaved[1].decode() if unsaved else ""
            faults[sheet.get("name", "")] = SheetFaults(len(xml), _stray_cell(xml), cell)
    return faults


def _stray_cell(xml: bytes) -> str:
    most = max(SMALL_RECTANGLE, len(xml))
    # The stated size counts cells that are only formatted, so a large one proves nothing.
    if (stated := _DIMENSION.search(xml)) and 1 < _column(stated[1]) * int(stated[2]) <= most:
        return ""
    cells = _FILLED.findall(xml)
    columns = {letters: _column(letters) for letters in {letters for letters, _ in cells}}
    if max(columns.values(), default=0) * int(cells[-1][1] if cells else 0) <= most:
        return ""
    return b"".join(max(cells, key=lambda cell: columns[cell[0]] * int(cell[1]))).decode()


def _column(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**i for i, letter in enumerate(letters[::-1]))
