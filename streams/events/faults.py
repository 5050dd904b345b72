"""Why a record is rejected."""

from typing import Any, NamedTuple

import numpy as np

from horocast.streams.arrays import Array


class Fault(NamedTuple):
    cause: str
    message: str


Faults = dict[int, Fault]  # by row; a row keeps the first that it gets


def blame(faults: Faults, mask: Array, cause: str, message: str) -> None:
    if np.count_nonzero(mask):
        fault = Fault(cause, message)
        for row in np.flatnonzero(mask).tolist():
            faults.setdefault(row, fault)


def faulty(faults: dict[int, Any], size: int) -> Array:
    mask = np.zeros(size, bool)
    if faults:
        mask[list(faults)] = True
    return mask


def first_faults(records: Array, skipped: Array, faults: Faults) -> Faults:
    """By record, the first fault of its events that are not skipped. `records` is in order."""
    found: Faults = {}
    for row in sorted(faults):
        if not skipped[row] and (record := int(records[row])) not in found:
            first, end = records.searchsorted([record, record + 1])
            place = f"event {row - first + 1} of {end - first}: " if end - first > 1 else ""
            found[record] = Fault(faults[row].cause, place + faults[row].message)
    return found
