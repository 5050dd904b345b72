"""Finds a table's separator, header and first row from its opening lines."""

import csv
import logging
import re
from collections import Counter
from typing import NamedTuple

from horocast.streams.errors import HorocastError
from horocast.streams.files.records import Wanted, listed

SAMPLE = 200
DOUBLE_COLON = "\x1f"  # stands for ::, as parsers take a separator of one character
_WIDEST = 4096
_SEPARATORS = ("\t", ",", ";", "|", " ", DOUBLE_COLON)
_COMMENT = re.compile(r"\s*(#+|%+|//)(\s|$)")
_LOG_HEADER = re.compile(r"#[Ff]ields:?\s")  # Zeek's, and the W3C's
_TIME = re.compile(r"[-+.]?\d.*|[A-Za-z]{3,9}[., ].*\d{4}.*")
_DATE_AND_CLOCK = re.compile(r"\d+[-/.]\w+[-/.]\d+ \d\d?:\d\d")

log = logging.getLogger(__name__)


class Layout(NamedTuple):
    separator: str
    width: int
    skip: int  # how many lines stand above the first row
    positions: dict[str, int]  # of the cell that each path starts in
    clock: int | None = None  # of the time of day, where a space parts it from its date
    least: int | None = None  # cells in a row, where the last column takes any number
    is_log: bool = False  # in which # starts a remark, and - is no value


def find_layout(lines: list[str], wanted: Wanted, origin: str) -> Layout:
    numbered = all(map(str.isdecimal, wanted.required.values()))
    layout = _by_number(lines, wanted, origin) if numbered else _by_name(lines, wanted)
    if layout.width > _WIDEST:
        raise HorocastError(f"it has {layout.width} columns, and the most is {_WIDEST}")
    separator, width, skip, positions = layout[:4]
    rows = [line for line in lines[skip:] if not _remark(line, "#" if layout.is_log else ())]
    table = [_cells(row, separator) for row in rows] or [[]]
    time = positions.get(wanted.required.get("time", ""))
    if time is not None and separator == " ":
        stamp = table[0][time : time + 2]
        if _DATE_AND_CLOCK.match(" ".join(stamp)) and " " not in stamp[0]:
            # A header has one name for the two cells.
            shift = len(table[0]) > width
            positions = {key: at + (shift and at > time) for key, at in positions.items()}
            return layout._replace(width=width + shift, positions=positions, clock=time + 1)
    if all("".join(cells[width:]) for cells in table):
        if all((len(row), row[0]) == (width + 1, str(n)) for n, row in enumerate(table, 1)):
            # R numbers the rows, in a column with no name.
            positions = {key: at + 1 for key, at in positions.items()}
            return layout._replace(width=width + 1, positions=positions)
        if width - 1 not in positions.values():
            return layout._replace(width=min(len(table[0]), _WIDEST), least=width)
    return layout


def _by_name(lines: list[str], wanted: Wanted) -> Layout:
    # A header inside a comment counts only if there is no other.
    for marks in ("", "#%/ \t"):
        for separator in _SEPARATORS:
            for row, line in enumerate(lines):
                is_log = _LOG_HEADER.match(line)
                line = line[is_log.end() :] if is_log else line.lstrip(marks)
                header = _cells(line, separator)
                if not wanted.missing(header) and not _COMMENT.match(line):
                    positions = wanted.locate(header)
                    _refuse_twins(header, positions, wanted)
                    return Layout(separator, len(header), row + 1, positions, is_log=bool(is_log))
    first, _, times = first_row(lines, wanted)
    if not times or not all(map(str.isdecimal, wanted.locate(first))):
        raise wanted.error(wanted.missing(first), first, "column")
    time = max(reversed(times), key=lambda number: len(first[number - 1]) >= 8)
    source, target, *_ = (number for number in range(1, len(first) + 1) if number != time)
    raise HorocastError(
        f"it has no header, as its first row is {listed(first)}. Give the columns by number,"
        f" such as --field source={source} --field target={target} --field time={time}"
    )


def first_row(lines: list[str], wanted: Wanted) -> tuple[list[str], list[list[str]], list[int]]:
    """The likeliest header; the rows from it on; and if it is no header, its times' numbers."""
    if any(map(_LOG_HEADER.match, lines)):
        lines = [line for line in (_LOG_HEADER.sub("", line) for line in lines) if line[:1] != "#"]
    separator, width = _likeliest(lines)
    table = [_cells(line, separator) for line in lines if not _remark(line)]
    # A title that a spreadsheet padded with separators is not the header.
    full = [cells for cells in table[:10] if min(3, width) <= len(cells) <= width]
    first = max(full, key=lambda cells: (len(wanted.locate(cells)), all(cells)), default=[])
    times = [number for number, cell in enumerate(first, 1) if _TIME.fullmatch(cell)]
    rows = [cells for cells in table[table.index(first) if first else 0 :] if len(cells) > 1]
    return first, rows, times if len(first) > 2 else []


def _by_number(lines: list[str], wanted: Wanted, origin: str) -> Layout:
    separator, width = _likeliest(lines, max([2, *map(int, wanted.required.values())]))
    table = [_cells(line, separator) for line in lines]
    if missing := wanted.missing([""] * width):
        raise wanted.error(missing, next((c for c in table if len(c) == width), []), "column")
    positions = wanted.locate([""] * width)
    time, skip = positions.get(wanted.required.get("time", "")), 0
    for row, (line, cells) in enumerate(zip(lines, table, strict=True)):
        timed = len(cells) == width and (time is None or bool(_TIME.fullmatch(cells[time])))
        # A name may start with #, so that alone does not make a comment.
        if _remark(line, () if timed else ("#", "%")):
            skip += skip == row
        elif timed:
            break
        elif time is not None and time < len(cells) <= width and _is_header(cells, time):
            log.warning("%s: line %d is taken for the header: %s", origin, row + 1, listed(cells))
            return Layout(separator, width, row + 1, wanted.locate(cells))
    return Layout(separator, width, skip, positions, is_log=any(map(_LOG_HEADER.match, lines)))


def _is_header(cells: list[str], time: int) -> bool:
    is_word = bool(cells[time]) and not _TIME.fullmatch(cells[time])
    return is_word and not any(map(str.isdecimal, cells))


def _likeliest(lines: list[str], needed: int = 2) -> tuple[str, int]:
    """The separator and width that most lines agree on."""
    rows = [line for line in lines if not _remark(line)]
    votes = Counter((mark, len(_cells(row, mark))) for mark in _SEPARATORS for row in rows)

    def merit(choice: tuple[str, int]) -> tuple[bool, float, int]:
        # Spaces and colons are also found inside names and times, so they must win clearly.
        doubt = 2 if choice[0] in (" ", DOUBLE_COLON) else 1
        return choice[1] >= needed, votes[choice] / doubt, choice[1]

    return max(votes, key=merit, default=(",", 0))


def _refuse_twins(header: list[str], positions: dict[str, int], wanted: Wanted) -> None:
    for key, position in positions.items():
        if not key.isdecimal() and header.count(header[position]) > 1:
            name = next((name for name, path in wanted.fields.items() if path == key), key)
            raise HorocastError(
                f"two columns are named {header[position]!r}; give the one to read by number,"
                f" such as --field {name}={position + 1}"
            )


def _remark(line: str, marks: str | tuple[str, ...] = ()) -> bool:
    empty = not line.strip("".join(_SEPARATORS) + "\n")
    return empty or line.startswith(marks) or bool(_COMMENT.match(line))


def _cells(line: str, separator: str) -> list[str]:
    line = line.strip() if separator == " " else line
    line = line.replace("::", separator) if separator == DOUBLE_COLON else line
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]
