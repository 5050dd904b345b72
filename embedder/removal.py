"""Kernels that take edges out of the graph. Each returns how many halves it removed.

A removed half is marked dead where it lies, so that a deletion does not cost a hub its whole
list. The list is compacted once the dead are a fixed share of it.
"""

from typing import Any

import numpy as np

from horocast.embedder.adjacency import (
    DEAD,
    KIND,
    OUTGOING,
    RELATION_SHIFT,
    first_beyond,
    free_block,
    move,
    rewind,
    rewrite,
    span_at,
)
from horocast.kernels.compiled import Array, inner, kernel


@inner
def _kill(halves: Array, node: Any, at: int, end: int) -> None:
    """Move the half `at` among the dead of its group, which stops at `end`."""
    for kind in range(halves[at].label & KIND, DEAD):
        last = first_beyond(halves, at + 1, end, kind) - 1
        move(halves, last, at)
        at = last
    halves[at].neighbour, halves[at].label = 0, DEAD
    node.dead += 1


@inner
def _key(half: Any) -> int:
    """A half's neighbour, relation and direction, as one number."""
    return int(np.int64(half.neighbour) << 32 | half.label & ~KIND)


@kernel
def times_of(nodes: Array, halves: Array, triples: Array, rows: Array, times: Array) -> int:
    """List each triple's edges by its row and their time, as far as there is room. Counts them."""
    count = 0
    for row in range(len(triples)):
        near, far = triples[row, 0], triples[row, 2]
        label = triples[row, 1] << RELATION_SHIFT | OUTGOING
        if nodes[far].tail - nodes[far].head < nodes[near].tail - nodes[near].head:
            near, far, label = far, near, label ^ OUTGOING
        node = nodes[near]
        for at in range(node.block + node.head, node.block + node.tail):
            if halves[at].label & KIND != DEAD and _key(halves[at]) == np.int64(far) << 32 | label:
                if count < len(rows):
                    rows[count], times[count] = row, halves[at].time
                count += 1
    return count


@kernel
def delete(
    nodes: Array,
    halves: Array,
    pruned: Array,
    marked: Array,
    owners: Array,
    times: Array,
    keys: Array,
    wanted: Array,
) -> int:
    """Remove so many halves of each key from its owner's group at that time.

    The rows are distinct and sorted, so a hub's group is scanned once for all of them. `marked`
    is false for every node, before and after.
    """
    removed = first = 0
    while first < len(owners):
        last, left = first, 0
        while last < len(owners) and (owners[last], times[last]) == (owners[first], times[first]):
            marked[keys[last] >> 32] = True
            left += wanted[last]
            last += 1
        node = nodes[owners[first]]
        start, end = span_at(halves, node, times[first])
        # Backwards, since killing moves living halves only towards the front.
        at = first_beyond(halves, start, end, DEAD - 1) - 1
        while left and at >= start:
            if marked[halves[at].neighbour]:
                row = _row_of(keys, first, last, _key(halves[at]))
                if row < last and keys[row] == _key(halves[at]) and wanted[row]:
                    _kill(halves, node, at, end)
                    wanted[row] -= 1
                    left, removed, pruned[owners[first]] = left - 1, removed + 1, True
            at -= 1
        for row in range(first, last):
            marked[keys[row] >> 32] = False
        first = last
    return removed


@inner
def _row_of(keys: Array, low: int, high: int, key: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def detach(nodes: Array, halves: Array, leaving: Array, owners: Array, times: Array) -> int:
    """Remove the halves that point at leaving nodes, from each owner's group at that time."""
    removed = 0
    for row in range(len(owners)):
        node = nodes[owners[row]]
        start, end = span_at(halves, node, times[row])
        for at in range(end - 1, start - 1, -1):
            if halves[at].label & KIND != DEAD and leaving[halves[at].neighbour]:
                _kill(halves, node, at, end)
                removed += 1
    return removed


@kernel
def tidy(
    nodes: Array, halves: Array, free: Array, oldest: Array, which: Array, before: float
) -> int:
    """Drop these nodes' halves from before a time, compact their lists and free empty blocks."""
    removed = 0
    for index in which:
        node = nodes[index]
        start, end = node.block + node.head, node.block + node.tail
        while start < end and halves[start].time < before:
            dead = halves[start].label & KIND == DEAD
            node.dead -= dead
            removed += not dead
            start += 1
        node.head = start - node.block
        if start < end:
            node.head_group = halves[start].group
        if node.dead and 8 * node.dead + 32 > end - start:
            rewind(node)
            rewrite(halves, node, start, end, start > end)
            node.dead = 0
        if node.head == node.tail:
            free_block(halves, free, node.block, node.capacity)
            rewind(node)
            node.capacity, oldest[index] = 0, np.inf
        else:
            oldest[index] = halves[node.block + node.head].time
    return removed


@inner
def linked(nodes: Array, halves: Array, one: int, other: int, time: float) -> bool:
    """Whether any edge still joins two nodes at exactly this time."""
    if nodes[other].tail - nodes[other].head < nodes[one].tail - nodes[one].head:
        one, other = other, one
    start, end = span_at(halves, nodes[one], time)
    while start < end and halves[start].label & KIND != DEAD:
        if halves[start].neighbour == other:
            return True
        start += 1
    return False
