"""`python -m horocast.precompile` fills numba's cache, so that no first batch waits for it."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import horocast
from horocast.forecaster.settings import Mode
from horocast.streams.log.entries import Boundary, Edges, Entry, Names, Share
from horocast.streams.settings import Settings
from horocast.streams.stages.forecasting.stage import ForecastStage

_NODES, _EVENTS, _PERIODS = 40, 300, 4


def _run_graph(model: str) -> None:
    graph = horocast.Graph(1, model=model, threads=1, device="cpu")
    events = [
        {"source": n % _NODES, "target": n * n % _NODES, "time": n // _EVENTS, "id": n, "weight": n}
        for n in range(_EVENTS * _PERIODS)
    ]
    last = {"time": _PERIODS}
    erasures = [{"op": "delete", "id": 1} | last, {"op": "forget", "source": 2} | last]
    graph.feed([*events, *erasures])
    graph.close()
    graph.ask([{"source": 1, "explain": True}, {"target": 1}, {"source": 1, "target": 4}])
    state = graph.pipeline.export()
    horocast.Graph(1, model=model, threads=1, device="cpu").pipeline.restore(state)


def _run_forecaster() -> None:
    """With no stage before it, whose kernels the other process is compiling."""
    settings = Settings.of(interval="1", threads=1, device="cpu")
    stage, nodes = ForecastStage(settings), np.arange(_NODES, dtype=np.int32)
    names = Names(nodes, np.zeros_like(nodes), list(map(str, nodes)), ["node"], ["link"])
    for period in range(_PERIODS):
        source, target = np.random.default_rng(period).choice(nodes, (2, _EVENTS))
        periods = np.full(_EVENTS, period)
        entry = Entry(period + 1, settings.calendar_flags, period, names=None if period else names)
        entry.edges = Edges(source, np.zeros_like(source), target, periods.astype(float), periods)
        entry.boundary = Boundary(period + 1, True, 0)
        vectors = np.zeros((_NODES, settings.train.dim), np.float32)
        stage.apply(entry, [Share(entry.seq, 1, {"nodes": nodes, "vectors": vectors})], Mode())


def main() -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as beside:
        forecaster = beside.submit(_run_forecaster)
        _run_graph("none")
        forecaster.result()
    _run_graph("default")


if __name__ == "__main__":
    main()
