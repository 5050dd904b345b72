"""Ordering a pool, and choosing the front of it that the network scores."""

import numpy as np

from horocast.forecaster.arrays import Floats
from horocast.forecaster.compiled import inner, stack_array
from horocast.forecaster.history.adding import NEIGHBOURS
from horocast.forecaster.history.catalogue import LINKED, STRANGER, Offer, may_offer
from horocast.forecaster.history.lists import ONGOING
from horocast.forecaster.history.rows import FAST, RELATION, ROLE, View, decay, find
from horocast.forecaster.ranker.paths import ENTRIES, POOL, Pool, enter
from horocast.kernels.compiled import AHEAD, prefetch
from horocast.kernels.simd import lane

# Scores are sorted by their leading bits, eight steps to a power of two, from 2 down.
_BUCKETS, _TOP_BITS, _DROPPED_BITS = 256, 128 << 3, 20
_counts, _buckets = stack_array(np.int32, _BUCKETS + 2), stack_array(np.int16, POOL)
_displaced = stack_array(np.int32, POOL)


@inner
def count_ongoing(view: View, node: int, directed: int) -> int:
    """About how many of a role's links happened in its last period. Lasting facts make many."""
    role, ongoing = view.rows[find(view, node, ROLE, directed)], 0
    kept = lane(decay(np.floor(view.now) - np.floor(role.last)), FAST)
    for at in range(role.start, role.start + role.size):
        ongoing += view.items[at].fast * kept >= ONGOING
    return ongoing


@inner
def own_links(view: View, node: int, directed: int, lasting: bool) -> int:
    return view.rows[find(view, node, ROLE, directed)].size if lasting else NEIGHBOURS


@inner
def order_pool(offer: Offer, pool: Pool, node: int, directed: int) -> int:
    """Sort the entries that may be offered, and return how many they are. Others score -1."""
    counts, buckets, size = _counts(), _buckets(), pool.sizes[ENTRIES]
    for bucket in range(_BUCKETS + 2):
        counts[bucket] = 0
    for number in range(1, size + 1):
        prefetch(offer.nodes, pool.entries[min(number + AHEAD, size)].node)
        entry = pool.entries[number]
        bits = int(np.float32(entry.score).view(np.int32)) >> _DROPPED_BITS
        bucket = min(max(_TOP_BITS - bits, 0), _BUCKETS - 1)
        if not may_offer(offer, node, directed, entry.node):
            bucket, entry.score = _BUCKETS, -1
        buckets[number] = bucket
        counts[bucket + 1] += 1
    for bucket in range(_BUCKETS):
        counts[bucket + 1] += counts[bucket]
    offered: int = counts[_BUCKETS]
    for number in range(1, size + 1):
        at = np.uint16(buckets[number])
        pool.order[np.uint32(counts[at])] = number
        counts[at] += 1
    return offered


@inner
def extend(
    view: View, offer: Offer, pool: Pool, node: int, directed: int, size: int, wanted: int
) -> int:
    """Add the relation's usual targets behind the `size` in order, until there are `wanted`."""
    relation = view.rows[find(view, -1, RELATION, directed)]
    for at in range(relation.start, relation.start + relation.size):
        if size >= wanted:
            break
        other, entries = view.items[at].id, pool.sizes[ENTRIES]
        if may_offer(offer, node, directed, other) and enter(pool, other, STRANGER) > entries:
            pool.order[size] = entries + 1
            size += 1
    return size


@inner
def choose(pool: Pool, size: int, width: int, fewest_new: int, places: Floats) -> None:
    """Bring the shortlist to the front, with `fewest_new` links for queries that want only those.

    Known nodes go first, as the network is quicker on like rows. `places` gets each one's place.
    """
    order, displaced, chosen, moved, at = pool.order, _displaced(), 0, 0, 0
    old = 0
    while at < size and chosen < width:
        linked = pool.entries[order[at]].standing == LINKED
        if linked and old >= width - fewest_new and size - at > width - chosen:
            displaced[moved] = order[at]
            moved += 1
        else:
            order[chosen] = order[at]
            chosen, old = chosen + 1, old + linked
        at += 1
    for k in range(moved):
        order[chosen + k] = displaced[k]
    line = 0
    for strangers in range(2):
        for k in range(chosen):
            entry = pool.entries[order[k]]
            if (entry.standing == STRANGER) == strangers:
                entry.line, displaced[line], places[line] = line, order[k], k
                line += 1
    for k in range(chosen):
        order[k] = displaced[k]
