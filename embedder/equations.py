"""The arithmetic of Eq. 2 and 7 to 11, which numba and Triton both compile.

Only operators appear, since the two compilers share nothing else. For nodes u and v, `apart` is
‖u − v‖², and `room` is δ = 1 − ‖u‖².
"""

from typing import Any

MAX_NORM = 1 - 1e-5
"""Eq. 11 rescales to this norm: the paper's ε would leave float32 points on the boundary."""
MIN_SINH = 1e-6
"""Eq. 9 is 0/0 where two points coincide."""
MAX_EXPONENT = 75.0
"""The sigmoid's terms e^(sharpness × d) are scaled to span e^±this, and are capped at the top."""
FAR = 1e38
"""The term of a negative that is the centre itself, which gives it no weight."""
NEWCOMER_DEGREE = 7.0
"""The degree at which a node has lost half of its boost."""


def excess(apart: Any, room: Any, other_room: Any) -> Any:
    """Eq. 2: z = γ − 1 = cosh d − 1. Forming γ itself would lose its digits in float32."""
    return 2.0 * apart / (room * other_room)


def sinh_squared(z: Any) -> Any:
    """γ² − 1, under the root of Eq. 9."""
    return z * (z + 2.0)


def exp_distance(z: Any, sinh: Any) -> Any:
    """e^d = cosh d + sinh d, so the sigmoid needs neither exp nor log."""
    return 1.0 + z + sinh


def misranking(context: Any, negative: Any) -> Any:
    """Eq. 8: σ(d(u, v) − d(u, n)), from the terms of each. It weighs the gradient of Eq. 7."""
    return context / (context + negative)


def towards(pull: Any, sinh: Any, room: Any, other_room: Any) -> Any:
    """Eq. 9 and 10: the multiple of v that u gains by descending `pull` × d(u, v)."""
    return pull * room / (other_room * sinh)


def shrinkage(gain: Any, apart: Any, room: Any) -> Any:
    """Eq. 9 and 10: the multiple of itself that u loses in the same step."""
    return gain + gain * apart / room


def pace(degree: Any, boost: Any, halving: Any) -> Any:
    """How many times the learning rate a node moves at in a walk. As a negative, it moves at 1."""
    return 1.0 + boost * halving / (degree + halving)


def repulsion(paces: Any) -> Any:
    """The same for a centre's push from its negatives.

    A node is a negative as often as a centre, so this makes up the push that it was spared there.
    """
    return 2.0 * paces - 1.0
