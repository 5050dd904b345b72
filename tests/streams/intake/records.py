"""Records as a consumer gives them, and what a mapping makes of them."""

import json
from types import SimpleNamespace

import numpy as np

from horocast.streams.events.mapping import Mapping
from horocast.streams.events.periods import Calendar
from horocast.streams.intake.decoder import decoder_for

NOON = 1_772_366_400  # on 1 March 2026
DAYS = Calendar("1d")


def record(value, key=None, headers=(), topic="t", timestamp=NOON * 1000):
    value, key = (
        x if x is None or isinstance(x, bytes) else json.dumps(x).encode() for x in (value, key)
    )
    return SimpleNamespace(
        topic=topic, partition=0, key=key, value=value, headers=headers, timestamp=timestamp
    )


def numbered(values):
    records = [v if isinstance(v, SimpleNamespace) else record(v) for v in values]
    for offset, one in enumerate(records):
        one.offset = offset
    return records


def as_dicts(rows):
    facts = ({n: fact[n].item() for n in ("time", "weight", "offset", "op")} for fact in rows.facts)
    return [
        text | {name: None if np.isnan(value) else value for name, value in fact.items()}
        for text, fact in zip(rows.text.to_pylist(), facts, strict=True)
    ]


def decode(values, calendar=DAYS, **mapping):
    """The rows as dicts, and each rejected record's fault by its offset."""
    decoder, records, rejected = decoder_for(Mapping(**mapping), calendar), numbered(values), []
    decoder.prepare(records)
    rows = as_dicts(decoder.decode(records, NOON * 2, rejected))
    return rows, {record.offset: fault for record, fault in rejected}


def shown(rows, *names):
    return [tuple(row[name] for name in names or ("source", "target")) for row in rows]


def causes(faults):
    return {offset: fault.cause for offset, fault in faults.items()}
