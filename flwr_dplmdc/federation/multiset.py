"""Texts as a table of integers, so that a masked sum can unite sets without showing who held what.

The table is an invertible Bloom lookup table (Goodrich and Mitzenmacher 2011, arXiv:1101.2245).
Each text is cut into records, and each record is added to one cell in each of a few rows. A cell
that holds only copies of one record gives it back, and taking it out frees further cells.
"""

import hashlib
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

# Each is tried in turn, until one holds the records: about three for each of its cells.
SIZES = (128, 1024, 8192, 65536)

_N_ROWS = 4
_ID_BYTES, _PLACE_BYTES, _TEXT_BYTES = 8, 2, 22
_RECORD_WORDS = (_ID_BYTES + _PLACE_BYTES + _TEXT_BYTES) // 4
# A cell holds the sums of: 1, the weight, a check on the record, and the record's words.
_WIDTH = 3 + _RECORD_WORDS
_EACH_ROW = np.arange(_N_ROWS)


def encode(weights: Mapping[str, int], n_cells: int) -> np.ndarray:
    """Return the table of these texts, which hold no NUL. Tables of one size can be added up."""
    table = np.zeros((_N_ROWS, n_cells, _WIDTH), np.int64)
    for text, weight in weights.items():
        data = text.encode()
        identity = hashlib.sha256(data).digest()[:_ID_BYTES]
        for place, start in enumerate(range(0, len(data), _TEXT_BYTES)):
            piece = data[start : start + _TEXT_BYTES].ljust(_TEXT_BYTES, b"\0")
            record = identity + place.to_bytes(_PLACE_BYTES) + piece
            check, cells = _hash(record, n_cells)
            table[_EACH_ROW, cells] += [1, weight, check, *np.frombuffer(record, "<u4")]
    return table


def decode(total: np.ndarray) -> dict[str, tuple[int, int]] | None:
    """Return each text's number of holders and their weight, or None if the table is too full."""
    table = total.astype(np.int64)
    pieces: defaultdict[bytes, list[bytes]] = defaultdict(list)
    counts = {}
    waiting = np.argwhere(table[:, :, 0]).tolist()
    while waiting:
        row, cell = waiting.pop()
        own = table[row, cell].copy()
        n_holders, weight, check = own[:3].tolist()
        if n_holders <= 0 or (own[2:] % n_holders).any():
            continue
        record = (own[3:] // n_holders).astype("<u4").tobytes()
        expected, cells = _hash(record, table.shape[1])
        if check == n_holders * expected and cells[row] == cell:
            table[_EACH_ROW, cells] -= own
            waiting += np.column_stack([_EACH_ROW, cells]).tolist()
            pieces[record[:_ID_BYTES]].append(record[_ID_BYTES:])
            counts[record[:_ID_BYTES]] = n_holders, weight
    if table.any():
        return None
    texts = {key: b"".join(p[_PLACE_BYTES:] for p in sorted(own)) for key, own in pieces.items()}
    return {text.rstrip(b"\0").decode(): counts[key] for key, text in texts.items()}


def _hash(record: bytes, n_cells: int) -> tuple[int, np.ndarray]:
    words = np.frombuffer(hashlib.sha256(record).digest(), "<u4")
    return int(words[_N_ROWS]), words[:_N_ROWS] % n_cells
