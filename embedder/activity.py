"""Kernels over what the trainer knows of each node besides its vector."""

import numpy as np

from horocast.embedder import equations
from horocast.embedder.equations import NEWCOMER_DEGREE
from horocast.embedder.settings import TILE
from horocast.kernels.compiled import AHEAD, Array, below, inner, kernel, mix, prefetch

ACTIVITY = np.dtype(
    [
        ("born", "i8"),  # How many ends of edges had been seen when the id was given out, or GONE.
        ("degree", "i4"),
        ("effort", "f4"),  # Its paces, summed over its tiles since the last reconcile or report.
    ]
)
GONE = np.iinfo(np.int64).max
MAX_DEGREE = np.iinfo(np.int16).max

pace = inner(equations.pace)


@kernel
def count(activity: Array, recent: Array, seen: int, ends: Array) -> None:
    """Note the ends of new edges. `recent` is a ring whose size is a power of two."""
    for index in range(len(ends)):
        prefetch(activity, ends[min(index + AHEAD, len(ends) - 1)])
        node = activity[ends[index]]
        node.degree = min(node.degree + 1, MAX_DEGREE)
        recent[(seen + index) & (len(recent) - 1)] = ends[index]


@kernel
def complete(
    activity: Array,
    recent: Array,
    seen: int,
    pool: int,
    key: int,
    boost: float,
    width: int,
    rows: Array,
    degrees: Array,
) -> None:
    """Give tiles their degrees and negatives, and add to each row's effort.

    Negatives are drawn from the latest `pool` ends of edges, so by recent degree. A draw whose node
    has since been released is left empty.
    """
    for tile in range(len(rows)):
        for row in range(width):
            prefetch(activity, rows[min(tile + 2, len(rows) - 1), row])
            if rows[tile, row] >= 0:
                node = activity[rows[tile, row]]
                degrees[tile, row] = node.degree
                node.effort += pace(node.degree, boost, NEWCOMER_DEGREE)
        for row in range(width, TILE if pool else width):
            serial = seen - 1 - below(mix(key, tile * TILE + row), pool)
            drawn = recent[serial & (len(recent) - 1)]
            if activity[drawn].born <= serial:
                rows[tile, row] = drawn
                activity[drawn].effort += 1
