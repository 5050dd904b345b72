"""A sample's records, what becomes of them, and the flags that would do better."""

import logging
import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from horocast.inspection.samples import FileSample, Outcome, TopicSample
from horocast.inspection.suggestions import columns_of, is_debezium, suggest
from horocast.streams.errors import HorocastError, Unavailable
from horocast.streams.events import shared_numbers
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.periods import Calendar
from horocast.streams.files.spool import as_text

Json = dict[str, Any]
_OPS = ("add", "delete", "forget", "tick", "add", "truncate")


def examine(
    sample: FileSample | TopicSample, mapping: Mapping, calendar: Calendar | None, shown: int
) -> Json:
    columns = columns_of(sample.objects, sample.keys)
    is_file = isinstance(sample, FileSample)
    found: Json = {"name": sample.name, "paths": list(columns), "problem": None}
    found |= {"records": [], "events": 0, "rejected": [], "suggestion": None}
    with _warnings() as warnings:
        try:
            found |= _describe(sample.read(mapping, calendar), shown)
        except Unavailable:
            raise
        except HorocastError as error:
            found["problem"] = str(error)
            found["records"] = [{"record": as_text(record)} for record in sample.objects[:shown]]
        debezium = is_debezium(sample.objects) and not is_file
        better = suggest(mapping, columns, debezium, is_file) if columns else mapping
        # A guess is offered only once it has been tried on the sample.
        with suppress(HorocastError):
            tried = _describe(sample.read(better, calendar), 1) if better != mapping else None
            if tried and tried["events"] >= max(found["events"], 1):
                found["suggestion"] = {"flags": _flags(better), "events": tried["events"]}
    return found | {"warnings": list(dict.fromkeys(warnings))[:1]}


def _describe(outcome: Outcome, shown: int) -> Json:
    records: dict[str, Json] = {
        place: {"place": place, "record": text, "events": [], "rejected": None}
        for place, text in list(outcome.texts.items())[:shown]
    }
    for row, place in enumerate(outcome.places):
        if place in records:
            records[place]["events"].append(_event(outcome, row))
    counts, examples = Counter(fault.cause for fault in outcome.faults.values()), dict[str, Json]()
    for place, fault in outcome.faults.items():
        examples.setdefault(fault.cause, {"place": place, **fault._asdict()})
        if place in records:
            records[place]["rejected"] = fault._asdict()
    rejected = [examples[cause] | {"count": count} for cause, count in counts.most_common()]
    return {"records": list(records.values()), "events": len(outcome.rows), "rejected": rejected}


def _event(outcome: Outcome, row: int) -> Json:
    (event,), facts = outcome.rows.text[row : row + 1].to_pylist(), outcome.rows.facts[row]
    event["op"] = _OPS[facts["op"]]
    event["time"] = (
        None if np.isnan(facts["time"]) else outcome.calendar.label(float(facts["time"]))
    )
    event["weight"] = None if np.isnan(facts["weight"]) else float(facts["weight"])
    return {name: value for name, value in event.items() if value is not None}


def _flags(mapping: Mapping) -> str:
    flags = ["--format", mapping.format] if mapping.format != "json" else []
    for flag, pairs in (("--field", mapping.fields), ("--set", mapping.constants)):
        flags += (part for name, value in pairs.items() for part in (flag, f"{name}={value}"))
    return shlex.join(flags + (["--time-unit", mapping.time_unit] if mapping.time_unit else []))


@contextmanager
def _warnings() -> Iterator[list[str]]:
    """What the other commands would log about shared numbers."""
    warnings: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        warnings.append(record.getMessage())
        return False

    shared_numbers.log.addFilter(keep)
    try:
        yield warnings
    finally:
        shared_numbers.log.removeFilter(keep)
