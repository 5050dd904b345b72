"""The history's storage: one array of decayed tallies, found by key and linked in recency lists.

A row tallies one of these, and owns a list of other rows, the most recently touched first:

| Kind       | Key                                        | Its list                   |
|------------|--------------------------------------------|----------------------------|
| LINK       | pair row, relation as the lower id sees it |                            |
| PAIR       | lower id, higher id                        | its links                  |
| ROLE       | node, directed relation                    | its links                  |
| NODE       | node                                       | its pairs                  |
| RELATION   | directed relation                          | the roles of its *targets* |
| TYPE       | type                                       | its nodes                  |
| REPERTOIRE | node                                       | its roles                  |

A row can be in three lists, so a list's *item* is `4 * row + lane`. Links and pairs use lane 0
for the lower id's list and lane 1 for the higher's. Row 0 stays empty and stands for "absent".
"""

from collections.abc import Callable
from typing import Annotated, Any, get_type_hints

import numba
import numpy as np
from numpy.typing import NDArray

from horocast.forecaster.model import Flags, Floats, Ids, Longs

HALF_LIVES = (0.5, 2.0, 8.0, 32.0, 128.0, np.inf)  # in periods
SCALES = len(HALF_LIVES)
MAX_AGE = 4095
_EXACT = np.exp2(-np.arange(MAX_AGE + 1)[:, None] / np.array(HALF_LIVES))
# Flushed to zero, since products of tiny factors would be slow subnormals.
DECAY = np.where(_EXACT < 1e-7, 0, _EXACT).astype(np.float32)
# Mixed so, the exponentials make a power law: about 1 / √age.
STRENGTH = DECAY * np.array([1.0, 0.5, 0.25, 0.12, 0.05, 0.01], np.float32)

LINK, PAIR, ROLE, NODE, RELATION, TYPE, REPERTOIRE = range(1, 8)
REPERTOIRE_LANE, PAIR_LANE = 1, 2
FIELD = (1 << 30) - 1

ROW = np.dtype(
    [
        ("key", np.int64),  # 0 in a free row
        ("last", np.int64),
        ("counts", np.float32, SCALES),  # decayed up to `last`
        ("head", np.int32),
        ("members", np.int32),  # the length of its list; for a link, its events
        ("neighbours", np.int32, 6),  # the previous and next item, for each lane
        ("periods", np.int64),  # bit k: there was an event k periods before `last`
        ("first", np.int64),
        ("entry", np.int64),  # a link's latest ledger entry; a node's type
    ]
)
# Positions in `totals`.
USED, FREE, LIVE_LINKS, ENTRIES = range(4)

Records = NDArray[np.void]
# Inside a kernel, a record's fields are attributes, which numpy's types cannot express.
Rows = Annotated[Any, numba.from_dtype(ROW)[::1]]
IdMatrix = Annotated[Ids, numba.int32[:, ::1]]
FloatMatrix = Annotated[Floats, numba.float32[:, ::1]]
FlagMatrix = Annotated[Flags, numba.boolean[:, ::1]]
_NUMBA_TYPES = {
    int: numba.int64,
    float: numba.float32,
    Ids: numba.int32[::1],
    Longs: numba.int64[::1],
    Floats: numba.float32[::1],
    Flags: numba.boolean[::1],
}
# numba converts between Python's and numpy's scalars at every call, which mypy cannot follow.
Kernel = Callable[..., Any]


def kernel(function: Kernel) -> Kernel:
    """Compile for the annotated types alone: each extra specialisation lengthens the first run.

    Kernels allocate nothing, so they do without reference counts. Those whose names start with an
    underscore, or that are marked `inner`, can only be called from other kernels.
    """
    return _compile(function, function.__name__.startswith("_"))


def inner(function: Kernel) -> Kernel:
    return _compile(function, True)


def _compile(function: Kernel, hidden: bool) -> Kernel:
    hints = get_type_hints(function, include_extras=True)
    del hints["return"]
    types = tuple(_NUMBA_TYPES.get(hint) or hint.__metadata__[0] for hint in hints.values())
    options: dict[str, Any] = {
        "no_cpython_wrapper": hidden,
        "no_cfunc_wrapper": True,
        "_nrt": False,
    }
    return numba.njit(types, nogil=True, cache=True, error_model="numpy", **options)(function)


@inner
def make_key(kind: int, a: int, b: int) -> int:
    return kind << 60 | a << 30 | b


@inner
def scramble(key: int) -> int:
    """31 well-mixed bits. An index entry is these, above the row's number."""
    # Unsigned, because the compiler assumes that a signed product never overflows.
    mixed = np.uint64(key ^ key >> 29) * np.uint64(0x9E3779B97F4A7C15)
    return np.int64(mixed >> np.uint64(33))  # type: ignore[return-value]


@inner
def _probe(rows: Rows, index: Longs, key: int) -> int:
    tag, mask = scramble(key), len(index) - 1
    at = tag & mask
    while index[at] and (index[at] >> 32 != tag or rows[index[at] & FIELD].key != key):
        at = (at + 1) & mask
    result: int = at
    return result


@kernel
def find(rows: Rows, index: Longs, kind: int, a: int, b: int) -> int:
    return int(index[_probe(rows, index, make_key(kind, a, b))] & FIELD)


@inner
def find_link(rows: Rows, index: Longs, node: int, directed: int, other: int) -> int:
    pair = find(rows, index, PAIR, min(node, other), max(node, other))
    # A self-loop is stored forwards, whichever way it is asked for.
    stored = directed & ~1 if node == other else directed ^ (node > other)
    return find(rows, index, LINK, pair, stored) if pair else 0


@inner
def intern(rows: Rows, index: Longs, totals: Longs, kind: int, a: int, b: int) -> int:
    key = make_key(kind, a, b)
    at = _probe(rows, index, key)
    if not index[at]:
        row = totals[FREE]
        if row:
            totals[FREE] = rows[row].entry
        else:
            row = totals[USED]
            totals[USED] += 1
        rows[row] = rows[0]
        rows[row].key = key
        index[at] = scramble(key) << 32 | row
    return int(index[at] & FIELD)


@inner
def free(rows: Rows, index: Longs, totals: Longs, row: int) -> None:
    mask = len(index) - 1
    hole = _probe(rows, index, rows[row].key)
    at = (hole + 1) & mask
    while index[at]:  # shift back the entries that probed past the hole
        if (at - (index[at] >> 32)) & mask >= (at - hole) & mask:
            index[hole] = index[at]
            hole = at
        at = (at + 1) & mask
    index[hole] = 0
    rows[row] = rows[0]
    rows[row].entry = totals[FREE]
    totals[FREE] = row


@kernel
def reindex(rows: Rows, index: Longs, used: int) -> None:
    for row in range(1, used):
        key = rows[row].key
        if key:
            index[_probe(rows, index, key)] = scramble(key) << 32 | row


@inner
def following(rows: Rows, item: int) -> int:
    return int(rows[item >> 2].neighbours[2 * (item & 3) + 1])


@inner
def detach(rows: Rows, owner: int, item: int) -> None:
    """Take an item out of its owner's list, if it is in it."""
    around, lane = rows[item >> 2].neighbours, 2 * (item & 3)
    before, after = around[lane], around[lane + 1]
    if before:
        rows[before >> 2].neighbours[2 * (before & 3) + 1] = after
    elif rows[owner].head == item:
        rows[owner].head = after
    else:
        return
    if after:
        rows[after >> 2].neighbours[2 * (after & 3)] = before
    around[lane] = around[lane + 1] = 0
    rows[owner].members -= 1


@inner
def promote(rows: Rows, owner: int, item: int) -> None:
    detach(rows, owner, item)
    after = rows[owner].head
    rows[item >> 2].neighbours[2 * (item & 3) + 1] = after
    if after:
        rows[after >> 2].neighbours[2 * (after & 3)] = item
    rows[owner].head = item
    rows[owner].members += 1


@inner
def far_node(rows: Rows, item: int) -> int:
    """The node that an item leads to, from its list's owner."""
    key = rows[item >> 2].key
    if key >> 60 == LINK:
        key = rows[key >> 30 & FIELD].key
    return int((key if key >> 60 == PAIR and not item & 1 else key >> 30) & FIELD)


@inner
def age(rows: Rows, row: int, now: int) -> int:
    """Whole periods between a row's last event and the open period `now`."""
    return int(min(max(now - 1 - rows[row].last, 0), MAX_AGE)) if row else MAX_AGE


@inner
def strength(rows: Rows, row: int, now: int) -> float:
    elapsed, counts, total = age(rows, row, now), rows[row].counts, np.float32(0)
    for scale in range(SCALES):
        total += counts[scale] * STRENGTH[elapsed, scale]
    return total  # type: ignore[return-value]


@inner
def keep_best(values: Floats, items: Ids, size: int, limit: int, value: float, item: int) -> int:
    """Insert into a best-first list of at most `limit`, and return its size. Earlier wins a tie."""
    if size == limit and value <= values[size - 1]:
        return size
    at = min(size, limit - 1)
    while at and values[at - 1] < value:
        values[at], items[at] = values[at - 1], items[at - 1]
        at -= 1
    values[at], items[at] = value, item
    return min(size + 1, limit)
