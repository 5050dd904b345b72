"""Finds a table's separator, header and first row from its opening lines."""

import csv
import logging
import re
from collections import Counter
from typing import NamedTuple

from horocast.streams.errors import HorocastError
from horocast.streams.files.fields import Wanted, listed

SAMPLE = 200
_WIDEST = 4096
_SEPARATORS = ("\t", ",", ";", "|", " ")
_COMMENT = re.compile(r"\s*(#+|%+|//)(\s|$)")
_TIME = re.compile(r"[-+.]?\d.*|[A-Za-z]{3,9}[., ].*\d{4}.*")
_DATE_AND_CLOCK = re.compile(r"\d+[-/.]\w+[-/.]\d+ \d\d?:\d\d")

log = logging.getLogger(__name__)


class Layout(NamedTuple):
    separator: str
    width: int
    # How many lines stand above the first row.
    skip: int
    # Of each field's cell, and of `clock` where a space parts the time from its date.
    positions: dict[str, int]


def find_layout(lines: list[str], wanted: Wanted, origin: str) -> Layout:
    layout = _find(lines, wanted, origin)
    if layout.width > _WIDEST:
        raise HorocastError(f"it has {layout.width} columns, and the most is {_WIDEST}")
    time = layout.positions.get("time")
    if layout.separator != " " or time is None:
        return layout
    first = next((_cells(line, " ") for line in lines[layout.skip :] if not _remark(line)), [])
    if not _DATE_AND_CLOCK.match(" ".join(first[time : time + 2])) or " " in first[time]:
        return layout
    # A header has one name for the two cells.
    shift = len(first) > layout.width
    positions = {name: at + (shift and at > time) for name, at in layout.positions.items()}
    return Layout(" ", layout.width + shift, layout.skip, positions | {"clock": time + 1})


def _find(lines: list[str], wanted: Wanted, origin: str) -> Layout:
    tables = {separator: [_cells(line, separator) for line in lines] for separator in _SEPARATORS}
    if all(wanted.columns[name].isdecimal() for name in wanted.required):
        return _by_number(lines, tables, wanted, origin)
    # A header inside a comment counts only if there is no other.
    for marks in ("", "#%/ \t"):
        for separator, table in tables.items():
            for row, line in enumerate(lines):
                header = _cells(line.lstrip(marks), separator) if marks else table[row]
                positions = wanted.locate(header)
                if not wanted.missing(positions) and not _COMMENT.match(line.lstrip(marks)):
                    _refuse_twins(header, positions)
                    return Layout(separator, len(header), row + 1, positions)
    _, width, table = _likeliest(lines, tables)
    full = [
        c for c, line in zip(table, lines, strict=True) if len(c) == width and not _remark(line)
    ]
    # A title that a spreadsheet padded with separators is not the header.
    first = max(full[:10], key=lambda c: (len(wanted.locate(c)), all(c)), default=[])
    times = [number for number, cell in enumerate(first, 1) if _TIME.fullmatch(cell)]
    if (
        not times
        or width < 3
        or any(not wanted.columns[n].isdecimal() for n in wanted.locate(first))
    ):
        wanted.insist(wanted.locate(first), first)
        raise HorocastError("its header could not be read")
    time = max(reversed(times), key=lambda number: len(first[number - 1]) >= 8)
    source, target, *_ = (number for number in range(1, width + 1) if number != time)
    raise HorocastError(
        f"it has no header, as its first row is {listed(first)}. Give the columns by number,"
        f" such as --field source={source} --field target={target} --field time={time}"
    )


def _by_number(
    lines: list[str], tables: dict[str, list[list[str]]], wanted: Wanted, origin: str
) -> Layout:
    needed = max((int(wanted.columns[name]) for name in wanted.required), default=1)
    separator, width, table = _likeliest(lines, tables, needed)
    positions = wanted.locate([""] * width)
    wanted.insist(positions, next((cells for cells in table if len(cells) == width), []))
    time, skip = positions.get("time"), 0
    for row, (line, cells) in enumerate(zip(lines, table, strict=True)):
        full = len(cells) == width
        timed = full and (time is None or bool(_TIME.fullmatch(cells[time])))
        # A name may start with #, so that alone does not make a comment.
        if _remark(line) or (line.startswith(("#", "%")) and not timed):
            skip += skip == row
        elif timed:
            break
        elif full and time is not None and cells[time] and not any(map(str.isdecimal, cells)):
            log.warning("%s: line %d is taken for the header: %s", origin, row + 1, listed(cells))
            return Layout(separator, width, row + 1, wanted.locate(cells))
    return Layout(separator, width, skip, positions)


def _likeliest(
    lines: list[str], tables: dict[str, list[list[str]]], needed: int = 2
) -> tuple[str, int, list[list[str]]]:
    """The separator and width that most lines agree on."""
    votes = Counter(
        (separator, len(cells))
        for separator, table in tables.items()
        for line, cells in zip(lines, table, strict=True)
        if not _remark(line)
    )

    def merit(choice: tuple[str, int]) -> tuple[bool, float, int]:
        # Spaces are also found inside names and times, so they must win clearly.
        return choice[1] >= needed, votes[choice] / (2 if choice[0] == " " else 1), choice[1]

    separator, width = max(votes, key=merit, default=(",", 0))
    return separator, width, tables[separator]


def _refuse_twins(header: list[str], positions: dict[str, int]) -> None:
    for name, position in positions.items():
        if header[position] and header.count(header[position]) > 1:
            raise HorocastError(
                f"two columns are named {header[position]!r}; give the columns by number,"
                f" such as --field {name}={position + 1}"
            )


def _remark(line: str) -> bool:
    return not line.strip("".join(_SEPARATORS) + "\n") or bool(_COMMENT.match(line))


def _cells(line: str, separator: str) -> list[str]:
    line = line.strip() if separator == " " else line
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]
