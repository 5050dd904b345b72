"""A backtest of the surprises: on events that are planted in a stream, or labelled in it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from horocast.forecaster.links.scoring import NEW_LINK
from horocast.forecaster.settings import Mode
from horocast.offline.accuracy import detection
from horocast.streams.arrays import Array
from horocast.streams.errors import HorocastError
from horocast.streams.files.reader import EventFile
from horocast.streams.log.entries import Edges, Entry
from horocast.streams.settings import Settings
from horocast.streams.stages.forecasting.stage import Graded
from horocast.streams.stages.pipeline import Pipeline

PLANTS = ("uniform", "borrowed")
BORROWED_FROM, TRIES = 2000, 50  # events before a planted one; draws for each
_ORDINARY = {None, "", "0", "0.0", "false", "f", "no", "n"}
Marked = Iterator[tuple[Entry, Array]]  # each entry, and which of its edges are odd


def planted(entries: list[Entry], kind: str, share: float, start: float, seed: int) -> Marked:
    """From `start` on, this share of the events is joined by one on a pair that never occurs."""
    random = np.random.default_rng(seed)
    edges = [entry.edges for entry in entries if entry.edges]
    source, relation, target = (np.concatenate([each[n] for each in edges]) for n in range(3))
    pairs = set(zip(source.tolist(), target.tolist(), strict=True))
    gone = {
        node for entry in entries if entry.released is not None for node in entry.released.tolist()
    }
    first = int(np.argmax(np.concatenate([each.time for each in edges]) >= start))
    known: dict[int, list[Array]] = {}

    def draw(at: int) -> tuple[int, int] | None:
        if relation[at] not in known:
            known[relation[at]] = [
                np.unique(end[:at][relation[:at] == relation[at]]) for end in (source, target)
            ]
        recent = slice(max(at - BORROWED_FROM, 0), at)
        ends = (
            known[relation[at]]
            if kind == "uniform"
            else [source[at : at + 1], target[recent][relation[recent] == relation[at]]]
        )
        for _ in range(TRIES if all(map(len, ends)) else 0):
            a, b = (int(random.choice(end)) for end in ends)
            if a != b and (a, b) not in pairs and gone.isdisjoint((a, b)):
                return a, b
        return None

    done = 0
    for entry in entries:
        size = len(entry.edges.source) if entry.edges else 0
        rows = np.flatnonzero((random.random(size) < share) & (done + np.arange(size) >= first))
        drawn = [(row, *pair) for row in rows.tolist() if (pair := draw(done + row))]
        done += size
        yield (
            _with(entry, *np.array(drawn, int).reshape(-1, 3).T)
            if entry.edges
            else (entry, np.zeros(0, bool))
        )


def _with(entry: Entry, rows: Array, sources: Array, targets: Array) -> tuple[Entry, Array]:
    """Each planted event goes after the one in its row, and is otherwise a copy of it."""
    assert entry.edges
    size = len(entry.edges.source)
    copied = np.sort(np.append(np.arange(size), rows))
    odd = np.diff(copied, prepend=-1) == 0
    edges = Edges._make(column[copied] for column in entry.edges)
    edges.source[odd], edges.target[odd] = sources, targets
    weights = None if entry.weights is None else entry.weights[copied]
    return msgspec.structs.replace(entry, edges=edges, weights=weights, ids=None, origins=None), odd


def labelled(entries: list[Entry], labels: EventFile) -> Marked:
    """`labels` are the same files, read with the column of labels as their ids."""
    odd = {
        (row["origin"], row["line"])
        for batch in labels.batches()
        for row in batch.select(["origin", "line", "id"]).to_pylist()
        if (row["id"] and row["id"].casefold()) not in _ORDINARY
    }
    for entry in entries:
        origins = entry.origins
        places = zip(origins.name.tolist(), origins.offset.tolist(), strict=True) if origins else ()
        yield (
            entry,
            np.array(
                [origins and (origins.names[name], line) in odd for name, line in places], bool
            ),
        )


def score(
    settings: Settings, marked: Marked, start: float, advance: Callable[[int], None]
) -> dict[str, Any]:
    """How well the surprise finds the odd events from `start` on, beside "never seen before"."""
    forecast = settings.forecast
    if forecast.model != "default":
        raise HorocastError(f"--model {forecast.model} scores no events")
    pipeline = Pipeline(
        replace(settings, forecast=replace(forecast, surprise_rate=forecast.surprise_rate or 0.001))
    )
    mode, found = Mode(learns=False, forecasts=False, grades=False, rates=False), [np.zeros((3, 0))]
    for entry, odd in marked:
        for result in pipeline.follow_entry(entry, mode):
            if isinstance(result, Graded) and result.scores and entry.edges:
                columns = np.stack([result.scores.surprise, result.scores.reasons & NEW_LINK, odd])
                found.append(columns[:, entry.edges.time >= start])
                advance(len(odd))
    surprise, new, odd = np.hstack(found)
    if not 0 < odd.sum() < len(odd):
        raise HorocastError(
            f"{odd.sum():,.0f} of the {len(odd):,} events to test are odd, so there is "
            "nothing to tell apart"
        )
    counts = {"events": len(odd), "odd": int(odd.sum())}
    return counts | {"surprise": detection(surprise, odd), "never_seen_before": detection(new, odd)}
