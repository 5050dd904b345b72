"""Times `replay`, the Python API and the HTTP API on a small and a large synthetic stream.

Loading is timed with --model none, so that the model does not hide the interfaces' own cost.
All times are CPU time, on one thread.
"""

import argparse
import statistics
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from click.testing import CliRunner
from zipf_events import write_events

import horocast
from horocast.cli import horocast as cli
from horocast.demo.local import Local
from horocast.forecaster.lock import FairLock
from horocast.web.server import serving

PERIODS = 4


@contextmanager
def timed_holds():
    """Yields a list that gains the CPU time of each hold of a graph's lock."""
    holds, starts = [], []
    enter, leave = FairLock.__enter__, FairLock.__exit__

    def entering(lock):
        enter(lock)
        starts.append(time.thread_time())

    def leaving(lock, *details):
        holds.append(time.thread_time() - starts.pop())
        leave(lock, *details)

    with patch.multiple(FairLock, __enter__=entering, __exit__=leaving):
        yield holds


def seconds(function, *arguments, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function(*arguments)
        times.append(time.process_time() - start)
    return statistics.median(times)


def learn(parts, model="none"):
    graph = horocast.Graph("1h", model=model, threads=1, max_forecasts=100)
    for part in parts:
        graph.feed(part)
    graph.close()
    return graph


def replay(path):
    flags = ["--interval=1h", "--model=none", "--threads=1", f"--out={path.parent}"]
    CliRunner().invoke(cli, ["replay", str(path), *flags], catch_exceptions=False)


def loading(path, frame):
    rows = frame.to_dict("records")
    hundreds = [rows[start : start + 100] for start in range(0, min(len(rows), 10_000), 100)]
    yield "replay, CSV", len(rows) / seconds(replay, path)
    for name, data in (("CSV", path), ("data frame", frame), ("dicts", rows)):
        yield f"feed, {name}", len(rows) / seconds(learn, [data])
    yield "feed, 100 dicts a call", sum(map(len, hundreds)) / seconds(learn, hundreds)


def reading(graph, user, folder):
    queries = [{"source": user, "relation": "bought"}] * 100
    yield "forecast", seconds(graph.forecast, user, "bought", repeats=21)
    yield "ask, 100 queries", seconds(graph.ask, queries, repeats=3)
    event = {"source": user, "source_type": "user", "relation": "bought", "target": "new"}
    event |= {"target_type": "product", "time": graph.summaries[-1]["next_period"]["start"]}

    def feed_and_ask():
        graph.feed(event)
        graph.forecast(user, "bought")

    yield "feed, one event", seconds(graph.feed, event, repeats=21)
    yield "feed one event, then forecast", seconds(feed_and_ask, repeats=21)
    yield "frame of the embeddings", seconds(graph.frame, "embeddings")
    yield "neighbours", seconds(graph.neighbours, user, repeats=3)
    yield "embeddings", seconds(graph.embeddings, repeats=3)
    yield "save", seconds(graph.save, folder / "graph")
    yield "load", seconds(horocast.Graph.load, folder / "graph")

    client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with serving(Local(graph), graph.settings, "127.0.0.1:0") as url, timed_holds() as holds:
        for name, path in {
            "status": "status",
            "query": f"query?source={user}&relation=bought",
            "search, common text": "search?q=u1",
            "search, absent text": "search?q=zebra",
            "node": f"node?name={user}",
            "disk": "disk",
            "overview": "overview",
        }.items():
            yield (
                f"/api/{name}",
                seconds(lambda path: client.open(f"{url}/api/{path}").read(), path, repeats=3),
            )
    yield "their longest hold of the lock", max(holds)


def measure(events):
    with tempfile.TemporaryDirectory() as name:
        path = Path(name, "events.csv")
        nodes = write_events(path, events, 4 * events, PERIODS)
        frame = pd.read_csv(path)
        column = {"events": f"{events:,}", "nodes": f"{nodes:,}"}
        column |= {f"{name} (events/s)": f"{rate:,.0f}" for name, rate in loading(path, frame)}
        times = reading(learn([path], "default"), frame.source.mode()[0], path.parent)
        return column | {f"{name} (ms)": f"{1000 * spent:,.1f}" for name, spent in times}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="+", default=[20_000, 500_000])
    sizes = parser.parse_args().events
    measure(500)  # compiles the kernels
    columns = list(map(measure, sizes))
    for name in columns[0]:
        print(f"{name:<38}", *(f"{column[name]:>11}" for column in columns))


if __name__ == "__main__":
    main()
