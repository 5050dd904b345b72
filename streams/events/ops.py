"""What an event does."""

import numpy as np
import pyarrow as pa

from horocast.streams.arrays import Array
from horocast.streams.events.columns import to_numpy, valid
from horocast.streams.events.faults import Fault, Faults

UNKNOWN, ADD, DELETE, FORGET, TICK = range(-1, 4)
_OPS = {"add": ADD, "delete": DELETE, "forget": FORGET, "tick": TICK}


def code_ops(column: pa.Array, codes: dict[str, int], default: int) -> Array:
    """Each value's code: `default` for null, and UNKNOWN for one that has none."""
    if column.null_count == len(column):
        return np.full(len(column), default, np.int8)
    coded = column.dictionary_encode()
    known = np.array([*(codes.get(op, UNKNOWN) for op in coded.dictionary.to_pylist()), default])
    op: Array = known.astype(np.int8)[np.where(valid(column), to_numpy(coded.indices), -1)]
    return op


def read_ops(column: pa.Array, faults: Faults) -> Array:
    op = code_ops(column, _OPS, ADD)
    for row in (op == UNKNOWN).nonzero()[0].tolist():
        message = f"op is add, delete, forget or tick, not {column[row].as_py()!r:.60}"
        faults.setdefault(row, Fault("unknown_op", message))
    return op
