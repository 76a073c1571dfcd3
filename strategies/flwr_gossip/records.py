"""NumPy arrays to Flower's records and back, in Flower's own format.

``Array(values)`` and ``Array.numpy()`` write and parse an .npy header each time, which costs more
than mixing a small model does. A run sends the same few shapes throughout, so headers are cached.
"""

from collections.abc import Mapping
from functools import lru_cache
from io import BytesIO

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, MetricRecord, RecordDict

from flwr_gossip.npz import Arrays as Arrays


@lru_cache(maxsize=4096)
def _template(dtype: np.dtype | str, shape: tuple[int, ...]) -> tuple[str, bytes]:
    buffer = BytesIO()
    fields = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer, fields)
    return str(dtype), buffer.getvalue()


def to_record(arrays: Mapping[str, np.ndarray]) -> ArrayRecord:
    """Serialise named arrays."""
    record = ArrayRecord()
    for key, given in arrays.items():
        values = np.asarray(given)
        dtype, header = _template(values.dtype, values.shape)
        data = b"".join((header, values.ravel().view(np.uint8).data))
        record[key] = Array(dtype, values.shape, "numpy.ndarray", data)
    return record


def from_record(record: ArrayRecord) -> Arrays:
    """Return the record's arrays. They may be read-only views of its bytes."""
    return {key: _view(array) for key, array in record.items()}


def _view(array: Array) -> np.ndarray:
    _, header = _template(array.dtype, tuple(array.shape))
    if not array.data.startswith(header):
        return array.numpy()
    return np.frombuffer(array.data, array.dtype, offset=len(header)).reshape(array.shape)


def metrics_in(content: RecordDict) -> MetricRecord:
    """Return a reply's MetricRecord, under whichever key it has, or an empty one."""
    return next((r for r in content.values() if isinstance(r, MetricRecord)), MetricRecord())


def count_bytes(content: RecordDict) -> int:
    """Return the size of a message's keys and values, without the transport's framing."""
    size = 0
    for record in content.values():
        if not isinstance(record, ConfigRecord):
            size += record.count_bytes()
            continue
        # ConfigRecord.count_bytes raises on an empty string or list.
        for key, value in record.items():
            items = value if isinstance(value, list) else [value]
            size += len(key) + sum(len(v) if isinstance(v, str | bytes) else 8 for v in items)
    return size
