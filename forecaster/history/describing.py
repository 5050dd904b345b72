"""Rows as the networks' inputs. Each is a number from 0 up, until `compress` takes logarithms."""

import math

from horocast.forecaster.arrays import Floats
from horocast.forecaster.compiled import LANES, f32, inline, inner, load, store
from horocast.forecaster.history.rows import (
    PAIR,
    SIGN,
    SIZE,
    WEIGHED,
    Row,
    View,
    counts_at,
)
from horocast.kernels.simd import log2

# A description: the counts at each half-life, then these.
AGE, RECENCY, SPAN, MEMBERS, ACTIVE, RUN, WEEKLY, DAILY, DESCRIPTION = range(LANES, LANES + 9)
COUNT = 16  # what one event counts for
SCALE = 0.3  # brings the logarithms near unit size
# The periods a whole number of cycles before the open one: weekdays, and hours or months.
_EVERY_7TH = sum(1 << lag - 1 for lag in range(7, 64, 7))
_EVERY_12TH = sum(1 << lag - 1 for lag in range(12, 64, 12))
_LAGS = (1 << 62) - 1  # short of the sign, so that no sum overflows
_INSTANT = 2.0**-22  # periods


@inline
def _ones(bits: int) -> int:
    count = 0
    while bits:  # LLVM makes this one instruction
        bits &= bits - 1
        count += 1
    return count


@inline
def lags(row: Row, period: int) -> int:
    """Bit k: the row had an event k + 1 periods before this one."""
    elapsed = period - 1 - math.floor(row.last)
    if elapsed < 0:
        return row.periods >> 1 & _LAGS
    return row.periods << elapsed & _LAGS if elapsed < 64 else 0


@inline
def freshness(row: Row, now: float) -> float:
    return 16 / (now - row.last + _INSTANT) if row.members else 0.0


@inline
def count(row: Row, now: float, out: Floats, at: int) -> None:
    store(out, at, counts_at(row, now) * COUNT)


@inner
def describe(row: Row, now: float, period: int, out: Floats, at: int) -> None:
    if not row.members:
        store(out, at, 0)
        store(out, at + LANES, 0)
        return
    count(row, now, out, at)
    since, before, run = period - math.floor(row.last), lags(row, period), row.periods & _LAGS
    out[at + AGE] = freshness(row, now)
    out[at + RECENCY] = f32(512) / f32(min(max(since, 1), 4096))
    out[at + SPAN] = min(since + row.span, 4096)
    out[at + MEMBERS] = row.members
    out[at + ACTIVE] = 2 * _ones(before)
    out[at + RUN] = 2 * _ones(run & ~(run + 1))
    out[at + WEEKLY] = 4 * _ones(before & _EVERY_7TH)
    out[at + DAILY] = 4 * _ones(before & _EVERY_12TH)


@inline
def describe_pair(row: Row, now: float, period: int, out: Floats, at: int) -> None:
    describe(row, now, period, out, at)
    if row.members and row.c != PAIR:
        out[at + MEMBERS] = 1


@inner
def compress(out: Floats, end: int) -> None:
    for at in range(0, end, LANES):
        store(out, at, log2(load(out, at) + 1) * (SCALE * math.log(2)))


@inner
def mean_weight(view: View, row: int, sign: float, size: float) -> tuple[float, float]:
    """The mean sign and log size of a row's weights, with two more that have the ones given."""
    sums = view.weights[row]
    return (sums[SIGN] + 2 * sign) / (sums[WEIGHED] + 2), (sums[SIZE] + 2 * size) / (
        sums[WEIGHED] + 2
    )


@inner
def usual_weight(view: View, relation: int) -> tuple[float, float]:
    sums = view.weights[relation]
    events = max(sums[WEIGHED], 1)
    return sums[SIGN] / events, sums[SIZE] / events


@inner
def describe_weights(view: View, row: int, relation: int, out: Floats, at: int) -> None:
    """How a row's weights differ from its relation's, in sign and in size. Not for `compress`."""
    usual_sign, usual_size = usual_weight(view, relation)
    sign, size = mean_weight(view, row, usual_sign, usual_size)
    out[at], out[at + 1] = 2 * (sign - usual_sign), math.asinh(3 * (size - usual_size))
