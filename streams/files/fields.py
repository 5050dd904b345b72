"""What every format's reader shares: which columns to find, and the rows that it gives back."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple
from uuid import UUID

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from horocast.streams.errors import HorocastError
from horocast.streams.events.columns import Mask, matches
from horocast.streams.events.mapping import FIELDS, Mapping

_ESSENTIAL = ("source", "target", "time")


class Rows(NamedTuple):
    """Consecutive rows of one file. Columns are text, but `time` may have any type."""

    lines: NDArray[np.int64]
    columns: dict[str, pa.Array]
    errors: dict[int, str]
    # Each row as the file has it: text, or a struct.
    raw: pa.Array

    def refuse(self, mask: Mask, error: str) -> None:
        """A row keeps the first error that it gets."""
        for row in np.flatnonzero(mask).tolist():
            self.errors.setdefault(row, error)

    def partial(self) -> Mask:
        """The rows whose `op` needs only some of the fields."""
        if "op" not in self.columns:
            return np.zeros(len(self.lines), bool)
        return matches(self.columns["op"], "^(delete|forget|tick)$")


class Wanted:
    """Each event field's column: its own name, unless `--field` or `--set` says otherwise."""

    def __init__(self, mapping: Mapping) -> None:
        unread = {*mapping.constants, *(("id", "op") if mapping.foreign else ())}
        self.columns = {name: name for name in FIELDS if name not in unread} | mapping.fields
        self.required = [n for n in self.columns if n in _ESSENTIAL or n in mapping.fields]

    def locate(self, header: Sequence[str]) -> dict[str, int]:
        """The position of each field that this header has."""
        plain = [_plain(name) for name in header]
        found = {}
        for name, column in self.columns.items():
            if column.isdecimal():
                if 0 < int(column) <= len(header):
                    found[name] = int(column) - 1
            elif column in header:
                found[name] = header.index(column)
            elif _plain(column) in plain:
                found[name] = plain.index(_plain(column))
        return found

    def missing(self, found: Iterable[str]) -> list[str]:
        return [name for name in self.required if name not in found]

    def insist(self, found: Iterable[str], header: Sequence[str], noun: str = "column") -> None:
        if missing := self.missing(found):
            raise HorocastError(
                f"it has no {noun} {', '.join(repr(self.columns[name]) for name in missing)};"
                f" found {listed(header)}. Say which to read with"
                f" {' '.join(f'--field {name}={noun.upper()}' for name in missing)}"
            )


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:50]) or "none"
    return shown + (", …" if len(names) > 50 else "")


def name_of(value: object) -> str | None:
    """A typed value as a name, or None if it cannot be one."""
    if isinstance(value, float | Decimal):
        exact = isinstance(value, Decimal) or abs(value) <= 2**53
        return str(int(value)) if exact and value == int(value) else None
    if isinstance(value, str | int | UUID) and not isinstance(value, bool):
        return str(value)
    return None


def bad_name(field: str) -> str:
    return f"bad_name: {field} must be text or a whole number"


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()
