"""What several forecasters save: each shard's CPU time on one log, against one forecaster's.

The shards run one after another in this process, so the figures do not depend on the cores.
Run it from the root: python -m benchmarks.forecaster_shards [FILE --interval 1d]
"""

import argparse
import json
import tempfile
import time
from collections import deque
from pathlib import Path

import numpy as np

from benchmarks.zipf_events import write_events
from horocast.forecaster.settings import Mode
from horocast.streams.events.mapping import Mapping
from horocast.streams.files.reader import read_events
from horocast.streams.kafka.query_shares import share_of
from horocast.streams.settings import Settings
from horocast.streams.stages.forecasting.stage import ForecastStage
from horocast.streams.stages.pipeline import Pipeline

QUERIES = 2000  # a period


class Recording(ForecastStage):
    """Keeps the forecaster's input, and makes each period's queries from its first events."""

    def __init__(self, settings):
        super().__init__(settings)
        self.inputs, self.queries = [], []

    def apply(self, entry, moved, mode):
        results = super().apply(entry, moved, mode)
        if entry.edges and len(self.queries) < QUERIES:
            names, types = self._directory.describe(entry.edges.source)
            relations = (self._directory.relation_names[number] for number in entry.edges.relation)
            self.queries += zip(names, types, relations, strict=True)
        asked, fields = [], ("source", "source_type", "relation")
        if entry.boundary:
            asked, self.queries = self.queries[:QUERIES], []
        values = [json.dumps(dict(zip(fields, query, strict=True))).encode() for query in asked]
        self.inputs.append((entry, moved, values))
        return results


def record(path, interval):
    settings = Settings.of(interval=interval, model="none", threads=1)
    pipeline = Pipeline(settings)
    pipeline.forecasting = recording = Recording(settings)
    with read_events([str(path)], Mapping(), settings.calendar) as files:
        for batch in files.batches():
            deque(pipeline.follow(pipeline.intake.take_table(batch, only_input=True)), 0)
    deque(pipeline.follow(pipeline.intake.close_files()), 0)
    return recording.inputs


def run(inputs, settings, shard=0, shards=1, only_learning=False):
    """CPU seconds, the records published, and the mean of the periods' MRRs."""
    stage, mrrs, published = ForecastStage(settings, shard, shards), [], 0
    started = time.process_time()
    for entry, moved, queries in inputs:
        outputs, graded = stage.apply(entry, moved, Mode(forecasts=not only_learning))
        own = [query for n, query in enumerate(queries) if share_of(n, shards) == shard]
        if own and not only_learning:
            outputs.append(stage.reader.answer_records(own))
        published += sum(1 for each in outputs for _ in each.pairs)
        mrrs += [graded.summary.mrr] if graded.summary and graded.summary.mrr else []
    return time.process_time() - started, published, 100 * np.mean(mrrs or [0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="by default, a synthetic stream")
    parser.add_argument("--interval", default="1h")
    parser.add_argument("--events", type=int, default=500_000, help="of the synthetic stream")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = given.file or Path(folder, "events.csv")
        if not given.file:
            write_events(path, given.events, given.events // 10, periods=5)
        inputs = record(path, given.interval)
    values = {"interval": given.interval, "threads": 1}
    settings = Settings.of(**values)
    first = next(n for n, (entry, _, _) in enumerate(inputs) if entry.boundary)
    run(inputs[: first + 2], settings)  # loads the kernels
    learning, _, _ = run(inputs, Settings.of(**values, surprise_rate=0), only_learning=True)
    print(f"learning alone, which every shard does: {learning:.1f} CPU s", flush=True)
    alone = None
    for shards in (1, 2, 4):
        results = [run(inputs, settings, shard, shards) for shard in range(shards)]
        seconds, published, mrrs = zip(*results, strict=True)
        busiest = max(seconds)
        alone = alone or busiest
        print(
            f"{shards}: the busiest takes {busiest:.1f} CPU s, {alone / busiest:.2f} times less;"
            f" its forecasts, surprises and answers {(alone - learning) / (busiest - learning):.2f}"
            f" times less; {sum(published):,} records; MRR {min(mrrs):.2f} to {max(mrrs):.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
