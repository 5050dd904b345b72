"""An event's weight: an amount, a rating or a duration, of either sign."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from horocast.streams.arrays import Array
from horocast.streams.events.columns import keep, matches, to_numpy, valid
from horocast.streams.events.faults import faulty
from horocast.streams.events.scalars import numbers_or_texts
from horocast.streams.events.times import NUMBER
from horocast.streams.events.values import Values

A_WEIGHT = "a finite number, written as -1250.5 is"
_NUMBER = f"(?i)^({NUMBER}|nan)$"


def read_weights(values: Values) -> Array:
    """NaN where there is none, and infinity for what is not a finite number."""
    column, errors = numbers_or_texts(values)
    given = numeric = valid(column)
    if pa.types.is_string(column.type):
        column = pc.replace_substring(pc.ascii_trim_whitespace(column), "\N{MINUS SIGN}", "-")
        numeric = matches(column, _NUMBER)
    weights = np.where(given | faulty(errors, values.size), np.inf, np.nan)
    if not pa.types.is_temporal(column.type):
        weights[numeric] = to_numpy(keep(column, numeric).cast(pa.float64(), safe=False))
    return weights
