"""What every format's reader shares: the records that it gives, and the columns that it needs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from horocast.streams.arrays import Array
from horocast.streams.errors import HorocastError
from horocast.streams.events.faults import Faults
from horocast.streams.events.mapping import NAME_FIELDS, Mapping
from horocast.streams.events.paths import find_column, split_arrays, split_head
from horocast.streams.events.values import Values


class Records(NamedTuple):
    """Consecutive records of one file."""

    lines: Array
    values: Values
    faults: Faults  # by record
    raw: Any  # each as the file has it: a list of bytes, or Arrow's text or structs
    owners: Array | None = None  # the record of each row of `values`, unless there is one for each


class Wanted:
    """The columns that a mapping reads. `known` are those that a folder's name gives."""

    def __init__(self, mapping: Mapping, known: Sequence[str] = ()) -> None:
        self.paths = [split_arrays(path)[0] for path in mapping.plan.paths]
        needed = {*mapping.fields, "source", "target", "time"} - mapping.constants.keys()
        self.fields = {name: mapping.path(name) for name in mapping.plan.fields if name in needed}
        self.names = {mapping.path(name) for name in NAME_FIELDS}
        filters = {f"--where {c.path}": c.path for depth, c in mapping.plan.conditions if not depth}
        self.required = {
            name: split_arrays(path)[0]
            for name, path in (self.fields | filters).items()
            if find_column(path, known) is None or path.isdecimal()
        }

    def locate(self, header: Sequence[str]) -> dict[str, int]:
        """Where each path's column is: named as the path, or as its head and holding JSON."""
        found = {}
        for path in self.paths:
            for key in (path, split_head(path)[0]):
                if (position := find_column(key, header)) is not None:
                    found[key] = position
                    break
        return found

    def missing(self, header: Sequence[str]) -> list[str]:
        found = self.locate(header).keys()
        return [n for n, path in self.required.items() if not {path, split_head(path)[0]} & found]

    def error(self, missing: list[str], header: Sequence[str], noun: str) -> HorocastError:
        paths = ", ".join(repr(self.fields.get(name) or self.required[name]) for name in missing)
        flags = " ".join(f"--field {n}={noun.upper()}" for n in missing if n in self.fields)
        advice = f"Say which to read with {flags}" if flags else "Check --where"
        return HorocastError(f"it has no {noun} {paths}; found {listed(header)}. {advice}")


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:50]) or "none"
    return shown + (", …" if len(names) > 50 else "")
