"""Columns of numbers, and tables of them that grow."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]


def grown(table: Array, size: int) -> Array:
    """The table with room for `size` rows. New rows are zero; doubling amortises the copy."""
    if size <= len(table):
        return table
    larger = np.zeros((max(size, 2 * len(table)), *table.shape[1:]), table.dtype)
    larger[: len(table)] = table
    return larger


def objects(values: list[Any]) -> Array:
    """A column of Python objects, with tuples left whole."""
    return np.fromiter(values, object, len(values))
