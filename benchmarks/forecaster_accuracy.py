"""The test MRR that `horocast evaluate` gives, without the time of its frozen run and baselines.

Run it from the root: python -m benchmarks.forecaster_accuracy FILE --interval I [--test-from T]
With no --test-from, it ranks each of the last 15% of the events from those before it.
"""

import argparse
import time

import numpy as np

from horocast.forecaster.report import MODEL
from horocast.forecaster.settings import Mode
from horocast.offline.accuracy import summarise
from horocast.offline.batches import taken_until
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.times import parse_time
from horocast.streams.files.reader import read_events
from horocast.streams.settings import Settings
from horocast.streams.stages.forecasting.stage import Graded
from horocast.streams.stages.pipeline import Pipeline


def event_times(events):
    return np.concatenate([batch["time"].to_numpy() for batch in events.batches()])


def test_ranks(path, interval, test_from, baselines):
    settings = Settings.of(interval=interval, threads=1, surprise_rate=0)
    pipeline, calendar, ranks = Pipeline(settings), settings.calendar, []
    with read_events([path], Mapping(), calendar) as events:
        times = event_times(events)
        start = (
            parse_time(test_from, calendar, None, None)
            if test_from
            else times[int(0.85 * len(times))]
        )
        for passed, taken in taken_until(pipeline.intake, events, [start]):
            for entry in taken.entries:
                tested = calendar.start(entry.period) >= start if test_from else passed
                kind = ("periods" if test_from else "events") if tested else None
                mode = Mode(True, False, False, False, kind, bool(test_from), baselines)
                for result in pipeline.follow_entry(entry, mode):
                    ranks += result.ranks if isinstance(result, Graded) else []
    return ranks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--interval", nargs="+", required=True)
    parser.add_argument("--test-from", help="rank both ends of each event from its period's start")
    parser.add_argument("--baselines", nargs="*", default=[])
    given = parser.parse_args()
    for interval in given.interval:
        started = time.process_time()
        ranks = test_ranks(given.file, interval, given.test_from, tuple(given.baselines))
        for name in (MODEL, *given.baselines):
            found = summarise(ranks, name, "both", 10)
            mrrs = ", ".join(f"{links} {100 * (m['mrr'] or 0):.2f}" for links, m in found.items())
            hits = " / ".join(f"{100 * found['all'][f'hits_at_{k}']:.1f}" for k in (1, 3, 10))
            print(f"{interval} {name}: MRR {mrrs}; Hits@1/3/10 {hits}")
        print(f"{time.process_time() - started:.0f} CPU seconds", flush=True)


if __name__ == "__main__":
    main()
