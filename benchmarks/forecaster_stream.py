"""A file, period by period, through the stages that `serve` runs. The other benchmarks share it."""

import argparse

import numpy as np

from horocast.streams.events.mapping import Mapping
from horocast.streams.files.reader import read_events
from horocast.streams.intake.intake import IntakeResult
from horocast.streams.stages.pipeline import Pipeline


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("file")
    arguments.add_argument("--interval", default="1d")
    arguments.add_argument("--threads", type=int, default=0)
    return arguments


def periods(path, settings):
    """Yield the forecasting stage and a period's (source, relation, target) rows, then close it."""
    pipeline, edges = Pipeline(settings), []

    def entries(events):
        for batch in events.batches():
            yield from pipeline.intake.take_table(batch).entries
        yield from pipeline.intake.close_files().entries

    with read_events([path], Mapping(), settings.calendar) as events:
        for entry in entries(events):
            if entry.edges:
                edges.append(np.stack(entry.edges[:3], 1))
            if entry.boundary:
                yield pipeline.forecasting, np.concatenate(edges)
                edges = []
            for output in pipeline.follow(IntakeResult([entry], [])):
                for _ in output.pairs:  # records are rendered as they are read
                    pass
