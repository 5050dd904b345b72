"""Events that were read without fault become rows, with their defaults."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from horocast.streams.arrays import Array
from horocast.streams.events.columns import same_text, to_arrow, valid
from horocast.streams.events.faults import Faults, blame
from horocast.streams.events.messages import DEFAULT_RELATION, DEFAULT_TYPE
from horocast.streams.events.names import as_name as as_name
from horocast.streams.events.ops import ADD, DELETE, TICK
from horocast.streams.intake.rows import TEXT_FIELDS, Rows

_DEFAULTS = {"relation": DEFAULT_RELATION, "source_type": DEFAULT_TYPE, "target_type": DEFAULT_TYPE}


def validate(
    column: Callable[[str], pa.Array], op: Array, time: Array, faults: Faults, last_tick: float
) -> Rows:
    """`column` gives each name field. Each row whose time does not fit its op gets a fault."""
    text = {name: column(name) for name in TEXT_FIELDS}
    size, has_id = len(op), valid(text["id"])
    needs = dict.fromkeys(_DEFAULTS, adds := op == ADD)
    timed = adds
    if np.count_nonzero(op):
        timed = adds | (op == TICK)
        too_far = "a tick may be at most one period past the wall clock"
        blame(faults, (op == TICK) & (time > last_tick), "future_tick", too_far)
        # What a forget or a delete by id leaves out stays null, and matches anything.
        pair = adds | ((op == DELETE) & valid(text["source"]))
        edge = adds | ((op == DELETE) & ~has_id)
        needs = {"relation": edge, "source_type": pair, "target_type": pair}
    blame(faults, timed & np.isnan(time), "missing_field", "time is missing")
    for name, needed in needs.items():
        if text[name].null_count == size == np.count_nonzero(needed):
            text[name] = same_text(_DEFAULTS[name], size)
        elif text[name].null_count:
            absent = to_arrow(needed & ~valid(text[name]))
            text[name] = pc.if_else(absent, same_text(_DEFAULTS[name], 1)[0], text[name])
    rows = Rows.of(size, text)
    rows.facts["op"], rows.facts["time"], rows.facts["has_id"] = op, time, has_id
    return rows
