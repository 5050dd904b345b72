"""The past events that speak most for a link."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from horocast.forecaster.history import History
from horocast.forecaster.tallies import (
    ENTRIES,
    FIELD,
    LINK,
    MAX_AGE,
    NODE,
    PAIR,
    ROLE,
    STRENGTH,
    find,
)

# What an event counts for, by how it bears on the link.
SAME_LINK, SAME_PAIR, COMMON_NEIGHBOUR, SAME_ROLE = 1.0, 0.3, 0.03, 0.003
NEIGHBOURS = 64
PERIOD_WEIGHT = STRENGTH.sum(1).tolist()


class Evidence(NamedTuple):
    source: int
    relation: int
    target: int
    period: int
    count: int  # type: ignore[assignment]
    weight: float


def explain(history: History, node: int, directed: int, other: int, limit: int) -> list[Evidence]:
    """Events of the link, of the same two nodes, of a common neighbour, and of the candidate."""
    found: dict[int, list[Evidence]] = {}
    for link, bearing in _links(history, node, directed, other, limit):
        if link and link not in found:
            found[link] = list(_events(history, link, bearing, limit))
    events = [event for events in found.values() for event in events]
    return sorted(events, key=lambda event: -event.weight)[:limit]


def _links(
    history: History, node: int, directed: int, other: int, limit: int
) -> Iterator[tuple[int, float]]:
    def row(kind: int, a: int, b: int = 0) -> int:
        result: int = find(*history.store, kind, a, b)
        return result

    def latest(owner: int) -> list[int]:
        items, _ = history.latest_items(np.array([owner], np.int32), limit)
        rows: list[int] = (items[0] >> 2).tolist()
        return rows

    if node >= 0:
        yield (
            int(history.find(LINK, *np.array([[node], [directed], [other]], np.int32))[0]),
            SAME_LINK,
        )
        for link in latest(row(PAIR, min(node, other), max(node, other))):
            yield link, SAME_PAIR
        ends = np.array([row(NODE, node), row(NODE, other)], np.int32)
        items, nodes = history.latest_items(ends, NEIGHBOURS)
        mine, theirs = np.nonzero(
            (nodes[0, :, None] == nodes[1]) & (items[0, :, None] > 0) & (items[1] > 0)
        )
        for item in (*items[0, mine[:1]], *items[1, theirs[:1]]):
            yield int(history.rows["head"][item >> 2]) >> 2, COMMON_NEIGHBOUR
    for link in latest(row(ROLE, other, directed ^ 1)):
        yield link, SAME_ROLE


def _events(history: History, link: int, bearing: float, limit: int) -> Iterator[Evidence]:
    tally, ledger = history.rows[link], history.ledger
    key = int(tally["key"])
    pair = int(history.rows["key"][key >> 30 & FIELD])
    source, target = (pair >> 30 & FIELD, pair & FIELD)[:: -1 if key & 1 else 1]
    counts: dict[int, int] = {}
    number, oldest = int(tally["entry"]), max(int(history.totals[ENTRIES]) - len(ledger), 0)
    while number > oldest and len(counts) < limit:
        period, events, number = ledger[number % len(ledger)].item()
        if events:
            counts[period] = counts.get(period, 0) + events
    for period, count in (counts or {int(tally["last"]): 1}).items():
        weight = bearing * count * PERIOD_WEIGHT[min(max(history.now - 1 - period, 0), MAX_AGE)]
        yield Evidence(source, (key & FIELD) >> 1, target, period, count, weight)
