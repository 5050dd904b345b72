"""Packs walk segments into tiles, the unit that both training kernels take.

A tile is 16 node ids: walk nodes from the front, -1 in unused rows, and the negatives that they
share at the back. Each row also has a reach: it forms a pair, in both directions, with that many
rows before it.
"""

from typing import NamedTuple

from horocast.kernels.compiled import Array, kernel

RUN = 16
"""Shards take segments in runs, since the two walks of an edge learn best in one tile."""


class Tiles(NamedTuple):
    rows: Array  # int32 [tiles, 16]
    reach: Array  # uint8 [tiles, 16]
    degrees: Array  # int16 [tiles, 16], capped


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
    runs_to_wait = shard + 1
    for segment in range(len(lengths)):
        start, end = end, end + lengths[segment]
        if segment % RUN == 0:
            runs_to_wait = (runs_to_wait or shards) - 1
        if runs_to_wait:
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
