"""The results that a `Graph` keeps, from which a forgotten node must go too."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec

Json = dict[str, Any]
Node = tuple[str, str]  # its type and its name


class Published:
    """One period's forecasts. Most are never asked for, so they become JSON only on demand."""

    def __init__(self, values: Iterable[bytes]) -> None:
        self._rendered: list[bytes] = []
        self._rest = iter(values)
        self.gone: set[Node] = set()

    def values(self, limit: int | None) -> list[bytes]:
        return list(islice(filter(None, map(self._without_gone, self._all())), limit))

    def _all(self) -> Iterator[bytes]:
        yield from self._rendered
        for value in self._rest:
            self._rendered.append(value)
            yield value

    def _without_gone(self, value: bytes) -> bytes | None:
        if not self.gone:
            return value
        forecast = msgspec.json.decode(value)
        forecast["candidates"] = [
            c for c in forecast["candidates"] if (c["type"], c["node"]) not in self.gone
        ]
        named = (forecast["source_type"], forecast["source"]) in self.gone
        return None if named else msgspec.json.encode(forecast)


def surprises_without(surprises: list[Json], gone: frozenset[Node]) -> list[Json]:
    return [
        each
        for each in surprises
        if gone.isdisjoint((each[f"{end}_type"], each[end]) for end in ("source", "target"))
    ]


def redact(rejected: list[Json], gone: frozenset[Node]) -> None:
    """Keep where and why each row was rejected, but not the text of one that has such a name."""
    spellings = {
        text for _, name in gone for text in (name, msgspec.json.encode(name).decode()[1:-1])
    }
    pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, spellings))})(?!\w)")
    for row in rejected:
        if pattern.search(f"{row['record']} {row['message']}"):
            row["record"], row["message"] = "", "it named a node that has been forgotten"
