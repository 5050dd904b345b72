"""The fused training step on the CPU: Eq. 7 to 11 for a tile at a time.

Distances and updates run on vectors as wide as an embedding. The coefficients between them run on
vectors with a lane for each row of the tile, laid out as bands: band b holds each row's pair with
the row b before it, and band TILE + n its pair with the negative in row n.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from embedder import equations, simd
from embedder.compiled import Array, grown, inner, kernel, prefetch
from embedder.equations import FAR, MAX_EXPONENT, MAX_NORM, MIN_SINH
from embedder.settings import TILE, TrainSettings
from embedder.simd import load, store, total
from embedder.tiles import Tiles

excess = inner(equations.excess)
sinh_squared = inner(equations.sinh_squared)
exp_distance = inner(equations.exp_distance)
misranking = inner(equations.misranking)
towards = inner(equations.towards)
shrinkage = inner(equations.shrinkage)

# Offsets into one scratch array. A band is padded with zeros, so that it can be loaded shifted.
BAND = 2 * TILE
ROOM, LOSS = BAND, 2 * BAND
APART, SINH, EXP, PULL, GAIN, GIVE = (3 * BAND + part * 2 * TILE * BAND for part in range(6))
SCRATCH = GIVE + 2 * TILE * BAND
LOSS_SAMPLE = 256
"""The loss is measured on one tile in this many."""
TILES_A_THREAD = 256


@inner
def _measure(work: Array, band: int, other_room: Any, flat: bool, absent: float) -> None:
    """Eq. 2 for one band. Pairs that are absent, or of a node with itself, get e^d = `absent`."""
    apart = load(work, APART + band)
    if flat:
        sinh = simd.sqrt(apart)
        power = simd.exp(simd.minimum(sinh, MAX_EXPONENT))
    else:
        z = excess(apart, load(work, ROOM), other_room)
        sinh = simd.sqrt(sinh_squared(z))
        power = exp_distance(z, sinh)
    present = apart > 0.0
    store(work, SINH + band, simd.maximum(sinh, MIN_SINH))
    store(work, EXP + band, power * present + (1.0 - present) * absent)
    store(work, PULL + band, 0.0)


@inner
def _descend(work: Array, band: int, pull: Any, other_room: Any, flat: bool) -> tuple[Any, Any]:
    """Eq. 9 and 10 for one band. Returns what each row, and its partner, loses of itself."""
    apart, sinh, room = load(work, APART + band), load(work, SINH + band), load(work, ROOM)
    pull = pull * (apart > 0.0)
    gain, give = towards(pull, sinh, room, other_room), towards(pull, sinh, other_room, room)
    store(work, GAIN + band, gain)
    store(work, GIVE + band, give)
    if flat:
        return gain, give
    return shrinkage(gain, apart, room), shrinkage(give, apart, other_room)


@inner
def _rank(work: Array, context: Any, width: int) -> Any:
    """Eq. 8: weigh each row's context against every negative."""
    pull = context * 0.0
    for band in range((TILE + width) * BAND, 2 * TILE * BAND, BAND):
        weight = misranking(context, load(work, EXP + band))
        store(work, PULL + band, load(work, PULL + band) - weight)
        pull = pull + weight
    return pull


@inner
def _loss(work: Array, bands: int, width: int) -> tuple[float, int]:
    """Eq. 7 summed over the tile, and its number of pairs."""
    loss, pairs = 0.0, 0
    for back in range(1, bands + 1):
        for row in range(back, width):
            context = work[EXP + back * BAND + row]
            if context > 0:
                pairs += 2
                for band in range(EXP + (TILE + width) * BAND, EXP + 2 * TILE * BAND, BAND):
                    first, second = work[band + row], work[band + row - back]
                    loss += np.log((1.0 + context / first) * (1.0 + context / second))
    return loss, pairs


@inner
def _commit(table: Array, node: int, step: Any, flat: bool) -> None:
    """Add a step to the table, where a node that is twice in a tile gets both. Then Eq. 11."""
    moved = load(table, node) + step
    squared = total(moved * moved)
    if squared > MAX_NORM**2 and not flat:
        moved = moved * (MAX_NORM / np.sqrt(squared))
    store(table, node, moved)


@kernel
def train(
    table: Array,
    rows: Array,
    reach: Array,
    width: int,
    rate: float,
    flat: bool,
    tile: Array,
    work: Array,
) -> tuple[float, int]:
    """Take one step for each tile. Returns the loss of a sample of pairs, and their number."""
    loss, sampled = 0.0, 0
    for index in range(len(rows)):
        nodes, spans, used, bands = rows[index], reach[index], 0, 0
        for row in range(TILE):
            prefetch(table, max(rows[min(index + 2, len(rows) - 1), row], 0))
            vector = load(table, max(nodes[row], 0))
            store(tile, row, vector)
            work[ROOM + row] = 1.0 if flat else 1.0 - total(vector * vector)
            used += row < width and nodes[row] >= 0
            bands = max(bands, spans[row])
            work[ROOM - 1 - row] = 1.0
        for back in range(1, bands + 1):
            store(work, APART + back * BAND, 0.0)
        for negative in range(width, TILE):
            store(work, APART + (TILE + negative) * BAND, 0.0)
        for row in range(used):
            vector = load(tile, row)
            for back in range(1, spans[row] + 1):
                gap = vector - load(tile, row - back)
                work[APART + back * BAND + row] = total(gap * gap)
            for negative in range(width, TILE):
                if nodes[negative] >= 0:
                    gap = vector - load(tile, negative)
                    work[APART + (TILE + negative) * BAND + row] = total(gap * gap)

        for back in range(1, bands + 1):
            _measure(work, back * BAND, load(work, ROOM - back), flat, np.float32(0))
        for negative in range(width, TILE):
            _measure(work, (TILE + negative) * BAND, work[ROOM + negative], flat, np.float32(FAR))
        for back in range(1, bands + 1):
            band = back * BAND
            store(work, PULL + band, _rank(work, load(work, EXP + band + back), width))
        if index % LOSS_SAMPLE == 0:
            tile_loss, pairs = _loss(work, bands, width)
            loss, sampled = loss + tile_loss, sampled + pairs
        lost = load(work, ROOM) * 0.0
        for back in range(1, bands + 1):
            band = back * BAND
            pull = _rank(work, load(work, EXP + band), width) + load(work, PULL + band - back)
            own, other = _descend(work, band, pull * rate, load(work, ROOM - back), flat)
            store(work, PULL + band, other)
            lost = lost + own
        for negative in range(width, TILE):
            band = (TILE + negative) * BAND
            pull = load(work, PULL + band) * rate
            own, other = _descend(work, band, pull, work[ROOM + negative], flat)
            store(work, PULL + band, other)
            lost = lost + own
        for back in range(1, bands + 1):
            lost = lost + load(work, PULL + back * BAND + back)
        store(work, LOSS, lost)

        for row in range(used):
            step = load(tile, row) * -work[LOSS + row]
            for back in range(1, spans[row] + 1):
                step = step + load(tile, row - back) * work[GAIN + back * BAND + row]
            ahead = 1
            while row + ahead < used and ahead <= bands:
                if spans[row + ahead] >= ahead:
                    step = step + load(tile, row + ahead) * work[GIVE + ahead * BAND + row + ahead]
                ahead += 1
            for negative in range(width, TILE):
                step = step + load(tile, negative) * work[GAIN + (TILE + negative) * BAND + row]
            _commit(table, nodes[row], step, flat)
        for negative in range(width, TILE):
            if nodes[negative] >= 0:
                band = (TILE + negative) * BAND
                step = load(tile, negative) * -total(load(work, PULL + band))
                for row in range(used):
                    step = step + load(tile, row) * work[GIVE + band + row]
                _commit(table, nodes[negative], step, flat)
    return loss, sampled


class CpuTable:
    """The embeddings in main memory. Threads update them without locks."""

    gpu_bytes = 0

    def __init__(self, settings: TrainSettings, threads: int) -> None:
        self._settings = settings
        self._table: Array = np.zeros((0, -(-settings.dim // 8) * 8), np.float32)
        self._pool = ThreadPoolExecutor(threads, "embedder")
        self._scratch = [
            (simd.as_rows(grown(self._table, TILE)), grown(np.zeros(0, np.float32), SCRATCH))
            for _ in range(threads)
        ]

    def grow(self, size: int) -> None:
        self._table = grown(self._table, size)

    def read(self, nodes: Array) -> Array:
        return np.ascontiguousarray(self._table.take(nodes, axis=0)[:, : self._settings.dim])

    def write(self, nodes: Array, vectors: Array) -> None:
        self._table[nodes, : self._settings.dim] = vectors

    def train(self, tiles: Tiles) -> float:
        """Train on the tiles, and return the mean loss of a pair."""
        settings, table = self._settings, simd.as_rows(self._table)
        threads = min(len(self._scratch), 1 + len(tiles.rows) // TILES_A_THREAD)
        size = -(-len(tiles.rows) // threads)

        def work(thread: int) -> tuple[float, int]:
            part = slice(thread * size, (thread + 1) * size)
            return train(
                table,
                tiles.rows[part],
                tiles.reach[part],
                TILE - settings.negatives,
                float(settings.embedding_rate),
                settings.geometry == "euclidean",
                *self._scratch[thread],
            )

        others = self._pool.map(work, range(1, threads))
        losses, pairs = zip(work(0), *others, strict=True)
        return float(sum(losses) / max(sum(pairs), 1))
