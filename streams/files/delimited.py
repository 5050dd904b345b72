"""CSV, TSV and space-separated tables.

Arrow's reader is fast, but cannot say which line a row came from. So it gets only the lines
that are one whole row each, and the few others are looked at one by one.
"""

import csv
from collections.abc import Iterator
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
    to_arrow,
    to_numpy,
)
from horocast.streams.files.fields import Rows, Wanted
from horocast.streams.files.layout import SAMPLE, Layout, find_layout
from horocast.streams.files.text import NOT_UTF8, Lines

# A quote left open for longer is a mistake in one row, not a cell of many lines.
_TALLEST_ROW = 1000


def read_delimited(blocks: Iterator[Lines], wanted: Wanted, origin: str) -> Iterator[Rows]:
    held = next(blocks)
    layout = find_layout(held.texts[:SAMPLE].to_pylist(), wanted, origin)
    held = _after(held, layout.skip)
    for block in chain(blocks, [None]):
        count = len(held.texts)
        if block:
            # The last row may run on into the next block.
            texts = pa.concat_arrays([held.texts, block.texts])
            held = Lines(held.first, texts, np.concatenate([held.broken, block.broken]))
        rows, used = _parse(held, count, layout)
        held = _after(held, used)
        yield rows


def _after(lines: Lines, count: int) -> Lines:
    return Lines(lines.first + count, lines.texts[count:], lines.broken[count:])


def _parse(lines: Lines, count: int, layout: Layout) -> tuple[Rows, int]:
    """The rows that start in the first `count` lines, and how many lines they take."""
    raw = lines.texts[:count]
    starts = ~matches(raw, f'^([\\s{layout.separator}]|"")*$')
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
    columns = {}
    for name, position in layout.positions.items():
        column = _merge(table[position], from_texts([cells[position] for cells in odd]), is_odd)
        column = pc.ascii_trim_whitespace(column)
        columns[name] = blank(column, to_numpy(pc.binary_length(column)) == 0)
    if "clock" in columns:
        columns["time"] = join(columns["time"], columns.pop("clock"), " ")
    kept = np.flatnonzero(starts)
    errors = dict(zip(np.searchsorted(kept, list(errors)).tolist(), errors.values(), strict=True))
    raw = put(keep(raw, starts), is_odd, from_texts(odd_texts))
    return Rows(kept + lines.first, columns, errors, raw), max(count, end)


def _whole_row(layout: Layout) -> str:
    separator = f"[{layout.separator}]"
    other = f"[^\\n{layout.separator}]"
    bare = f'[^" \\n{layout.separator}]{other}*'
    cell = f'("([^"\\n]|"")*"|{bare if layout.separator == " " else f" *({bare})?"})'
    return f"^{separator.join([cell] * layout.width)}\\n$"


def _plain_rows(texts: pa.Array, layout: Layout) -> dict[int, pa.Array]:
    names = sorted({str(position) for position in layout.positions.values()})
    if not len(texts):
        return {int(name): texts for name in names}
    _, offsets, data = texts.buffers()
    start, end = np.frombuffer(offsets, np.int32)[[texts.offset, texts.offset + len(texts)]]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data[start:end]),
        pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=end - start,
            column_names=list(map(str, range(layout.width))),
        ),
        pyarrow.csv.ParseOptions(delimiter=layout.separator),
        pyarrow.csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(names, pa.string()), include_columns=names
        ),
    )
    return {int(name): table[name].combine_chunks() for name in names}


def _odd_row(texts: pa.Array, layout: Layout) -> tuple[list[str], str, str | None]:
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
            return [], taken[0], "malformed: a quote is out of place, or never closed"
        cells, taken = taken[0].split("\t"), taken[:1]
    if len(cells) < layout.width or "".join(cells[layout.width :]).strip():
        return [], taken[0], f"malformed: expected {layout.width} cells, found {len(cells)}"
    return cells, "".join(taken), None


def _merge(plain: pa.Array, odd: pa.Array, is_odd: Mask) -> pa.Array:
    if not len(odd):
        return plain
    order = np.where(is_odd, len(plain) + np.cumsum(is_odd), np.cumsum(~is_odd)) - 1
    return pa.concat_arrays([plain, odd]).take(to_arrow(order))
