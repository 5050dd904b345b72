"""JSON Lines. Values stay JSON text until a whole column can be read at once."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from horocast.streams.events.columns import blank, cut_lines, keep, matches, put, rewrite, to_numpy
from horocast.streams.files.fields import Rows, Wanted, bad_name, name_of
from horocast.streams.files.layout import SAMPLE
from horocast.streams.files.text import NOT_UTF8, Lines

_NULL = msgspec.Raw(b"null")
_UNREADABLE = (msgspec.DecodeError, RecursionError)


def read_json_lines(blocks: Iterator[Lines], wanted: Wanted) -> Iterator[Rows]:
    checked = False
    for block in blocks:
        filled = matches(block.texts, r"\S")
        raw = keep(block.texts, filled)
        if not len(raw):
            continue
        rows = Rows(np.flatnonzero(filled) + block.first, {}, {}, raw)
        rows.refuse(block.broken[filled], NOT_UTF8)
        texts = raw.to_pylist()
        for name, values in _extract(texts, wanted.columns, rows.errors).items():
            rows.columns[name] = _read_values(values, name, rows)
        if not checked and not rows.partial().all():
            found = [name for name, column in rows.columns.items() if column.null_count < len(raw)]
            if wanted.missing(found):
                wanted.insist(found, _keys(texts[:SAMPLE]), "key")
            checked = True
        yield rows


@cache
def _decoder(keys: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    fields = [(f"f{number}", msgspec.Raw, _NULL) for number in range(len(keys))]
    rename = {f"f{number}": key for number, key in enumerate(keys)}
    return msgspec.json.Decoder(msgspec.defstruct("Row", fields, rename=rename, gc=False))


def _extract(
    texts: list[Any], paths: dict[str, str], errors: dict[int, str]
) -> dict[str, list[Any]]:
    """The JSON text at each field's dotted path. A key that itself holds dots comes first."""
    heads = {path.partition(".")[0] for path in paths.values() if "." in path}
    keys = tuple(sorted({*paths.values(), *heads}))
    decoder = _decoder(keys)
    records: list[Any] = []
    remaining = iter(texts)
    while len(records) < len(texts):
        try:
            records.extend(map(decoder.decode, remaining))
        except _UNREADABLE as error:
            errors.setdefault(len(records), f"malformed: not a JSON object ({error})")
            records.append(decoder.type())
    values = {key: list(map(attrgetter(f"f{number}"), records)) for number, key in enumerate(keys)}
    found = {name: values[path] for name, path in paths.items()}
    for head in heads:
        inner = {n: p[len(head) + 1 :] for n, p in paths.items() if p.startswith(head + ".")}
        for name, nested in _extract(values[head], inner, {}).items():
            found[name] = [b if a is _NULL else a for a, b in zip(found[name], nested, strict=True)]
    return found


def _read_values(values: list[Any], name: str, rows: Rows) -> pa.Array:
    if values[0] is _NULL and values.count(_NULL) == len(values):
        return pa.nulls(len(values), pa.string())
    data = b"\n".join(values) + b"\n"
    tokens = cut_lines(data)
    null = to_numpy(pc.starts_with(tokens, "n"))
    column = blank(pc.ascii_trim(tokens, '"\n'), null)
    if name == "weight":
        return column
    # Most values are their own text: strings with no escape, and whole numbers.
    other = ~null if b"\\" in data else ~null & ~to_numpy(pc.starts_with(tokens, '"'))
    number = r"-?\d.*" if name == "time" else r"0|-?[1-9]\d*"
    other[np.flatnonzero(other)] = ~matches(keep(tokens, other), rf'^("[^\\]*"|{number})\n$')
    column = put(column, other, rewrite(keep(tokens, other), _read_token))
    error = "bad_time: time must be text or a number" if name == "time" else bad_name(name)
    rows.refuse(other & to_numpy(column.is_null()), error)
    return column


def _read_token(token: str) -> str | None:
    with suppress(*_UNREADABLE):
        return name_of(msgspec.json.decode(token))
    return None


def _keys(texts: list[str]) -> list[str]:
    def paths(record: object, depth: int) -> Iterator[str]:
        if isinstance(record, dict) and depth:
            for key, value in record.items():
                yield from [f"{key}.{path}" for path in paths(value, depth - 1)] or [key]

    found: dict[str, None] = {}
    for text in texts:
        with suppress(*_UNREADABLE):
            found |= dict.fromkeys(paths(msgspec.json.decode(text), 4))
    return list(found)
