"""The forecasts that a boundary publishes."""

from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from horocast.streams.arrays import objects
from horocast.streams.events.messages import FORECASTS, Records, Summary
from horocast.streams.log.directory import Directory
from horocast.streams.stages.forecasting.watchlist import WatchList
from horocast.streams.stages.rendering import forecast_pairs

if TYPE_CHECKING:
    from horocast.forecaster.forecaster import Forecaster


def period_forecasts(
    forecaster: "Forecaster",
    directory: Directory,
    watch_list: WatchList,
    summary: Summary,
    shard: int,
) -> Records:
    """It counts them in the summary. Watched sources that are not yet known are shard 0's."""
    period, (known, cold) = summary.next_period, watch_list.resolve(directory)
    cold = [] if shard else cold
    nodes, relations = np.array(known, np.int32).reshape(-1, 2).T
    forecasts = forecaster.forecast((nodes, relations), summary.events)
    summary.next_forecasts, summary.omitted = (
        len(forecasts.sources) + len(cold),
        forecasts.omitted,
    )
    names, types = directory.describe(forecasts.sources)
    relation_names = objects(directory.relation_names)[forecasts.relations].tolist()
    keys = list(zip(types, names, relation_names, strict=True))
    pairs = [forecast_pairs(directory, period, keys, forecasts.ranked)]
    if cold:
        prior = forecaster.priors(np.array([relation for _, relation in cold], np.int32))
        pairs.append(forecast_pairs(directory, period, [key for key, _ in cold], prior, cold=True))
    return Records(FORECASTS, chain(*pairs))
