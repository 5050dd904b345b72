"""The cost of a boundary, and of a query during it, as the graph grows under the same traffic."""

import argparse
import resource
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from horocast.forecaster.tables import distinct

from horocast.forecaster.forecaster import Forecaster
from horocast.forecaster.settings import ForecastSettings

DIM, RELATIONS = 16, 20
NOBODY = (np.zeros(0, np.int32), np.zeros(0, np.int32))


def measure(nodes, options):
    random = np.random.default_rng(0)
    forecaster = Forecaster(
        ForecastSettings(max_forecasts=options.forecasts), DIM, 0, options.threads
    )
    everyone = np.arange(nodes, dtype=np.int32)
    forecaster.add_nodes(everyone, np.zeros(nodes, np.int32))
    popularity = np.cumsum(1 / (1 + everyone) ** 0.8)
    latencies, done = [], threading.Event()

    def draw(size):
        return np.searchsorted(popularity, random.random(size) * popularity[-1]).astype(np.int32)

    def close(period, source, target, publish):
        relation = random.integers(RELATIONS, size=len(source), dtype=np.int32)
        changed = distinct(np.append(source, target))
        vectors = random.uniform(-0.1, 0.1, (len(changed), DIM)).astype(np.float32)
        started = np.array([time.perf_counter(), time.process_time()])
        forecaster.observe(source, relation, target, np.full(len(source), period))
        forecaster.set_embeddings(changed, vectors)
        forecaster.close(period, period + 1, NOBODY, publish=publish)
        return np.array([time.perf_counter(), time.process_time()]) - started

    def ask(sources):
        # On a fixed schedule, so that a stall counts against every query that it delays.
        due = time.perf_counter()
        while not done.wait(max(due - time.perf_counter(), 0)):
            forecaster.rank(sources[[len(latencies) % len(sources)]], np.zeros(1, np.int32), 10)
            latencies.append(time.perf_counter() - due)
            due += 1 / options.rate

    close(0, everyone[::2], random.permutation(everyone[1::2]), False)  # every node has an edge
    events = options.events
    costs = [close(p, draw(events), draw(events), True) for p in range(1, options.periods + 1)]
    asker = threading.Thread(target=ask, args=(draw(1000),))
    asker.start()
    close(options.periods + 1, draw(events), draw(events), True)
    done.set()
    asker.join()
    started = time.perf_counter()
    state = forecaster.export()
    exported = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    size = sum(array.nbytes for array in state.values()) / 2**20
    return *np.mean(costs[-3:], 0), peak, *np.percentile(latencies, [50, 99]) * 1000, size, exported


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--events", type=int, default=100_000, help="in each period")
    parser.add_argument("--forecasts", type=int, default=10_000)
    parser.add_argument("--periods", type=int, default=6, help="the last three are timed")
    parser.add_argument("--rate", type=float, default=20, help="queries a second")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    names = ("boundary s", "CPU s", "peak GB", "p50 ms", "p99 ms", "state MB", "export s")
    print(f"{'nodes':>10}", *(f"{name:>10}" for name in names))
    for nodes in options.nodes:
        with ProcessPoolExecutor(1) as process:  # so that each has its own peak memory
            figures = process.submit(measure, nodes, options).result()
        print(f"{nodes:>10,}", *(f"{figure:>10.2f}" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
