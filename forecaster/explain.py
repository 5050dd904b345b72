"""The past events that speak most for a link."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from horocast.forecaster.arrays import ids
from horocast.forecaster.history import scans
from horocast.forecaster.history.history import find_links, link_periods, triples
from horocast.forecaster.history.rows import END, NODE, PAIR, ROLE, View

# What an event counts for, by how it bears on the link.
SAME_LINK, SAME_PAIR, COMMON_NEIGHBOUR, SAME_ROLE = 1.0, 0.3, 0.03, 0.003


class Evidence(NamedTuple):
    source: int
    relation: int
    target: int
    period: int
    count: int  # type: ignore[assignment]
    weight: float


def explain(view: View, node: int, directed: int, other: int, limit: int) -> list[Evidence]:
    """Events of the link, of the same two nodes, of a common neighbour, and of the candidate."""
    found: dict[int, list[Evidence]] = {}
    for link, bearing in _links(view, node, directed, other, limit):
        if link and link not in found:
            found[link] = list(_events(view, link, bearing))
    events = [event for events in found.values() for event in events]
    return sorted(events, key=lambda event: -event.weight)[:limit]


def recent_events(view: View, node: int, limit: int) -> list[Evidence]:
    """A node's events with the nodes that it last met, latest first."""
    ends = (_items(view, _row(view, node, END, side))["id"].tolist() for side in range(2))
    links = {
        link for others in ends for other in others for link in _between(view, node, other, limit)
    }
    latest = sorted(filter(None, links), key=lambda link: -view.rows[link]["last"])
    events = [event for link in latest for event in _events(view, link, SAME_LINK)]
    return sorted(events, key=lambda event: -event.period)[:limit]


def _row(view: View, a: int, b: int, c: int) -> int:
    row = np.zeros(1, np.int32)
    scans.find_rows(view, ids([a]), b, ids([c]), row)
    return int(row[0])


def _items(view: View, number: int) -> np.ndarray:
    row = view.rows[number]
    items: np.ndarray = view.items[row["start"] : row["start"] + row["size"]]
    return items


def _between(view: View, node: int, other: int, limit: int) -> list[int]:
    """The strongest links of two nodes."""
    low, high = sorted((node, other))
    pair = _row(view, low, high, PAIR)
    if view.rows[pair]["c"] != PAIR:
        return [pair]
    return [_row(view, low, high, c) for c in _items(view, pair)["id"][:limit].tolist()]


def _links(
    view: View, node: int, directed: int, other: int, limit: int
) -> Iterator[tuple[int, float]]:
    if node >= 0:
        yield int(find_links(view, ids([node]), ids([directed]), ids([other]))[0]), SAME_LINK
        for link in _between(view, node, other, limit):
            yield link, SAME_PAIR
        mine, theirs = (
            _items(view, _row(view, end, NODE, 0))["id"].tolist() for end in (node, other)
        )
        shared = set(theirs) - {node, other}
        for common in [neighbour for neighbour in mine if neighbour in shared][:1]:
            for end in (node, other):
                for link in _between(view, end, common, 1):
                    yield link, COMMON_NEIGHBOUR
    peers = _items(view, _row(view, other, ROLE, directed ^ 1))["id"][:limit].copy()
    for link in find_links(
        view, peers, np.full_like(peers, directed), np.full_like(peers, other)
    ).tolist():
        yield link, SAME_ROLE


def _events(view: View, link: int, bearing: float) -> Iterator[Evidence]:
    source, relation, target = map(int, triples(view.rows, np.array(link)))
    for period, count in link_periods(view.items, view.rows[link]):
        weight = bearing * count * 2 / math.sqrt(max(view.period - period, 0) + 1)
        yield Evidence(source, relation, target, period, count, weight)
