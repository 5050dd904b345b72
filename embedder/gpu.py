"""The fused training step on a GPU, in Triton: Eq. 7 to 11 for a tile at a time.

A Gram matrix gives a tile's distances, and one more matrix product gives its steps, which are added
to the table atomically.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl

from horocast.embedder import equations
from horocast.embedder.settings import TILE, TrainSettings
from horocast.embedder.tiles import Tiles
from horocast.kernels.compiled import Array


def _shared(equation: Callable[..., Any]) -> Any:
    """Triton evaluates a function's annotations, and its interpreter looks for `tl` beside it."""
    names = {"__name__": __name__, "tl": tl, "Any": tl.tensor}
    return triton.jit(FunctionType(equation.__code__, names))


excess = _shared(equations.excess)
sinh_squared = _shared(equations.sinh_squared)
exp_distance = _shared(equations.exp_distance)
misranking = _shared(equations.misranking)
towards = _shared(equations.towards)
shrinkage = _shared(equations.shrinkage)
pace = _shared(equations.pace)
repulsion = _shared(equations.repulsion)

ROWS = tl.constexpr(TILE)
FAR = tl.constexpr(equations.FAR)
MAX_EXPONENT = tl.constexpr(equations.MAX_EXPONENT)
MAX_NORM = tl.constexpr(equations.MAX_NORM)
MIN_SINH = tl.constexpr(equations.MIN_SINH)
NEWCOMER_DEGREE = tl.constexpr(equations.NEWCOMER_DEGREE)
HALF_RANGE = tl.constexpr(1024.0)
GRAM_ERROR = tl.constexpr(1e-6)
"""The relative error of a squared distance that comes from dot products."""

MAX_IN_FLIGHT = 1024
NODES_A_TILE = 256
"""The graph has at least this many nodes for each tile in flight, so that few tiles collide."""
MAX_CROWD = 0.05
"""Tiles in flight cannot see each other's steps. Their rates on one row add up to at most this."""
CROWD_SAMPLE = 1 << 17
"""Tiles that show which rows are crowded."""


@triton.jit  # type: ignore[untyped-decorator]
def _projection(vectors: tl.tensor) -> tl.tensor:
    """Eq. 11, as a factor for each row."""
    return tl.minimum(MAX_NORM * tl.rsqrt(tl.sum(vectors * vectors, axis=1) + 1e-30), 1.0)[:, None]


@triton.jit  # type: ignore[untyped-decorator]
def _halves(values: tl.tensor, size: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Values of at most `size`, as a unit times the sum of two float16 parts."""
    unit = tl.maximum(size, 1e-12) / HALF_RANGE
    scaled = values * (1.0 / unit)
    high = scaled.to(tl.float16)
    return unit, high, (scaled - high.to(tl.float32)).to(tl.float16)


@triton.jit  # type: ignore[untyped-decorator]
def _product(high: tl.tensor, low: tl.tensor, by_high: tl.tensor, by_low: tl.tensor) -> tl.tensor:
    """As exact as Triton's tf32x3, in a third of its shared memory."""
    return tl.dot(high, by_high, tl.dot(high, by_low, tl.dot(low, by_high)))


@triton.jit  # type: ignore[untyped-decorator]
def train(
    table: tl.tensor,
    rows: tl.tensor,
    reach: tl.tensor,
    degrees: tl.tensor,
    crowds: tl.tensor,
    losses: tl.tensor,
    count: tl.tensor,
    rate: tl.tensor,
    boost: tl.tensor,
    DIM: tl.constexpr,
    WIDTH: tl.constexpr,
    SHARPNESS: tl.constexpr,
    FLAT: tl.constexpr,
) -> None:
    """Each program takes a step for each of its tiles, and reports the loss of its first."""
    row, column = tl.arange(0, ROWS), tl.arange(0, DIM)
    back = row[:, None] - row[None, :]
    cap = tl.exp(tl.full((), MAX_EXPONENT / SHARPNESS, tl.float32))
    for index in range(tl.program_id(0), count, tl.num_programs(0)):
        nodes = tl.load(rows + index * ROWS + row)
        spans = tl.load(reach + index * ROWS + row).to(tl.int32)
        paces = pace(tl.load(degrees + index * ROWS + row).to(tl.float32), boost, NEWCOMER_DEGREE)
        present = nodes >= 0
        cells = table + nodes.to(tl.int64)[:, None] * DIM + column[None, :]
        # Past the first-level cache, where other programs' steps would never show.
        vectors = tl.load(cells, mask=present[:, None], other=0.0, cache_modifier=".cg")
        if not FLAT:
            vectors *= _projection(vectors)  # Steps that were added at once may have left the ball.

        squares = tl.sum(vectors * vectors, axis=1)
        sizes = squares[:, None] + squares[None, :]
        unit, high, low = _halves(vectors, tl.sqrt(tl.max(squares)) if FLAT else 1.0)
        gram = _product(high, low, tl.trans(high), tl.trans(low)) * (unit * unit)
        apart = tl.maximum(sizes - 2.0 * gram, sizes * GRAM_ERROR)
        if FLAT:
            room = tl.full((ROWS,), 1.0, tl.float32)
            sinh = tl.sqrt(apart)
            terms = tl.exp(tl.minimum(sinh, MAX_EXPONENT))
        else:
            room = 1.0 - squares
            z = excess(apart, room[:, None], room[None, :])
            sinh = tl.sqrt(sinh_squared(z))
            terms = exp_distance(z, sinh)
        terms = tl.minimum(terms / cap, cap)
        for doubling in tl.static_range(5):
            if 2 << doubling <= SHARPNESS:
                terms = terms * terms

        distinct = (nodes[:, None] != nodes[None, :]) & present[:, None] & present[None, :]
        paired = distinct & (back <= spans[:, None]) & (-back <= spans[None, :])
        contexts = tl.where(paired, terms, 0.0)
        pulls, pushes = tl.zeros((ROWS, ROWS), tl.float32), tl.zeros((ROWS, ROWS), tl.float32)
        rivals = tl.where(distinct, terms, FAR)
        for negative in range(WIDTH, ROWS):
            chosen = row[None, :] == negative
            term = tl.sum(tl.where(chosen, rivals, 0.0), axis=1)[:, None]
            weights = misranking(contexts, term)
            pulls += weights
            pushes += tl.where(chosen, tl.sum(weights, axis=1)[:, None], 0.0)
            if index == tl.program_id(0):
                tl.atomic_add(losses, tl.sum(tl.log(contexts + term) - tl.log(term)), sem="relaxed")
        if index == tl.program_id(0):
            tl.atomic_add(losses + 1, tl.sum(paired.to(tl.float32)), sem="relaxed")

        pulls = paces[:, None] * (pulls + tl.trans(pulls))
        pulls -= repulsion(paces)[:, None] * pushes + tl.trans(pushes)
        rates = rate / tl.maximum(tl.load(crowds + nodes, mask=present, other=0.0), 1.0)
        pulls = tl.where(distinct, pulls * rates[:, None], 0.0)
        gains = towards(pulls, tl.maximum(sinh, MIN_SINH), room[:, None], room[None, :])
        lost = gains if FLAT else shrinkage(gains, apart, room[:, None])
        gains = tl.where(back == 0, -tl.sum(lost, axis=1)[:, None], gains)
        units, gains_high, gains_low = _halves(gains, tl.max(tl.abs(gains), axis=1)[:, None])
        steps = _product(gains_high, gains_low, high, low) * (units * unit)
        if not FLAT:
            moved = vectors + steps
            steps += (_projection(moved) - 1.0) * moved
        tl.atomic_add(cells, steps, mask=present[:, None], sem="relaxed")


class GpuTable:
    """The embeddings in a GPU's memory. A batch is copied there while the one before it trains.

    Under TRITON_INTERPRET=1 the device may be "cpu".
    """

    def __init__(self, settings: TrainSettings, device: str = "cuda") -> None:
        self._settings, self._size = settings, 0
        self._device, self._backend = torch.device(device), torch.get_device_module(device)
        width = max(TILE, triton.next_power_of_2(settings.dim))
        self._table = torch.zeros((0, width), device=device)
        self._loss = torch.zeros((), dtype=torch.float64, device=device)
        self._copier, self._finished = self._backend.Stream(), self._backend.Event()
        self._running: list[torch.Tensor] = []

    @property
    def gpu_bytes(self) -> int:
        return self._table.nbytes + sum(tensor.nbytes for tensor in self._running)

    def grow(self, size: int) -> None:
        self._size = size
        if size > len(self._table):
            extra = max(size - len(self._table), len(self._table))
            self._table = torch.nn.functional.pad(self._table, (0, 0, 0, extra))

    def read(self, nodes: Array) -> Array:
        vectors = self._table[torch.tensor(nodes, device=self._device), : self._settings.dim]
        if self._settings.geometry == "poincare":
            # Looser than Eq. 11, so that a row that was written is read back bit for bit.
            norms = vectors.norm(dim=1, keepdim=True)
            outside = norms > (1 + equations.MAX_NORM) / 2
            vectors = torch.where(outside, vectors * equations.MAX_NORM / norms, vectors)
        return vectors.cpu().numpy()

    def write(self, nodes: Array, vectors: Array) -> None:
        where, values = (torch.tensor(array, device=self._device) for array in (nodes, vectors))
        self._table[where, : self._settings.dim] = values

    def loss(self) -> float:
        """The loss of all pairs so far, estimated from a sample."""
        return self._loss.item()

    def train(self, tiles: Tiles, pairs: int) -> None:
        """Start on the tiles, and return once the batch before them is done."""
        with self._backend.stream(self._copier):
            batch = [self._send(array) for array in tiles]
        self._backend.current_stream().wait_stream(self._copier)
        in_flight = max(1, min(MAX_IN_FLIGHT, self._size // NODES_A_TILE, len(tiles.rows)))
        losses = self._launch(batch, self._crowds(batch[0], batch[2], in_flight), in_flight)
        self._loss += pairs * losses[0] / losses[1].clamp(min=1)
        # Only then may the earlier batch's memory go back to the copier's stream.
        self._finished.synchronize()
        self._running = batch
        self._finished.record()

    def _launch(
        self, batch: list[torch.Tensor], crowds: torch.Tensor, in_flight: int
    ) -> torch.Tensor:
        settings, losses = self._settings, torch.zeros(2, device=self._device)
        train[(in_flight,)](
            self._table,
            *batch,
            crowds,
            losses,
            len(batch[0]),
            float(settings.embedding_rate),
            float(settings.newcomer_boost),
            DIM=self._table.shape[1],
            WIDTH=TILE - settings.negatives,
            SHARPNESS=settings.sharpness,
            FLAT=settings.geometry == "euclidean",
            num_warps=max(1, self._table.shape[1] // 128),
            num_stages=1,  # Loading ahead would miss the steps of the tile before.
            enable_fp_fusion=True,
        )
        return losses

    def _send(self, array: Array) -> torch.Tensor:
        tensor = torch.from_numpy(np.ascontiguousarray(array))
        pinned = tensor.pin_memory() if self._device.type == "cuda" else tensor
        return pinned.to(self._device, non_blocking=True)

    def _crowds(self, rows: torch.Tensor, degrees: torch.Tensor, in_flight: int) -> torch.Tensor:
        """For each node, the rates of the other tiles that hold it at once, over MAX_CROWD."""
        settings = self._settings
        stride = 1 + len(rows) // CROWD_SAMPLE
        rows, degrees = rows[::stride], degrees[::stride]
        paces = equations.pace(degrees.float(), settings.newcomer_boost, equations.NEWCOMER_DEGREE)
        paces[:, TILE - settings.negatives :] = 1
        # Empty rows, -1, are counted in a first entry that is then left out.
        effort = torch.zeros(self._size + 1, device=self._device)
        effort.index_add_(0, rows.ravel() + 1, paces.ravel())
        return effort[1:] * ((in_flight - 1) / len(rows) * settings.embedding_rate / MAX_CROWD)
