"""Guesses at a mapping, from the names and values of some records. A person has the last word."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from horocast.streams.errors import HorocastError
from horocast.streams.events import scalars
from horocast.streams.events.dates import read_times
from horocast.streams.events.jsontext import PAYLOAD, leaves
from horocast.streams.events.mapping import FIELDS, Mapping
from horocast.streams.events.paths import ENVELOPE, KEY, plain_name
from horocast.streams.events.periods import Calendar
from horocast.streams.events.values import Values
from horocast.streams.events.weights import read_weights

# The words of a path that point to each field, the surest first.
_WORDS = {
    "time": "time timestamp ts datetime date at when created day step",
    "source": "src from sender user customer actor buyer visitor client author source orig account",
    "target": "target dst to receiver sku item product movie page url dest resp resource source",
    "relation": "relation action verb predicate type kind",
    "weight": "weight amount rating price quantity duration",
}
_DAYS = range(10_000, 30_000)  # since 1970, as Debezium writes a date
_ORDERS = (lambda: True, lambda: False)  # of day and month
_FEW = 50  # relations


def is_debezium(objects: list[Any]) -> bool:
    return any({"op", "after"} <= _unwrapped(record).keys() for record in objects)


def columns_of(objects: list[Any], keys: list[Any]) -> dict[str, list[Any]]:
    """The values that were found at each path."""
    found: Iterable[tuple[str, Any]]
    if is_debezium(objects):
        changes = list(map(_unwrapped, objects))
        stamps = leaves([{ENVELOPE: {"source": change.get("source")}} for change in changes])
        found = [*leaves([change.get("after") for change in changes])]
        found += (pair for pair in stamps if pair[0].endswith(".ts_ms"))
    else:
        bare = [{PAYLOAD: o[PAYLOAD]} if o.keys() == {"schema", PAYLOAD} else o for o in objects]
        found = [*leaves(bare), *leaves([{KEY: key} for key in keys])]
    columns: dict[str, list[Any]] = {}
    for path, value in found:
        if value not in (None, ""):
            columns.setdefault(path, []).append(value)
    return columns


def suggest(
    mapping: Mapping, columns: dict[str, list[Any]], debezium: bool, header: bool
) -> Mapping:
    """The mapping, with a guess for each field that it lacks. A `header` matches loosely."""
    spelled = plain_name if header else str
    known = {spelled(path) for path in columns}
    fields = {n: path for n, path in mapping.fields.items() if _is_known(spelled(path), known)}
    free = {p: v for p, v in columns.items() if p not in fields.values()}
    # In a CloudEvent, `source` is the service that sent it.
    cloud = "specversion" in columns
    free = {
        p: v for p, v in free.items() if not cloud or re.match(r"data\b|type$|time$|subject$", p)
    }
    wanted = [name for name in _WORDS if name not in fields | mapping.constants]
    for name in list(wanted):
        if own := next((path for path in free if spelled(path) == name), None):
            wanted.remove(name)
            del free[own]
    for guess in (_by_words, _by_place):
        for name in (name for name in wanted if name not in fields):
            fitting = [
                p for p, values in free.items() if _fits(name, p, values) and _joins(p, fields)
            ]
            if path := guess(name, fitting, free):
                fields[name] = path
                del free[path]
    days = debezium and all(value in _DAYS for value in columns.get(fields.get("time", ""), [None]))
    return replace(
        mapping,
        fields={name: fields[name] for name in FIELDS if name in fields},
        format="debezium" if debezium else mapping.format,
        time_unit="d" if days else mapping.time_unit,
    )


def _is_known(path: str, known: set[str]) -> bool:
    return (
        path in known or path.isdecimal() or path.startswith("@") or bool(re.search(r"\[\d", path))
    )


def _by_words(name: str, paths: list[str], columns: dict[str, list[Any]]) -> str | None:
    if own := [path for path in paths if _words(path.rpartition(".")[2]) == [name]]:
        return own[0]
    for word in _WORDS[name].split():
        # Of `user.id` and `user.name`, or `item` and `item_count`, the one that ends as ids do.
        found = [path for path in paths if word in _words(path)[-1 if name == "weight" else 0 :]]
        found = [path for path in found if not path.startswith(ENVELOPE)]
        if found:
            return max(found, key=lambda path: _words(path)[-1] in (word, "id", "h"))
    return None


def _by_place(name: str, paths: list[str], columns: dict[str, list[Any]]) -> str | None:
    if name == "time":
        return next((path for path in paths if _are_times(columns[path])), None)
    if name not in ("source", "target"):
        return None
    paths = [path for path in paths if path != "id" and not path.startswith(ENVELOPE)]
    # A key is who acted, if the value names only one end.
    key = [path for path in paths if path.startswith(KEY)] if name == "source" else []
    return next(iter(key if key and len(paths) - len(key) < 2 else paths), None)


def _fits(name: str, path: str, values: list[Any]) -> bool:
    column = Values(values, len(values))
    numbers = bool(np.isfinite(read_weights(column)).all())
    if name == "time":
        return _are_times(values) or (
            numbers and _words(path)[-1] in ("timestamp", "ts", "step", "date")
        )
    if name == "weight":
        return numbers
    names, errors = scalars.texts(column)
    if name == "relation":
        return not errors and not numbers and len(names.unique()) <= _FEW
    return not errors and (numbers or not _are_times(values))


def _are_times(values: list[Any]) -> bool:
    column, unread = scalars.numbers_or_texts(Values(values, len(values)))
    errors = (read_times(column, Calendar("1d"), Mapping(), order)[1] for order in _ORDERS)
    return 10 * (min(map(len, errors)) + len(unread)) <= len(values)


def _joins(path: str, fields: dict[str, str]) -> bool:
    """Whether it goes through no other array than those do."""
    try:
        Mapping(fields | {"id": path})
    except HorocastError:
        return False
    return True


def _words(path: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path).lower()) or [""]


def _unwrapped(record: dict[str, Any]) -> dict[str, Any]:
    return record[PAYLOAD] if isinstance(record.get(PAYLOAD), dict) else record
