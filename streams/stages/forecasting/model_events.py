"""The log's edges as the forecaster takes them."""

from typing import TYPE_CHECKING

import numpy as np

from horocast.streams.arrays import Array
from horocast.streams.events.periods import NO_PERIOD, Calendar
from horocast.streams.log.entries import Edges

if TYPE_CHECKING:
    from horocast.forecaster.queries import Events


def model_events(calendar: Calendar, edges: Edges, weights: Array | None) -> "Events":
    from horocast.forecaster.queries import Events

    triple = (np.array(column, np.int32) for column in edges[:3])
    weight = np.full(len(edges.time), np.nan) if weights is None else np.array(weights, float)
    stamp = np.array(edges.time, float)
    return Events._make([*triple, in_periods(calendar, stamp, edges.period), weight, stamp])


def in_periods(calendar: Calendar, time: Array, period: Array) -> Array:
    """Times counted in periods, whose lengths may differ. NaN stays NaN."""
    if len(period) and period.min() == period.max():
        periods, at = period[:1], np.zeros(len(period), int)
    else:
        periods, at = np.unique(period, return_inverse=True)
    edges = [
        (np.nan, 0) if p == NO_PERIOD else (calendar.start(p), calendar.start(p + 1))
        for p in periods.tolist()
    ]
    start, end = np.array(edges).reshape(-1, 2)[at].T
    inside: Array = np.minimum(
        period + (time - start) / (end - start), np.nextafter(period + 1.0, -np.inf)
    )
    return inside
