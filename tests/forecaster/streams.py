"""Small streams, and a forecaster to feed them to."""

import numpy as np

from horocast.forecaster.forecaster import Forecaster
from horocast.forecaster.settings import ForecastSettings

DIM = 4
NOBODY = (np.zeros(0, np.int32), np.zeros(0, np.int32))


def ids(*values):
    return np.array(values, np.int32)


def start(nodes=40, types=None, threads=1, device="cpu", **settings):
    forecaster = Forecaster(
        ForecastSettings(**settings), DIM, seed=1, threads=threads, device=device
    )
    forecaster.add_nodes(ids(*range(nodes)), np.zeros(nodes, np.int32) if types is None else types)
    return forecaster


def columns(edges, period):
    edges = np.array(edges, np.int32).reshape(-1, 3)
    arrays = (*edges.T.copy(), np.full(len(edges), period))
    for array in arrays:
        array.flags.writeable = False  # as views of Kafka messages are
    return arrays


def close(forecaster, period, edges=(), watch=NOBODY, **options):
    forecaster.observe(*columns(edges, period))
    return forecaster.close(period, period + 1, watch, **options)


def habits(period, nodes=40, events=60):
    """Sources mostly pick among three favourites, under two relations."""
    random = np.random.default_rng(period)
    source, relation = random.integers(nodes, size=events), random.integers(2, size=events)
    favourite = (7 * source + relation + random.choice(3, events, p=[0.6, 0.3, 0.1])) % nodes
    target = np.where(random.random(events) < 0.8, favourite, random.integers(nodes, size=events))
    return np.stack([source, relation, target], 1)


def trained(periods=6, **settings):
    forecaster = start(**settings)
    for period in range(periods):
        close(forecaster, period, habits(period))
    return forecaster


def everything(forecaster, nodes=40, top=10):
    """The answers for every node, under both relations and in both directions."""
    return forecaster.rank(ids(*range(nodes)).repeat(4), np.tile(ids(0, 1, 2, 3), nodes), top)


def assert_same(first, second):
    for a, b in zip(first, second, strict=True):
        np.testing.assert_array_equal(a, b)
