"""The fused training step on the CPU: Eq. 7 to 11 for a tile at a time.

Distances and updates run on vectors as wide as an embedding. The coefficients between them run on
vectors with a lane for each row of the tile, laid out as bands: band b holds each row's pair with
the row b before it, and band TILE + n its pair with the negative in row n.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from horocast.embedder import equations
from horocast.embedder.equations import FAR, MAX_EXPONENT, MAX_NORM, MIN_SINH, NEWCOMER_DEGREE
from horocast.embedder.settings import TILE, TrainSettings
from horocast.embedder.tiles import Tiles
from horocast.kernels import simd
from horocast.kernels.compiled import Array, grown, inner, kernel, prefetch
from horocast.kernels.simd import total

load, store = simd.accessors(TILE)
excess = inner(equations.excess)
sinh_squared = inner(equations.sinh_squared)
exp_distance = inner(equations.exp_distance)
misranking = inner(equations.misranking)
towards = inner(equations.towards)
shrinkage = inner(equations.shrinkage)
pace = inner(equations.pace)
repulsion = inner(equations.repulsion)

# Offsets into one scratch array. A band is padded with zeros, so that it can be loaded shifted.
BAND = 2 * TILE
ROOM, LOST, PACE = BAND, 2 * BAND, 3 * BAND
APART, SINH, EXP, PULL, GAIN, GIVE = (4 * BAND + part * 2 * TILE * BAND for part in range(6))
SCRATCH = GIVE + 2 * TILE * BAND
LOSS_SAMPLE = 256
"""The loss is measured on one tile in this many."""
TILES_A_THREAD = 256


@inner
def _measure(
    work: Array, band: int, other_room: Any, flat: bool, sharpness: int, cap: float, absent: float
) -> None:
    """Eq. 2, and the sigmoid's terms, for one band. A row with no other partner gets `absent`."""
    apart = load(work, APART + band)
    if flat:
        sinh = simd.sqrt(apart)
        power = simd.exp(simd.minimum(sinh, MAX_EXPONENT))
    else:
        z = excess(apart, load(work, ROOM), other_room)
        sinh = simd.sqrt(sinh_squared(z))
        power = exp_distance(z, sinh)
    power = simd.minimum(power * (1.0 / cap), cap)
    while sharpness > 1:
        power, sharpness = power * power, sharpness >> 1
    present = apart > 0.0
    store(work, SINH + band, simd.maximum(sinh, MIN_SINH))
    store(work, EXP + band, power * present + (1.0 - present) * absent)
    store(work, PULL + band, 0.0)


@inner
def _descend(
    work: Array, band: int, pull: Any, other_pull: Any, other_room: Any, flat: bool
) -> Any:
    """Eq. 9 and 10 for one band. Returns what each row loses of itself; PULL gets its partner's."""
    apart, sinh, room = load(work, APART + band), load(work, SINH + band), load(work, ROOM)
    gain = towards(pull * (apart > 0.0), sinh, room, other_room)
    give = towards(other_pull * (apart > 0.0), sinh, other_room, room)
    store(work, GAIN + band, gain)
    store(work, GIVE + band, give)
    store(work, PULL + band, give if flat else shrinkage(give, apart, other_room))
    return gain if flat else shrinkage(gain, apart, room)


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
            context = np.float64(work[EXP + back * BAND + row])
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


@inner
def _compare(tile: Array, nodes: Array, reach: Array, used: int, width: int, work: Array) -> None:
    """‖u − v‖² for every pair. Differences keep the digits that dot products would cancel."""
    for band in range(2 * TILE):
        store(work, APART + band * BAND, 0.0)
    for row in range(used):
        vector = load(tile, row)
        for back in range(1, reach[row] + 1):
            gap = vector - load(tile, row - back)
            work[APART + back * BAND + row] = total(gap * gap)
        for negative in range(width, TILE):
            if nodes[negative] >= 0:
                gap = vector - load(tile, negative)
                work[APART + (TILE + negative) * BAND + row] = total(gap * gap)


@inner
def _weigh(work: Array, bands: int, width: int, rate: float, flat: bool) -> None:
    """From the sigmoid's terms to the multiples of rows that make up every step."""
    for back in range(1, bands + 1):
        # Shifted, a band holds each pair in the lane of its earlier row, to be the centre in turn.
        store(work, PULL + back * BAND, _rank(work, load(work, EXP + back * BAND + back), width))
    paces = load(work, PACE)
    lost = paces * 0.0
    for back in range(1, bands + 1):
        band = back * BAND
        pull = (_rank(work, load(work, EXP + band), width) + load(work, PULL + band - back)) * rate
        other_pull, other_room = pull * load(work, PACE - back), load(work, ROOM - back)
        lost = lost + _descend(work, band, pull * paces, other_pull, other_room, flat)
    for negative in range(width, TILE):
        band = (TILE + negative) * BAND
        pull, other_room = load(work, PULL + band) * rate, work[ROOM + negative]
        lost = lost + _descend(work, band, pull * repulsion(paces), pull, other_room, flat)
    for back in range(1, bands + 1):
        lost = lost + load(work, PULL + back * BAND + back)
    store(work, LOST, lost)


@inner
def _walk_step(tile: Array, reach: Array, row: int, used: int, width: int, work: Array) -> Any:
    step = load(tile, row) * -work[LOST + row]
    for back in range(1, reach[row] + 1):
        step = step + load(tile, row - back) * work[GAIN + back * BAND + row]
    for later in range(row + 1, used):
        if reach[later] >= later - row:
            step = step + load(tile, later) * work[GIVE + (later - row) * BAND + later]
        elif reach[later]:
            break
    for negative in range(width, TILE):
        step = step + load(tile, negative) * work[GAIN + (TILE + negative) * BAND + row]
    return step


@kernel
def train(
    table: Array,
    rows: Array,
    reach: Array,
    degrees: Array,
    width: int,
    rate: float,
    boost: float,
    sharpness: int,
    flat: bool,
    tile: Array,
    work: Array,
) -> tuple[float, int]:
    """Take one step for each tile. Returns the loss of a sample of pairs, and their number."""
    loss, sampled, cap = 0.0, 0, np.exp(MAX_EXPONENT / sharpness)
    store(work, ROOM - TILE, 1.0)
    store(work, ROOM, 1.0)
    for index in range(len(rows)):
        nodes, spans, used, bands = rows[index], reach[index], 0, 0
        for row in range(TILE):
            prefetch(table, max(rows[min(index + 2, len(rows) - 1), row], 0))
            work[PACE + row] = degrees[index, row]
            if row < width and nodes[row] < 0:
                continue
            vector = load(table, max(nodes[row], 0))
            store(tile, row, vector)
            work[ROOM + row] = 1.0 if flat else 1.0 - total(vector * vector)
            used, bands = used + (row < width), max(bands, spans[row])
        _compare(tile, nodes, spans, used, width, work)

        store(work, PACE, pace(load(work, PACE), boost, NEWCOMER_DEGREE))
        for back in range(1, bands + 1):
            _measure(work, back * BAND, load(work, ROOM - back), flat, sharpness, cap, 0.0)
        for negative in range(width, TILE):
            band, room = (TILE + negative) * BAND, work[ROOM + negative]
            _measure(work, band, room, flat, sharpness, cap, FAR)
        if index % LOSS_SAMPLE == 0:
            tile_loss, pairs = _loss(work, bands, width)
            loss, sampled = loss + tile_loss, sampled + pairs
        _weigh(work, bands, width, rate, flat)

        for row in range(used):
            _commit(table, nodes[row], _walk_step(tile, spans, row, used, width, work), flat)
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
        self._settings, self._loss = settings, 0.0
        self._table: Array = np.zeros((0, -(-settings.dim // 8) * 8), np.float32)
        self._rows = simd.as_rows(self._table)
        self._pool = ThreadPoolExecutor(threads, "embedder")
        self._scratch = [
            (simd.as_rows(grown(self._table, TILE)), grown(np.zeros(0, np.float32), SCRATCH))
            for _ in range(threads)
        ]

    def grow(self, size: int) -> None:
        self._table = grown(self._table, size)
        self._rows = simd.as_rows(self._table)

    def read(self, nodes: Array) -> Array:
        return np.ascontiguousarray(self._table.take(nodes, axis=0)[:, : self._settings.dim])

    def write(self, nodes: Array, vectors: Array) -> None:
        self._table[nodes, : self._settings.dim] = vectors

    def loss(self) -> float:
        """The loss of all pairs so far, estimated from a sample."""
        return self._loss

    def train(self, tiles: Tiles, pairs: int) -> None:
        settings, table = self._settings, self._rows
        threads = min(len(self._scratch), 1 + len(tiles.rows) // TILES_A_THREAD)
        size = -(-len(tiles.rows) // threads)

        def work(thread: int) -> tuple[float, int]:
            part = slice(thread * size, (thread + 1) * size)
            return train(
                table,
                tiles.rows[part],
                tiles.reach[part],
                tiles.degrees[part],
                TILE - settings.negatives,
                float(settings.embedding_rate),
                float(settings.newcomer_boost),
                settings.sharpness,
                settings.geometry == "euclidean",
                *self._scratch[thread],
            )

        others = self._pool.map(work, range(1, threads))
        losses, sampled = zip(work(0), *others, strict=True)
        self._loss += pairs * sum(losses) / max(sum(sampled), 1)
