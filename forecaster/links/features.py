"""What the history says about one link (s, r, o)."""

from typing import Annotated

import numba
import numpy as np

from horocast.forecaster.arrays import Floats, Longs
from horocast.forecaster.compiled import LANES, f32, inner, stack_array
from horocast.forecaster.dense import fill
from horocast.forecaster.history import rows
from horocast.forecaster.history.adding import SEQUEL_STEPS
from horocast.forecaster.history.describing import (
    COUNT,
    DESCRIPTION,
    count,
    describe,
    describe_pair,
    describe_weights,
    freshness,
)
from horocast.forecaster.history.lists import locate
from horocast.forecaster.history.rows import EVER, Row, View, find, find_pair, link_of, warm

# Columns: descriptions of the link, the pair, sr, ro, s and o; counts of ors, r and s's new links.
LINK, PAIR, SOURCE_ROLE, TARGET_ROLE, SOURCE, TARGET, REVERSE = range(
    0, 7 * DESCRIPTION, DESCRIPTION
)
RELATION, NOVELTY, REVERSE_AGE = range(REVERSE + LANES, REVERSE + 4 * LANES, LANES)
# The relation's number of targets and of sources, and how near a new link's ends are.
TARGETS, SOURCES, LOOP, COMMON, SEQUELS_KNOWN, FOLLOWS = range(REVERSE_AGE + 1, REVERSE_AGE + 7)
COMPRESSED = REVERSE_AGE + LANES
EXTRA = COMPRESSED  # two sets of lanes, which each use of the features fills in its own way
FEATURES = EXTRA + 2 * LANES
# Which rows those are, in the tuple that `describe_link` returns.
LINK_ROW, SOURCE_ROW, TARGET_ROW, RELATION_ROW, REVERSE_ROW, NOVELTY_ROW = range(6)
Found = Annotated[tuple[int, ...], numba.types.UniTuple(numba.int64, 6)]
FOLLOWED = 2  # of the source's latest targets
NEAREST = 32  # items of a list that are compared
_WORDS = 64
_members = stack_array(np.int64, _WORDS)


@inner
def describe_link(view: View, source: int, relation: int, target: int, out: Floats) -> Found:
    """Before `compress`. Returns the rows that other uses need."""
    table, now, period, directed = view.rows, view.now, view.period, 2 * relation
    pair = find_pair(view, source, target)
    link = link_of(view, pair, source, directed, target)
    reverse = link_of(view, pair, source, directed + 1, target)
    acting, reached = (
        find(view, source, rows.ROLE, directed),
        find(view, target, rows.ROLE, directed + 1),
    )
    forwards, novelty = (
        find(view, -1, rows.RELATION, directed),
        find(view, source, rows.REPERTOIRE, 0),
    )
    describe(table[link], now, period, out, LINK)
    describe_pair(table[pair], now, period, out, PAIR)
    describe(table[acting], now, period, out, SOURCE_ROLE)
    describe(table[reached], now, period, out, TARGET_ROLE)
    describe(table[find(view, source, rows.NODE, 0)], now, period, out, SOURCE)
    describe(table[find(view, target, rows.NODE, 0)], now, period, out, TARGET)
    count(table[reverse], now, out, REVERSE)
    count(table[forwards], now, out, RELATION)
    count(table[novelty], now, out, NOVELTY)
    fill(out[REVERSE_AGE:], 0.0)
    out[REVERSE_AGE], out[LOOP] = freshness(table[reverse], now), 32 * (source == target)
    out[TARGETS] = table[forwards].members
    out[SOURCES] = table[find(view, -1, rows.RELATION, directed + 1)].members
    return link, acting, reached, forwards, reverse, novelty


@inner
def _share_among(view: View, members: Longs, row: Row) -> float:
    """The share of a row's events that were with the members of a bit set."""
    total = f32(0)
    for at in range(np.uint32(row.start), np.uint32(row.start + min(row.size, NEAREST))):
        item = view.items[at]
        total += item.ever * f32(members[item.id >> 6 & _WORDS - 1] >> (item.id & 63) & 1)
    return total / (row.counts[EVER] + 1)


@inner
def describe_nearness(view: View, source: int, target: int, out: Floats) -> None:
    """For a new link: whether the target's neighbours and sequels are the source's neighbours."""
    latest = view.rows[find(view, source, rows.END, 0)]
    for depth in range(2):
        for k in range(latest.start, latest.start + min(latest.size, SEQUEL_STEPS)):
            warm(view, view.items[k].id, rows.SEQUELS, 0, depth)
    members, own = _members(), view.rows[find(view, source, rows.NODE, 0)]
    for k in range(_WORDS):
        members[k] = 0
    for at in range(own.start, own.start + min(own.size, 2 * NEAREST)):
        members[view.items[at].id >> 6 & _WORDS - 1] |= 1 << (view.items[at].id & 63)
    out[COMMON] = 64 * _share_among(view, members, view.rows[find(view, target, rows.NODE, 0)])
    out[SEQUELS_KNOWN] = 64 * _share_among(
        view, members, view.rows[find(view, target, rows.SEQUELS, 0)]
    )
    for k in range(latest.start, latest.start + min(latest.size, FOLLOWED)):
        sequels = view.rows[find(view, view.items[k].id, rows.SEQUELS, 0)]
        at = locate(view.items, sequels, target)
        if at < sequels.start + sequels.size:
            out[FOLLOWS] += COUNT * view.items[at].ever


@inner
def describe_amounts(
    view: View, found: Found, source: int, target: int, directed: int, out: Floats
) -> None:
    """The weights of the link and around it, in the extra columns."""
    fill(out[EXTRA:], 0.0)
    mirrors = find(view, source, rows.ROLE, directed + 1), find(view, target, rows.ROLE, directed)
    weighed = (
        found[LINK_ROW],
        found[SOURCE_ROW],
        found[TARGET_ROW],
        found[REVERSE_ROW],
        mirrors[0],
        mirrors[1],
    )
    for k in range(len(weighed)):
        describe_weights(view, weighed[k], found[RELATION_ROW], out, EXTRA + 2 * k)
