"""CSV, TSV and space-separated tables.

Arrow's reader is fast, but cannot say which line a row came from. So it gets only the lines
that are one whole row each, and the few others are looked at one by one.
"""

import csv
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from horocast.streams.events.columns import (
    Mask,
    blank,
    from_texts,
    join,
    keep,
    matches,
    put,
    text_bytes,
    text_lengths,
    to_arrow,
)
from horocast.streams.events.faults import Fault
from horocast.streams.events.values import Values
from horocast.streams.files.layout import DOUBLE_COLON, Layout, find_layout
from horocast.streams.files.records import Records, Wanted
from horocast.streams.files.text import NOT_UTF8, Lines
from horocast.streams.files.whole_numbers import WholeNumbers

# A quote left open for longer is a mistake in one row, not a cell of many lines.
_TALLEST_ROW = 1000


def read_delimited(
    read: Callable[[], Iterator[Lines]], sample: list[str], wanted: Wanted, origin: str
) -> Iterator[Records]:
    layout = find_layout(sample, wanted, origin)
    numbers = WholeNumbers(lambda: _records(read(), layout))
    for records in _records(read(), layout):
        for key in wanted.names & layout.positions.keys():
            numbers.mend(key, records)
        yield records


def _records(blocks: Iterator[Lines], layout: Layout) -> Iterator[Records]:
    held = _after(next(blocks), layout.skip)
    for block in chain(blocks, [None]):
        count = len(held.texts)
        if block:
            # The last row may run on into the next block.
            texts = pa.concat_arrays([held.texts, block.texts])
            held = Lines(held.first, texts, np.concatenate([held.broken, block.broken]))
        records, used = _parse(held, count, layout)
        held = _after(held, used)
        yield records


def _after(lines: Lines, count: int) -> Lines:
    return Lines(lines.first + count, lines.texts[count:], lines.broken[count:])


def _parse(lines: Lines, count: int, layout: Layout) -> tuple[Records, int]:
    """The rows that start in the first `count` lines, and how many lines they take."""
    if layout.separator == DOUBLE_COLON:
        lines = lines._replace(texts=pc.replace_substring(lines.texts, "::", DOUBLE_COLON))
    raw = lines.texts[:count]
    starts = ~matches(raw, f'^([\\s{layout.separator}]|"")*$' + "|^#" * layout.is_log)
    plain = starts & matches(raw, _whole_row(layout)) & ~lines.broken[:count]
    odd: list[list[str]] = []
    odd_texts, errors, end = [], {}, 0
    for row in np.flatnonzero(starts & ~plain).tolist():
        if row < end:
            continue
        cells, text, error = _odd_row(lines.texts[row : row + _TALLEST_ROW], layout)
        end = row + text.count("\n")
        starts[row + 1 : end] = plain[row + 1 : end] = False
        if error := NOT_UTF8 if lines.broken[row:end].any() else error:
            errors[row], cells = error, [""] * layout.width
        odd.append(cells)
        odd_texts.append(text)
    is_odd = ~plain[starts]
    table = _plain_rows(keep(raw, plain), layout)
    kept, columns = np.flatnonzero(starts), {}
    for at, column in table.items():
        column = pc.ascii_trim_whitespace(_merge(column, from_texts([c[at] for c in odd]), is_odd))
        unset = matches(column, r"^(-|\(empty\)|)$") if layout.is_log else text_lengths(column) == 0
        columns[at] = blank(column, unset)
    if layout.clock:
        columns[layout.clock - 1] = join(columns[layout.clock - 1], columns[layout.clock], " ")
    members = {key: Values(columns[at], len(kept)) for key, at in layout.positions.items()}
    faults = dict(zip(np.searchsorted(kept, list(errors)).tolist(), errors.values(), strict=True))
    raw = put(keep(raw, starts), is_odd, from_texts(odd_texts))
    if layout.separator == DOUBLE_COLON:
        raw = pc.replace_substring(raw, DOUBLE_COLON, "::")
    return Records(kept + lines.first, Values.of(members, len(kept)), faults, raw), max(count, end)


def _whole_row(layout: Layout) -> str:
    separator = f"[{layout.separator}]"
    other = f"[^\\n{layout.separator}]"
    bare = f'[^" \\n{layout.separator}]{other}*'
    cell = f'("([^"\\n]|"")*"|{bare if layout.separator == " " else f" *({bare})?"})'
    return f"^{separator.join([cell] * layout.width)}\\n$"


def _plain_rows(texts: pa.Array, layout: Layout) -> dict[int, pa.Array]:
    names = sorted({str(at) for at in (*layout.positions.values(), layout.clock or 0)})
    if not len(texts):
        return {int(name): texts for name in names}
    data = text_bytes(texts)
    table = pyarrow.csv.read_csv(
        pa.BufferReader(pa.py_buffer(data)),
        pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=len(data),
            column_names=list(map(str, range(layout.width))),
        ),
        pyarrow.csv.ParseOptions(delimiter=layout.separator),
        pyarrow.csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(names, pa.string()), include_columns=names
        ),
    )
    return {int(name): table[name].combine_chunks() for name in names}


def _odd_row(texts: pa.Array, layout: Layout) -> tuple[list[str], str, Fault | None]:
    """The cells, text and error of the row that starts at the first of these lines."""
    taken: list[str] = []

    def feed() -> Iterator[str]:
        for text in texts:
            taken.append(text.as_py())
            yield taken[-1]

    try:
        cells = next(
            csv.reader(feed(), delimiter=layout.separator, skipinitialspace=True, strict=True)
        )
    except csv.Error:
        # TSV seldom quotes, so there a quote may simply be part of a name.
        if layout.separator != "\t":
            return [], taken[0], Fault("malformed", "a quote is out of place, or never closed")
        cells, taken = taken[0].split("\t"), taken[:1]
    width = layout.least or layout.width
    if len(cells) < width or (not layout.least and "".join(cells[width:]).strip()):
        return [], taken[0], Fault("malformed", f"expected {width} cells, found {len(cells)}")
    return cells, "".join(taken), None


def _merge(plain: pa.Array, odd: pa.Array, is_odd: Mask) -> pa.Array:
    if not len(odd):
        return plain
    order = np.where(is_odd, len(plain) + np.cumsum(is_odd), np.cumsum(~is_odd)) - 1
    return pa.concat_arrays([plain, odd]).take(to_arrow(order))
