"""Planted events: the surprise beside "never seen before" and River's HalfSpaceTrees.

Also how fast events are scored, and in a file with no weights, how well an amount 50 times its
source's usual one is found. It needs `pip install river`.
Run it from the root: python -m benchmarks.surprises FILE --interval I
"""

import argparse
import time
from collections import Counter

import msgspec
import numpy as np
from river.anomaly import HalfSpaceTrees

from benchmarks.forecaster_accuracy import event_times
from horocast.forecaster.settings import Mode
from horocast.offline.accuracy import detection
from horocast.offline.batches import whole_log
from horocast.offline.odd_events import PLANTS, planted, score
from horocast.streams.events.mapping import Mapping
from horocast.streams.files.reader import read_events
from horocast.streams.settings import Settings
from horocast.streams.stages.forecasting.stage import ForecastStage

SHARE, TIMES_USUAL, SPREAD = 0.01, 50, 0.75
WARM_UP = 2000  # events that the trees learn from before the test; they keep only a window


def half_space_trees(marked, start):
    """On the logarithms of the link's, the source's and the target's counts so far."""
    trees, counts, scores, odd = HalfSpaceTrees(seed=0), Counter(), [], []
    rows = [
        row
        for entry, marks in marked
        if entry.edges
        for row in zip(
            *(
                x.tolist()
                for x in (entry.edges.source, entry.edges.target, entry.edges.time, marks)
            ),
            strict=True,
        )
    ]
    first = next(number for number, row in enumerate(rows) if row[2] >= start)
    for number, (source, target, _, mark) in enumerate(rows):
        keys = {"link": (source, target), "source": (source, None), "target": (None, target)}
        if number >= first - WARM_UP:
            x = {name: min(np.log1p(counts[key]) / 10, 1) for name, key in keys.items()}
            if number >= first:
                scores.append(trees.score_one(x))
                odd.append(mark)
            trees.learn_one(x)
        counts.update(keys.values())
    return detection(np.array(scores), np.array(odd))


def with_amounts(entries, start):
    """Each source has a usual amount, and its own vary about it, all log-normally."""
    random = np.random.default_rng(0)
    usual = random.normal(3, 1.5, sum(len(entry.names.nodes) for entry in entries if entry.names))
    for entry in entries:
        if not (edges := entry.edges):
            yield entry, None
            continue
        odd = (random.random(len(edges.time)) < SHARE) & (edges.time >= start)
        factor = np.where(odd, TIMES_USUAL, random.lognormal(0, SPREAD, len(odd)))
        yield msgspec.structs.replace(entry, weights=np.exp(usual[edges.source]) * factor), odd


def events_a_second(settings, entries):
    """Scoring, learning to score, and the history; no ranker, and no boundaries' work."""
    stage, seconds = ForecastStage(settings), 0
    mode = Mode(learns=False, forecasts=False, grades=False, rates=False)
    for entry in entries:
        started = time.process_time()
        stage.apply(msgspec.structs.replace(entry, boundary=None), [], mode)
        seconds += time.process_time() - started
    return sum(len(entry.edges.time) for entry in entries if entry.edges) / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--interval", required=True)
    given = parser.parse_args()
    settings = Settings.of(interval=given.interval, threads=1)
    with read_events([given.file], Mapping(), settings.calendar) as events:
        times, (entries, _) = event_times(events), whole_log(settings, events)
    start = times[int(0.85 * len(times))]
    for kind in PLANTS:
        marked = list(planted(entries, kind, SHARE, start, 0))
        found = score(settings, iter(marked), start, lambda _: None)
        print(kind, found | {"half_space_trees": half_space_trees(marked, start)}, flush=True)
    print(
        "amounts", score(settings, with_amounts(entries, start), start, lambda _: None)["surprise"]
    )
    print(f"{events_a_second(settings, entries):,.0f} events a CPU second")


if __name__ == "__main__":
    main()
