"""The history's storage: one array of decayed tallies, found by key. Each row may own a list.

| Key (a, b, c)                | Tallies the events of      | Its members and list           |
|------------------------------|----------------------------|--------------------------------|
| low id, high id, directed    | a link, as `low` sees it   | its events; its latest periods |
| low id, high id, PAIR        | two nodes                  | their links' relations         |
| node, ROLE, directed         | a node in one relation     | the nodes at the other end     |
| node, NODE, 0                | a node                     | its neighbours                 |
| node, END, direction         | a node as source or target | its links; the latest nodes    |
| node, REPERTOIRE, 0          | new links that it made     | its directed relations         |
| node, SEQUELS, 0             | targets that came near it  | those targets                  |
| -1, RELATION, directed       | a relation                 | its targets                    |
| -1, LATEST, directed         | the same                   | its latest targets             |

A directed relation is `2 * relation`, plus 1 as seen from the target. Most pairs have one link,
which then stands for the pair too. Row 0 stays empty and means "absent".

A row's first change in a period leaves a copy of it in `before`, so readers can have the history
as of the last boundary. Times are in periods: 7.5 is the middle of period 7.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from horocast.forecaster.arrays import Ids, Longs
from horocast.forecaster.compiled import DoubleMatrix, f32, inline, inner, load, record
from horocast.kernels.compiled import prefetch
from horocast.kernels.simd import exp2

HALF_LIVES = (1 / 512, 1 / 32, 0.5, 2.0, 8.0, 32.0, 128.0, np.inf)
FAST, MEDIUM, SLOW, EVER = 3, 4, 5, 7  # positions in HALF_LIVES
_RATES = (1 / np.array(HALF_LIVES)).astype(np.float32)

PAIR = -1
ROLE, NODE, END, REPERTOIRE, SEQUELS, RELATION, LATEST = range(-7, 0)
NEW, COPY, UNUSED = -1, -2, -3  # in `before`, which is 0 in a row that the period has not changed

ROW = np.dtype(
    [
        ("counts", np.float32, len(HALF_LIVES)),  # decayed up to `last`
        ("last", np.float64),
        ("periods", np.int64),  # bit k: there was an event k periods before that of `last`
        *[("a", np.int32), ("b", np.int32), ("c", np.int32)],
        ("before", np.int32),
        ("members", np.int32),  # 0 in a row that is empty
        ("span", np.int32),  # periods from its first event to its last
        *[("start", np.int32), ("size", np.int16), ("room", np.int16)],  # of its list
    ]
)
# An item's counts are decayed up to the start of the period of its row's `last`.
ITEM = np.dtype([("id", np.int32), ("fast", "f4"), ("slow", "f4"), ("ever", "f4")])
# Sums over a row's weighted events: 1, the sign, the logarithm of the size, and its square.
WEIGHED, SIGN, SIZE, SQUARE, WEIGHT_SUMS = range(5)
# Positions in `totals`. The last ones hold the first free block of each power of two.
ROWS, FREE_ROW, INDEXED, LINKS, REPEATS, CHANGED, ITEMS, FREE_BLOCKS = range(8)
DEPTHS = 3  # of `warm`
LONGEST_LIST = 2048
TOTALS = FREE_BLOCKS + LONGEST_LIST.bit_length()

Row = Annotated[Any, record(ROW)]
Rows = Annotated[Any, record(ROW)[::1]]
Items = Annotated[Any, record(ITEM)[::1]]


class Store(NamedTuple):
    rows: Rows
    slots: Longs  # a hash table of 31 bits of each key, above its row's number
    items: Items
    weights: DoubleMatrix  # by row; only row 0 until an event has a weight
    changed: Ids  # the rows that the open period has changed
    totals: Longs


class View(NamedTuple):
    """The history for reading: as it is now, or `settled` as it was at the last boundary."""

    rows: Rows
    slots: Longs
    items: Items
    weights: DoubleMatrix
    settled: bool
    now: float  # what ages are measured from
    period: int  # the open one
    day: float  # in periods


@inline
def scramble(a: int, b: int, c: int) -> int:
    # Unsigned, because the compiler assumes that a signed product never overflows.
    mixed = np.uint64(a << 32 ^ b ^ c << 48 ^ c << 20) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64(mixed >> np.uint64(33))


@inline
def row_in(slot: int) -> int:
    return slot & 0xFFFFFFFF


@inline
def probe(rows: Rows, slots: Longs, a: int, b: int, c: int) -> int:
    """The slot that has this key, or the empty one where it would go."""
    tag, mask = scramble(a, b, c), len(slots) - 1
    at: int = tag & mask
    while slots[at]:
        if slots[at] >> 32 == tag:
            row = rows[row_in(slots[at])]
            if row.a == a and row.b == b and (row.c == c or c == PAIR):
                break
        at = (at + 1) & mask
    return at


@inline
def find(view: View, a: int, b: int, c: int) -> int:
    row: int = row_in(view.slots[probe(view.rows, view.slots, a, b, c)])
    if view.settled and view.rows[row].before:
        row = max(view.rows[row].before, 0)
    return row if view.rows[row].members else 0


@inner
def warm(view: View, a: int, b: int, c: int, depth: int) -> None:
    """Ask for the memory of a key's slot, at depth 1 of its row, and at depth 2 of its list.

    A pass over many keys at each depth lets their cache misses overlap.
    """
    at = scramble(a, b, c) & len(view.slots) - 1
    if depth == 0:
        prefetch(view.slots, at)
    elif depth == 1:
        prefetch(view.rows, row_in(view.slots[at]))
        prefetch(view.rows, row_in(view.slots[at + 1 & len(view.slots) - 1]))
    else:
        row = view.rows[find(view, a, b, c)]
        for item in range(0, min(row.size, 24), 4):
            prefetch(view.items, row.start + item)


@inline
def as_low_sees(node: int, directed: int, other: int) -> int:
    """A link's `c`. A self-loop is stored forwards, whichever way it is asked for."""
    return directed & ~1 if node == other else directed ^ (node > other)


@inline
def find_pair(view: View, node: int, other: int) -> int:
    return find(view, min(node, other), max(node, other), PAIR)


@inline
def link_of(view: View, pair: int, node: int, directed: int, other: int) -> int:
    """One link of a pair that `find_pair` gave."""
    c, row = as_low_sees(node, directed, other), view.rows[pair]
    if row.c == PAIR:
        return find(view, row.a, row.b, c)
    return pair if row.c == c else 0


@inline
def is_link(row: Row) -> bool:
    return row.b >= 0 and row.c >= 0


@inline
def decay(age: float) -> Any:
    """What is left of an event after so many periods, at each half-life."""
    return exp2(load(_RATES, 0) * f32(-age))


@inline
def counts_at(row: Row, time: float) -> Any:
    return load(row.counts, 0) * decay(time - row.last)
