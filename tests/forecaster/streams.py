"""Small streams, and a forecaster to feed them to."""

import numpy as np

from horocast.forecaster.forecaster import Forecaster
from horocast.forecaster.listing import NO_FILTER
from horocast.forecaster.queries import Events
from horocast.forecaster.settings import ForecastSettings, Mode

DIM = 4
NOBODY = (np.zeros(0, np.int32), np.zeros(0, np.int32))
UNMOVED = (np.zeros(0, np.int32), np.zeros((0, DIM), np.float32))


def ids(*values):
    return np.array(values, np.int32)


def start(nodes=40, types=None, threads=1, names=(), relations="abc", **settings):
    forecaster = Forecaster(ForecastSettings(**settings), DIM, 1, threads, "cpu")
    types = np.zeros(nodes, np.int32) if types is None else types
    forecaster.add_nodes(ids(*range(nodes)), types, names, [str(node) for node in range(nodes)])
    forecaster.add_relations(list(relations))
    return forecaster


def events(edges, time, weight=np.nan):
    edges = np.array(edges, np.int32).reshape(-1, 3)
    time, weight = (np.full(len(edges), column, float) for column in (time, weight))
    return Events(*edges.T.copy(), time, weight, time)


def observe(forecaster, edges, time, weight=np.nan, period=None, **mode):
    period = int(np.floor(np.max(time))) if period is None else period
    return forecaster.observe(events(edges, time, weight), period, Mode(**mode))


def close(forecaster, period, edges=(), **mode):
    if len(edges):
        observe(forecaster, edges, period, **mode)
    return forecaster.close(period, period + 1, UNMOVED, Mode(**mode))


def spread(period, size):
    """Distinct times within a period."""
    return period + np.arange(size) / size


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
        observe(forecaster, habits(period), spread(period, 60))
        close(forecaster, period)
    return forecaster


def rank(forecaster, nodes, directed, top=10, wanted=NO_FILTER):
    nodes, directed = (
        np.array(x, np.int32) for x in np.broadcast_arrays(np.ravel(nodes), directed)
    )
    return forecaster.reader.rank(forecaster.reader.moment(), nodes, directed, top, wanted)


def link(forecaster, source, relation, targets):
    columns = np.broadcast_arrays(source, 2 * relation, np.ravel(targets))
    return forecaster.reader.link(forecaster.reader.moment(), *(ids(*x) for x in columns))


def known(forecaster, source, relation, target):
    return not link(forecaster, source, relation, target)[0].new[0, 0]


def explain(forecaster, node, directed, other, limit=3):
    return forecaster.reader.explain(forecaster.reader.moment(), node, directed, other, limit)


def everything(forecaster, nodes=40, top=10):
    """The answers for every node, under both relations and in both directions."""
    return rank(forecaster, np.arange(nodes).repeat(4), np.tile(np.arange(4), nodes), top)


def assert_same(first, second):
    for a, b in zip(first, second, strict=True):
        assert np.asarray(a).tobytes() == np.asarray(b).tobytes() or np.array_equal(a, b, True)
