"""An event's weight: an amount, a rating or a duration, of either sign."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from horocast.streams.arrays import Array
from horocast.streams.events.columns import keep, matches, to_numpy
from horocast.streams.events.times import NUMBER

_NUMBER = f"(?i)^({NUMBER}|nan)$"


def parse_weights(values: pa.Array) -> tuple[Array, Array]:
    """Each weight, with NaN for none, and a mask of the values that are not finite numbers."""
    weights = np.full(len(values), np.nan)
    if values.null_count == len(values):
        return weights, np.zeros(len(values), bool)
    given, kind = to_numpy(values.is_valid()), values.type
    if pa.types.is_string(kind):
        values = pc.ascii_trim_whitespace(values)
        numeric = matches(values, _NUMBER)
    else:
        numbers = pa.types.is_integer(kind) or pa.types.is_floating(kind)
        numeric = given & (numbers or pa.types.is_decimal(kind))
    if numeric.any():
        weights[numeric] = to_numpy(keep(values, numeric).cast(pa.float64(), safe=False))
    bad = (given & ~numeric) | np.isinf(weights)
    weights[bad] = np.nan
    return weights, bad
