"""Eq. 12 and 13 for all pairs, and their gradient, each in one pass over the two products.

It computes what `score.score_all` does. On a CPU, eager torch spends longer on these elementwise
steps than on the matrix products.
"""

import math
from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from horocast.forecaster.eth import geometry, score
from horocast.forecaster.eth.score import Candidates, Queries

Floats = NDArray[np.float32]

# Constants are float32, or numba would widen the loops to float64.
f32 = np.float32
ZERO, HALF, ONE, TWO = f32(0), f32(0.5), f32(1), f32(2)
LN2 = f32(math.log(2))
MAX_RADIUS = f32(geometry.MAX_RADIUS)
TINY = f32(geometry.TINY)
MANTISSA_BITS = 23
SQRT_HALF_BITS = int(f32(math.sqrt(0.5)).view(np.int32))

_kernel = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


def score_all(q: Queries, a: Candidates) -> Tensor:
    """Eq. 13 before its sigmoid: [queries, candidates]."""
    if not a.bias.is_cpu:
        return score.score_all(q, a)
    per_query = torch.cat([q.cosh, q.curvature, q.beta, q.bias], 1)
    products = q.euclidean @ a.euclidean.T, q.spatial @ a.direction.T
    logits: Tensor = _Hybrid.apply(*products, per_query, a.length, a.bias)
    return logits


class _Hybrid(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        ctx.save_for_backward(*inputs)
        logits = torch.empty_like(inputs[0])
        _forward(*_arrays(*inputs, logits))
        return logits

    @staticmethod
    def backward(ctx: Any, *gradient: Tensor) -> tuple[Tensor, ...]:
        inputs = ctx.saved_tensors
        outputs = (*map(torch.empty_like, inputs[:3]), *map(torch.zeros_like, inputs[3:]))
        _backward(*_arrays(*inputs, *gradient, *outputs))
        return outputs


def _arrays(*tensors: Tensor) -> list[Any]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


@_kernel
def _exp(x: np.float32) -> np.float32:
    """For 0 ≤ x < 88. Calls to libm would stop the loops from being vectorised."""
    power = np.int32(x / LN2 + HALF)
    r = x - f32(power) * LN2
    tail = f32(1 / 24) + r * (f32(1 / 120) + r * (f32(1 / 720) + r * f32(1 / 5040)))
    series = ONE + r * (ONE + r * (HALF + r * (f32(1 / 6) + r * tail)))
    return series * np.int32((power + 127) << MANTISSA_BITS).view(np.float32)


@_kernel
def _log1p(x: np.float32) -> np.float32:
    """For x ≥ 0, as log 2ᵖ + 2 artanh(z) with |z| < 0.18."""
    power = np.int32(f32(ONE + x).view(np.int32) - SQRT_HALF_BITS) >> MANTISSA_BITS
    scale = np.int32((127 + power) << MANTISSA_BITS).view(np.float32)
    z = (x - (scale - ONE)) / (x + (scale + ONE))
    s = z * z
    series = TWO + s * (f32(2 / 3) + s * (f32(2 / 5) + s * f32(2 / 7)))
    return f32(np.int32(power)) * LN2 + z * series


@_kernel
def _triangle(
    query_cosh: np.float32, along: np.float32, radius: np.float32
) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    """The law of cosines: √c d and its sinh, then the cosh and sinh of the candidate's radius."""
    grown = _exp(min(radius, MAX_RADIUS))
    cosh, sinh = HALF * (grown + ONE / grown), HALF * (grown - ONE / grown)
    excess = max(query_cosh * cosh - along * sinh - ONE, TINY)
    root = np.sqrt(excess * (excess + TWO))
    return _log1p(excess + root), root, cosh, sinh


@_kernel
def _forward(
    euclidean: Floats, along: Floats, per_query: Floats, length: Floats, bias: Floats, out: Floats
) -> None:
    for i in range(len(out)):
        query_cosh, c, beta, query_bias = per_query[i]
        stretch = TWO * np.sqrt(c)
        for j in range(len(length)):
            arc, _, _, _ = _triangle(query_cosh, along[i, j], stretch * length[j])
            hyperbolic = query_bias + bias[j] - arc * arc / c  # Eq. 12
            out[i, j] = beta * hyperbolic + (ONE - beta) * euclidean[i, j]  # Eq. 13


@_kernel
def _backward(
    euclidean: Floats,
    along: Floats,
    per_query: Floats,
    length: Floats,
    bias: Floats,
    d_out: Floats,
    d_euclidean: Floats,
    d_along: Floats,
    d_per_query: Floats,
    d_length: Floats,
    d_bias: Floats,
) -> None:
    for i in range(len(d_out)):
        query_cosh, c, beta, query_bias = per_query[i]
        stretch = TWO * np.sqrt(c)
        d_cosh = d_c = d_beta = d_query_bias = ZERO
        for j in range(len(length)):
            radius = stretch * length[j]
            arc, root, cosh, sinh = _triangle(query_cosh, along[i, j], radius)
            squared = arc * arc / c
            d_hyperbolic = beta * d_out[i, j]
            d_excess = -d_hyperbolic * TWO * arc / (c * root)
            d_radius = d_excess * (query_cosh * sinh - along[i, j] * cosh)
            d_radius = d_radius if radius < MAX_RADIUS else ZERO
            d_cosh += d_excess * cosh
            d_c += (d_hyperbolic * squared + HALF * d_radius * radius) / c
            d_beta += d_out[i, j] * (query_bias + bias[j] - squared - euclidean[i, j])
            d_query_bias += d_hyperbolic
            d_euclidean[i, j] = (ONE - beta) * d_out[i, j]
            d_along[i, j] = -d_excess * sinh
            d_length[j] += d_radius * stretch
            d_bias[j] += d_hyperbolic
        d_per_query[i, 0], d_per_query[i, 1] = d_cosh, d_c
        d_per_query[i, 2], d_per_query[i, 3] = d_beta, d_query_bias
