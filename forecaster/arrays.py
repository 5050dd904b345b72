"""Arrays indexed by node or relation id, which grow as ids appear."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int32]
Longs = NDArray[np.int64]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Flags = NDArray[np.bool_]
Records = NDArray[np.void]
State = dict[str, np.ndarray]
Array = TypeVar("Array", bound=NDArray[Any])

NO_IDS = np.zeros(0, np.int32)


def grown(array: Array, length: int, fill: float = 0) -> Array:
    """The array, or a longer copy. Doubling amortises the copy, and spare pages cost nothing."""
    if length <= len(array):
        return array
    longer: Any = np.zeros((max(length, 2 * len(array)), *array.shape[1:]), array.dtype)
    # Bytes copy at the speed of memory; records would go field by field.
    longer.reshape(-1).view(np.uint8)[: array.nbytes] = array.reshape(-1).view(np.uint8)
    if fill:
        longer[len(array) :] = fill
    result: Array = longer
    return result


def ids(values: Any) -> Ids:
    """A private, writable copy: callers may pass views of Kafka messages."""
    return np.array(values, np.int32)


def pack(high: np.ndarray, low: np.ndarray) -> Longs:
    keys: Longs = high.astype(np.int64) << 32 | low
    return keys


def unpack(keys: Longs) -> tuple[Ids, Ids]:
    return (keys >> 32).astype(np.int32), keys.astype(np.int32)


def position(keys: Longs, wanted: Longs) -> Longs:
    """Where each wanted key is among the sorted `keys`, or -1."""
    at = np.searchsorted(keys, wanted)
    return np.where(np.append(keys, np.iinfo(np.int64).max)[at] == wanted, at, -1)
