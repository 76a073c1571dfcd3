"""Which encoding a text file has, among those that spreadsheets and editors write."""

from pathlib import Path

from charset_normalizer import from_bytes

from flwr_dplmdc.tables.errors import file_error

UTF8, WINDOWS = "utf_8", "cp1252"


def encoding_of(sample: bytes, path: Path) -> str:
    # With nothing to take statistics of, the first encoding that decodes the sample wins. Rows of
    # codes look messy in any encoding, and the statistics could talk valid UTF-8 out of it.
    match = from_bytes(
        sample, chunk_size=0, cp_isolation=[UTF8, "utf_16", WINDOWS], preemptive_behaviour=False
    ).best()
    if match is None:
        raise file_error(path, "is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    return match.encoding


def encoding_notes(encoding: str) -> tuple[str, ...]:
    """Other code pages cannot be told from Windows-1252, so the user hears of the choice."""
    note = "the file is read as Windows-1252. If its accents come out wrong, save it as UTF-8."
    return (note,) if encoding == WINDOWS else ()
