"""The kernels of the id window: a ring of slots with two hash chains through it, newest first.

A slot is known by its position, which counts from 1 for ever. A link is the distance back to the
next slot of the chain, and one that reaches past the window ends it.
"""

from typing import Any

import numpy as np
from numba import njit

from horocast.streams.arrays import Array
from horocast.streams.intake.rows import ADD, DELETE, OFFSET_BITS, TRUNCATE, UPDATE

SWEEP = 6  # an op: a delete with no id, whose slot retracts the earlier ones of its triple
ANY_SCOPE = 2  # for ids that were stored before there were scopes, which are 0 or odd
FRESH, REPEAT, UNKNOWN, SUPERSEDED = range(4)
BY_ID, BY_EDGE = 0, 1


@njit(cache=True, nogil=True)
def check(
    slots: Array, weights: Array, heads: Array, window: int, count: int, marks: Array, given: Array
) -> tuple[Array, Array, Any, int]:
    """Each mark's verdict and new position, the positions retracted, and the new count.

    `given` has the marks' weights and `weights` the slots'. Both are empty until there is one.
    """
    verdict, stored = np.zeros(len(marks), np.int8), np.zeros(len(marks), np.int64)
    retracted = [0]
    for i in range(len(marks)):
        mark, oldest = marks[i], max(count - window, 0)
        if mark.op == TRUNCATE:
            for at in range(oldest + 1, count + 1):
                if slots[(at - 1) % len(slots)].scope == mark.scope:
                    _retract(slots, heads, oldest, at, retracted)
        elif mark.op == DELETE:
            verdict[i] = _delete(slots, heads, oldest, mark, retracted)
        elif mark.op != SWEEP and mark.scope and _superseded(slots, heads, oldest, mark):
            verdict[i] = SUPERSEDED
        else:
            same = _find(slots, heads, oldest, mark.edge, mark.scope)
            repeat = same > 0 and mark.op != SWEEP and _stands(slots, heads, oldest, same)
            if repeat and mark.op == UPDATE and len(weights):
                old = weights[(same - 1) % len(slots)]
                repeat = old == given[i] or (np.isnan(old) and np.isnan(given[i]))
            if not repeat:
                stored[i] = same = count = count + 1
                slot = slots[(count - 1) % len(slots)]
                slot.id, slot.edge, slot.op = mark.id, mark.edge, SWEEP * (mark.op == SWEEP)
                slot.pair, slot.relation = mark.pair, mark.relation
                link(slots, heads, count, count + 1)
                if len(weights):
                    weights[(count - 1) % len(slots)] = given[i]
            slot = slots[(same - 1) % len(slots)]
            slot.order, slot.scope, verdict[i] = mark.order, mark.scope, REPEAT * bool(repeat)
            more = i + 1 < len(marks) and marks[i + 1].order == mark.order
            if mark.op == UPDATE and not (more and marks[i + 1].id == mark.id):
                _replace(slots, heads, oldest, mark, retracted)
    return verdict, stored, retracted, count


@njit(cache=True, nogil=True)
def link(slots: Array, heads: Array, start: int, end: int) -> None:
    """Put the slots at these positions at the heads of their chains."""
    for at in range(start, end):
        slot = slots[(at - 1) % len(slots)]
        bucket = _bucket(heads, slot.edge)
        slot.same_edge = min(at - heads[BY_EDGE, bucket], len(slots))
        heads[BY_EDGE, bucket] = at
        if slot.op != SWEEP:
            bucket = _bucket(heads, slot.id)
            slot.same_id = min(at - heads[BY_ID, bucket], len(slots))
            heads[BY_ID, bucket] = at


@njit(cache=True, nogil=True)
def _bucket(heads: Array, key: np.uint64) -> int:
    return int(np.int64(key & np.uint64(heads.shape[1] - 1)))


@njit(cache=True, nogil=True)
def _has_id(slot: Any, mark: Any) -> bool:
    return bool(slot.id == mark.id and slot.scope in (mark.scope, np.uint32(ANY_SCOPE)))


@njit(cache=True, nogil=True)
def _find(slots: Array, heads: Array, oldest: int, edge: np.uint64, scope: int) -> int:
    """The latest position of this edge, or 0."""
    at: int = heads[BY_EDGE, _bucket(heads, edge)]
    while at > oldest:
        slot = slots[(at - 1) % len(slots)]
        if slot.edge == edge and (slot.op == SWEEP or slot.scope in (scope, np.uint32(ANY_SCOPE))):
            return at
        at -= slot.same_edge
    return 0


@njit(cache=True, nogil=True)
def _stands(slots: Array, heads: Array, oldest: int, at: int) -> bool:
    slot = slots[(at - 1) % len(slots)]
    # An edge's hash is the sum of its triple's and its id's.
    return bool(
        slot.op == ADD and _find(slots, heads, oldest, slot.edge - slot.id, slot.scope) < at
    )


@njit(cache=True, nogil=True)
def _retract(slots: Array, heads: Array, oldest: int, at: int, retracted: list[int]) -> None:
    if _stands(slots, heads, oldest, at):
        slots[(at - 1) % len(slots)].op = DELETE
        retracted.append(at)


@njit(cache=True, nogil=True)
def _delete(slots: Array, heads: Array, oldest: int, mark: Any, retracted: list[int]) -> int:
    before = len(retracted)
    # One that names its whole edge is spared the walk over an id that many edges share.
    found = _find(slots, heads, oldest, mark.edge, mark.scope)
    if found > 0:
        _retract(slots, heads, oldest, found, retracted)
    at = 0 if found > 0 else heads[BY_ID, _bucket(heads, mark.id)]
    while at > oldest:
        slot = slots[(at - 1) % len(slots)]
        pair = mark.pair == 0 or mark.pair == slot.pair
        if _has_id(slot, mark) and pair and (mark.relation == 0 or mark.relation == slot.relation):
            found = at
            _retract(slots, heads, oldest, at, retracted)
        at -= slot.same_id
    if len(retracted) > before:
        return FRESH
    return REPEAT if found else UNKNOWN


@njit(cache=True, nogil=True)
def _superseded(slots: Array, heads: Array, oldest: int, mark: Any) -> bool:
    """Whether a later change to this row of a table was dated earlier, and so went first."""
    at = heads[BY_ID, _bucket(heads, mark.id)]
    while at > oldest:
        slot = slots[(at - 1) % len(slots)]
        same_partition = slot.order >> OFFSET_BITS == mark.order >> OFFSET_BITS
        if _has_id(slot, mark) and same_partition and slot.order > mark.order:
            return True
        at -= slot.same_id
    return False


@njit(cache=True, nogil=True)
def _replace(slots: Array, heads: Array, oldest: int, mark: Any, retracted: list[int]) -> None:
    """Retract the id's edges that are not this update's, and unlink them to keep chains short."""
    bucket = _bucket(heads, mark.id)
    at, kept = heads[BY_ID, bucket], 0
    while at > oldest:
        slot = slots[(at - 1) % len(slots)]
        following = at - slot.same_id
        if not _has_id(slot, mark) or slot.order == mark.order:
            kept = at
        else:
            _retract(slots, heads, oldest, at, retracted)
            if kept:
                slots[(kept - 1) % len(slots)].same_id = min(kept - following, len(slots))
            else:
                heads[BY_ID, bucket] = max(following, 0)
        at = following
