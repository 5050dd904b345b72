"""The arithmetic of small networks, inside kernels. Output widths are multiples of 32."""

import math

import numpy as np

from horocast.forecaster.arrays import Floats
from horocast.forecaster.compiled import (
    LANES,
    FloatMatrix,
    Strided,
    f32,
    inline,
    inner,
    load,
    store,
)
from horocast.kernels import simd

TILE = 4  # rows that a product takes at once
_load16, _store16 = simd.accessors(16)
_load32, _store32 = simd.accessors(32)
_LOG2_E = math.log2(math.e)


@inline
def _multiply_tile(
    out: FloatMatrix, a: Strided, b: FloatMatrix, i: int, first: int, end: int
) -> None:
    row, one = np.uint64(i), np.uint64(1)
    for j in range(0, b.shape[1], 16):
        w, x = _load16(out, (i, j)), _load16(out, (i + 1, j))
        y, z = _load16(out, (i + 2, j)), _load16(out, (i + 3, j))
        for k in range(np.uint64(first), np.uint64(end)):
            line = _load16(b, (np.int64(k), j))
            w, x = w + line * a[row, k], x + line * a[row + one, k]
            y, z = y + line * a[row + one + one, k], z + line * a[row + one + one + one, k]
        _store16(out, (i, j), w)
        _store16(out, (i + 1, j), x)
        _store16(out, (i + 2, j), y)
        _store16(out, (i + 3, j), z)


@inner
def multiply(out: FloatMatrix, a: Strided, b: FloatMatrix) -> None:
    """out += a @ b, for whole tiles of a's rows."""
    for i in range(0, a.shape[0], TILE):
        _multiply_tile(out, a, b, i, 0, a.shape[1])


@inner
def multiply_sparse(out: FloatMatrix, a: FloatMatrix, b: FloatMatrix) -> None:
    """The same, passing over the runs of columns that are 0 in a whole tile."""
    for i in range(0, a.shape[0], TILE):
        first = 0
        for k in range(0, a.shape[1] + 1, LANES):
            if k < a.shape[1]:
                w, x, y, z = (
                    load(a, (i, k)),
                    load(a, (i + 1, k)),
                    load(a, (i + 2, k)),
                    load(a, (i + 3, k)),
                )
                if simd.total(w * w + x * x + y * y + z * z) > 0:
                    continue
            if first < k:
                _multiply_tile(out, a, b, i, first, k)
            first = k + LANES


@inner
def affine(out: Floats, x: Floats, weights: FloatMatrix) -> None:
    """out = x @ weights[:-1] + weights[-1]."""
    inputs = len(weights) - 1
    for j in range(0, weights.shape[1], 32):
        total = _load32(weights, (inputs, j))
        for k in range(inputs):
            total = total + _load32(weights, (k, j)) * x[np.uint64(k)]
        _store32(out, j, total)


@inner
def affine_back(
    d_out: Floats, x: Floats, weights: FloatMatrix, d_weights: FloatMatrix, d_x: Floats
) -> None:
    """Add to the gradients of the weights and of x. An empty `d_x` is not wanted."""
    inputs = len(weights) - 1
    for j in range(0, weights.shape[1], 32):
        slope = _load32(d_out, j)
        _store32(d_weights, (inputs, j), _load32(d_weights, (inputs, j)) + slope)
        for k in range(inputs):
            _store32(d_weights, (k, j), _load32(d_weights, (k, j)) + slope * x[np.uint64(k)])
        for k in range(len(d_x)):
            d_x[np.uint64(k)] += simd.total(_load32(weights, (k, j)) * slope)


@inner
def silu(out: Floats, x: Floats) -> None:
    for at in range(0, len(x), LANES):
        value = load(x, at)
        store(out, at, value / (1 + simd.exp2(value * -_LOG2_E)))


@inner
def silu_back(slopes: Floats, x: Floats) -> None:
    """Turn the gradient of silu(x) into that of x."""
    for at in range(0, len(x), LANES):
        value = load(x, at)
        gate = 1 / (1 + simd.exp2(value * -_LOG2_E))
        store(slopes, at, load(slopes, at) * gate * (1 + value * (1 - gate)))


@inner
def dot(x: Floats, y: Floats) -> float:
    total = load(x, 0) * load(y, 0)
    for at in range(LANES, len(x), LANES):
        total = total + load(x, at) * load(y, at)
    return simd.total(total)


@inner
def add_scaled(out: Floats, x: Floats, factor: float) -> None:
    for at in range(0, len(x), LANES):
        store(out, at, load(out, at) + load(x, at) * factor)


@inner
def fill(out: Floats, value: float) -> None:
    for at in range(len(out)):
        out[np.uint64(at)] = value


@inner
def copy(out: Floats, x: Floats) -> None:
    for at in range(0, len(x), LANES):
        store(out, at, load(x, at))


@inner
def softmax(out: Floats, logits: Floats, size: int) -> float:
    """Of the first `size` logits; the rest of their last lanes get 0. Returns the logsumexp."""
    peak, total = f32(-1e30), f32(0)
    for k in range(size):
        peak = max(peak, logits[k])
    for at in range(0, size, LANES):
        store(out, at, simd.exp2((load(logits, at) - peak) * _LOG2_E))
    fill(out[size : -(-size // LANES) * LANES], 0.0)
    for k in range(size):
        total += out[k]
    for k in range(size):
        out[k] /= total
    return peak + math.log(total)


@inner
def sigmoid(z: float) -> float:
    return 1 / (1 + math.exp(-max(z, -60.0)))
