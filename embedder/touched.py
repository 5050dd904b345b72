"""Finds the rows that a few events touched, without a pass over a large table."""

import numpy as np

from horocast.kernels.compiled import Array, ids

_SCAN_FROM = 32  # Sorting an id takes about this many times as long as looking at a row.


class Touched:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._parts: list[Array] | None = [np.zeros(0, np.int32)]
        self._count = 0

    def add(self, rows: Array, size: int) -> None:
        """These rows of a table of this size. They may repeat, and -1 is none."""
        self._count += rows.size + 1
        if self._count * _SCAN_FROM > size:
            self._parts = None
        elif self._parts is not None:
            self._parts.append(rows[rows >= 0])

    def where(self, column: Array) -> Array:
        """The rows that are above 0 in this column, in order. All of them must have been added."""
        if self._parts is None:
            return ids(np.flatnonzero(column > 0))
        rows = np.sort(np.concatenate(self._parts))
        return ids(rows[(column[rows] > 0) & (np.diff(rows, prepend=-1) > 0)])
