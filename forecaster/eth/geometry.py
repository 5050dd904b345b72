"""The Poincaré ball of curvature -c (Eq. 1 to 3). Vectors are [..., d] and c is [..., 1]."""

import math

import torch
from torch import Tensor

# Any nearer to the boundary, float32 cannot tell points apart.
MAX_NORM = 1 - 1e-5
MAX_RADIUS = 2 * math.atanh(MAX_NORM)
# Keeps 0/0 out of values and gradients at the origin, and between equal points.
TINY = 1e-12


def dot(x: Tensor, y: Tensor) -> Tensor:
    return (x * y).sum(-1, keepdim=True)


def norm(x: Tensor) -> Tensor:
    return dot(x, x).clamp_min(TINY).sqrt()


def exp0(v: Tensor, c: Tensor) -> Tensor:
    """Eq. 1: tanh(√c‖v‖) v / (√c‖v‖)."""
    length = c.sqrt() * norm(v)
    return v * (length.tanh().clamp_max(MAX_NORM) / length)


def mobius_add(x: Tensor, y: Tensor, c: Tensor) -> Tensor:
    """Eq. 3, as (1 - c‖x‖²)(x + y) + c‖x + y‖² x over a sum of positive terms.

    The printed form cancels to 0/0 in float32 for opposite points near the boundary.
    """
    total = x + y
    spread, x_room, y_room = c * dot(total, total), 1 - c * dot(x, x), 1 - c * dot(y, y)
    return (x_room * total + spread * x) / (x_room * y_room + spread)


def lift(x: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    """A point at distance ρ/√c from the origin, as cosh ρ and sinh ρ times its direction."""
    unit = c.sqrt() * x
    unit = unit * (MAX_NORM / norm(unit)).clamp_max(1)
    room = 1 - dot(unit, unit)
    return 2 / room - 1, 2 * unit / room


def squared_distance(cosh: Tensor, along: Tensor, length: Tensor, c: Tensor) -> Tensor:
    """Eq. 2, squared, between a point x and exp0(v), by the hyperbolic law of cosines.

    With (cosh, spatial) = lift(x), `along` is ⟨spatial, v / ‖v‖⟩ and `length` is ‖v‖. Only
    `along` needs both vectors, so all pairs cost one matrix product whatever their curvatures.
    """
    radius = (2 * c.sqrt() * length).clamp_max(MAX_RADIUS)
    excess = (cosh * radius.cosh() - along * radius.sinh() - 1).clamp_min(TINY)
    return torch.log1p(excess + (excess * (excess + 2)).sqrt()).square() / c
