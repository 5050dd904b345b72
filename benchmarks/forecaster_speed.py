"""Forecasts written for a CPU second, beside `implicit`'s item-kNN on the same graph.

Also the memory of a link, and what one query, one event and a small period cost in Python.
It needs `pip install implicit`. Run it from the root: python -m benchmarks.forecaster_speed
"""

import argparse
import time

import numpy as np
import pyarrow as pa
from implicit.nearest_neighbours import CosineRecommender
from scipy.sparse import csr_matrix

import horocast
from benchmarks.zipf_events import zipf
from horocast.api.frames import opened
from horocast.forecaster.settings import Mode
from horocast.streams.events.mapping import Mapping

PERIODS = 10
TYPES = {"source_type": "user", "target_type": "product"}


def links(nodes, count):
    """Distinct links, in a random order, between users and products with Zipf degrees."""
    random = np.random.default_rng(0)
    ends = [zipf(random, nodes // 2, 2 * count) for _ in range(2)]
    _, first = np.unique(ends[0] * nodes + ends[1], return_index=True)
    return [end[np.sort(first)[:count]] for end in ends]


def cpu(function, *arguments):
    started = time.process_time()
    function(*arguments)
    return time.process_time() - started


def item_knn(users, products, busiest):
    matrix = csr_matrix((np.ones(len(users)), (users, products)))
    model = CosineRecommender(K=20, num_threads=1)
    model.fit(matrix, show_progress=False)
    asked = np.argsort(-np.bincount(users))[:busiest]
    return len(asked) / cpu(lambda: model.recommend(asked, matrix[asked], N=10))


def follow(graph, users, products, times):
    """With no forecasts, as in a backlog."""
    table = pa.table({"source": users, "target": products, "time": times})
    with opened(table, Mapping(constants=TYPES), graph.settings.calendar) as (events, _):
        for batch in events.batches():
            taken = graph.pipeline.intake.take_table(batch, only_input=True)
            for _ in graph.pipeline.follow(taken, Mode(forecasts=False)):
                pass


def boundary(graph, period):
    graph.feed({"source": 0, "target": 0, "time": period, **TYPES})
    started = time.perf_counter()
    seconds = cpu(lambda: (graph.close(), graph._published.values(None)))
    return graph.summaries[-1]["next_forecasts"], seconds, time.perf_counter() - started


def small_calls(graph, users, products):
    random = np.random.default_rng(1)
    drawn = random.integers(len(users), size=2000)
    rows = [{"source": int(users[n]), "target": int(products[-n]), **TYPES} for n in drawn]
    asking = cpu(lambda: [graph.forecast(row["source"]) for row in rows])
    times = PERIODS + 2 + np.arange(2000) / 2000
    feeding = cpu(
        lambda: [graph.feed(row | {"time": t}) for row, t in zip(rows, times, strict=True)]
    )
    print(f"one query: {asking / 2:.3f} ms; feed of one event: {feeding / 2:.3f} ms")


def small_periods(graph, users, products):
    times = PERIODS + 3 + np.arange(10_000) / 20
    follow(graph, users[:20], products[-20:], times[:20])
    seconds = cpu(follow, graph, users[20:10_000], products[-10_000:-20], times[20:])
    print(f"a period of 20 events, before forecasts: {seconds * 2:.2f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=150_000)
    parser.add_argument("--links", type=int, default=900_000)
    parser.add_argument("--forecasts", type=int, default=40_000)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--alone", action="store_true", help="only our forecasts and memory")
    given = parser.parse_args()
    users, products = links(given.nodes, given.links)
    graph = horocast.Graph(1, max_forecasts=given.forecasts, threads=given.threads)
    follow(graph, users, products, np.arange(len(users)) * PERIODS / len(users))
    state = graph.pipeline.forecasting.export()["forecaster"]
    history = sum(part.nbytes for name, part in state.items() if name.startswith("history/"))
    slots = graph.pipeline.forecasting._forecaster.history.store.slots.nbytes
    print(f"{len(users):,} links: {(history + slots) / len(users):.0f} bytes each in the history")
    del state
    graph.close()
    boundary(graph, PERIODS)
    count, seconds, wall = boundary(graph, PERIODS + 1)
    print(f"Horocast: {count / seconds:,.0f} forecasts a CPU second; {count / wall:,.0f} a second")
    if not given.alone:
        theirs = item_knn(users, products, given.forecasts)
        print(f"implicit: {theirs:,.0f} a CPU second; ratio {count / seconds / theirs:.2f}")
        small_calls(graph, users, products)
        small_periods(graph, users, products)


if __name__ == "__main__":
    main()
