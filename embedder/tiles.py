"""Packs walk segments into tiles, the unit that both training kernels take.

A tile is 16 node ids: walk nodes from the front, -1 in unused rows, and the negatives that they
share at the back. Each row also has a reach: it forms a pair, in both directions, with that many
rows before it.
"""

from typing import NamedTuple

from embedder.compiled import Array, below, inner, kernel, mix
from embedder.settings import TILE


class Tiles(NamedTuple):
    rows: Array  # int32 [tiles, 16]
    reach: Array  # uint8 [tiles, 16]


@kernel
def pack(
    nodes: Array,
    lengths: Array,
    known: Array,
    window: int,
    width: int,
    shard: int,
    shards: int,
    rows: Array,
    reach: Array,
) -> tuple[int, int]:
    """Fill `width` rows a tile from this shard's segments. Returns the tiles and the pairs.

    Every pair that has a new node is in exactly one tile. With no room in `rows`, only counts.
    """
    tile, used, pairs, end = -1, width, 0, 0
    for segment in range(len(lengths)):
        start, end = end, end + lengths[segment]
        # Neighbouring segments are often the two ends of one edge.
        if shards > 1 and (segment >> 1) % shards != shard:
            continue
        fresh = start + max(known[segment], 1)
        while fresh < end:
            first = max(start, fresh - window)
            if used + end - first > width:
                tile, used = tile + 1, 0
            last = min(end, first + width)
            if len(rows):
                for at in range(first, last):
                    span = min(at - start, window) if at >= fresh else 0
                    rows[tile, used + at - first], reach[tile, used + at - first] = nodes[at], span
                    pairs += 2 * span
            used, fresh = used + last - first, last
    return tile + 1, pairs


@inner
def _draw(recent: Array, seen: int, born: Array, bits: int) -> int:
    """One of the latest ends of edges, or -1 if its node has since been released."""
    serial = seen - 1 - below(bits, min(seen, len(recent)))
    node: int = recent[serial & (len(recent) - 1)]
    return node if born[node] <= serial else -1


@kernel
def add_negatives(
    rows: Array, width: int, recent: Array, seen: int, born: Array, key: int, visits: Array
) -> None:
    """Draw each tile's negatives by recent degree, and count every row's visits."""
    for tile in range(len(rows)):
        for row in range(width, TILE):
            if seen:
                rows[tile, row] = _draw(recent, seen, born, mix(key, tile * TILE + row))
        for row in range(TILE):
            if rows[tile, row] >= 0:
                visits[rows[tile, row]] += 1
