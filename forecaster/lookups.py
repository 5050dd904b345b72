"""Kernels that read the history in bulk."""

import numpy as np

from horocast.forecaster.model import Floats, Ids, Longs
from horocast.forecaster.tallies import (
    DECAY,
    LINK,
    RELATION,
    ROLE,
    SCALES,
    FloatMatrix,
    IdMatrix,
    Rows,
    age,
    far_node,
    find,
    find_link,
    following,
    inner,
    kernel,
    strength,
)

# A row's description: its counts, then these.
RECENCY, SPAN, MEMBERS, ACTIVE, RUN, WEEKLY, DAILY, DESCRIPTION = range(SCALES, SCALES + 8)
# The periods a whole number of cycles before the open one: weekdays, and hours or months.
EVERY_7TH = sum(1 << lag - 1 for lag in range(7, 64, 7))
EVERY_12TH = sum(1 << lag - 1 for lag in range(12, 64, 12))
LAGS = (1 << 62) - 1  # short of the sign, so that no sum overflows
# What one decayed event adds to a role's chance of acting next period.
ACTIVITY = DECAY * np.array([0.04, 0.03, 0.015, 0.006, 0.002, 0.0002], np.float32)
# Popularity only breaks recurrence's ties.
TIE_BREAK = 1e-3


@kernel
def _ones(bits: int) -> int:
    count = 0
    while bits:  # LLVM makes this one instruction
        bits &= bits - 1
        count += 1
    return count


@inner
def describe(rows: Rows, row: int, now: int, out: FloatMatrix, line: int, at: int) -> None:
    """Write a row's description: numbers from 0 up, scaled for log1p."""
    elapsed, tally = age(rows, row, now), rows[row]
    for scale in range(SCALES):
        out[line, at + scale] = np.float32(16) * tally.counts[scale] * DECAY[elapsed, scale]
    periods = tally.periods << elapsed & LAGS if elapsed < 64 else 0
    out[line, at + RECENCY] = np.float32(512) / np.float32(elapsed + 1) if row else 0
    out[line, at + SPAN] = min(max(now - tally.first, 0), 4096) if row else 0
    out[line, at + MEMBERS] = tally.members
    out[line, at + ACTIVE] = 2 * _ones(periods)
    out[line, at + RUN] = 2 * _ones(tally.periods & LAGS & ~((tally.periods & LAGS) + 1))
    out[line, at + WEEKLY] = 4 * _ones(periods & EVERY_7TH)
    out[line, at + DAILY] = 4 * _ones(periods & EVERY_12TH)


@kernel
def describe_all(rows: Rows, chosen: Ids, now: int, out: FloatMatrix) -> None:
    for i in range(len(chosen)):
        describe(rows, chosen[i], now, out, i, 0)


@kernel
def strengths(rows: Rows, chosen: Ids, now: int, out: Floats) -> None:
    for i in range(len(chosen)):
        out[i] = strength(rows, chosen[i], now)


@kernel
def find_all(rows: Rows, index: Longs, kind: int, a: Ids, b: Ids, others: Ids, out: Ids) -> None:
    """Rows by key, or 0. A link is asked for by node, directed relation and other node."""
    for i in range(len(out)):
        if min(a[i], b[i], others[i]) < 0:
            out[i] = 0
        elif kind == LINK:
            out[i] = find_link(rows, index, a[i], b[i], others[i])
        else:
            out[i] = find(rows, index, kind, a[i], b[i])


@kernel
def latest_items(rows: Rows, owners: Ids, items: IdMatrix, nodes: IdMatrix) -> None:
    for i in range(len(owners)):
        item = np.int64(rows[owners[i]].head)
        for k in range(items.shape[1]):
            items[i, k], nodes[i, k] = item, far_node(rows, item)
            item = following(rows, item)


@kernel
def active_roles(rows: Rows, used: int, now: int, within: int, out: Ids, activity: Floats) -> int:
    """The forward roles with an event in the last `within` periods, and their rates."""
    size = 0
    for row in range(1, used):
        key = rows[row].key
        if key >> 60 == ROLE and not key & 1 and now - rows[row].last <= within:
            elapsed, rate = age(rows, row, now), np.float32(0)
            for scale in range(SCALES):
                rate += rows[row].counts[scale] * ACTIVITY[elapsed, scale]
            out[size], activity[size] = row, rate
            size += 1
    return size


@kernel
def recurrence(
    rows: Rows,
    index: Longs,
    now: int,
    nodes: Ids,
    directed: Ids,
    roles: Ids,
    repeats: int,
    popular: int,
    starts: Longs,
    listed: Ids,
    weights: Floats,
) -> None:
    """Each query's own past targets by decayed count, and then its relation's."""
    size = 0
    for i in range(len(nodes)):
        relation = find(rows, index, RELATION, directed[i], 0)
        share = TIE_BREAK / (strength(rows, relation, now) + 1)
        for own in (1, 0):
            item = np.int64(rows[roles[i] if own else relation].head)
            for _ in range(repeats if own else popular):
                if not item:
                    break
                other, weight = far_node(rows, item), strength(rows, item >> 2, now)
                listed[size] = other
                if own:
                    role = find(rows, index, ROLE, other, directed[i] ^ 1)
                    weights[size] = weight + share * strength(rows, role, now)
                    size += 1
                elif not (roles[i] and find_link(rows, index, nodes[i], directed[i], other)):
                    weights[size] = share * weight
                    size += 1
                item = following(rows, item)
        starts[i + 1] = size
