"""A file's bytes as numbered lines, whatever it was compressed with."""

import bz2
import codecs
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from horocast.streams.errors import HorocastError
from horocast.streams.events.columns import Mask, cut_lines
from horocast.streams.events.faults import Fault

BLOCK = 4 * 2**20
LONGEST_LINE = 16 * 2**20
NOT_UTF8 = Fault("malformed", "the line is not UTF-8; convert the file, with iconv for instance")
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")


class Lines(NamedTuple):
    first: int
    texts: pa.Array
    # Lines that were not UTF-8, whose texts now hold escapes.
    broken: Mask


def _only_member(file: Any) -> Any:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not re.search("^__MACOSX/|/$", name)]
    if len(names) != 1:
        raise HorocastError(
            f"the archive holds {len(names)} files; give one, as CSV for a workbook"
        )
    return archive.open(names[0])


_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": lambda file: pa.CompressedInputStream(file, "gzip"),
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
    b"\x04\x22\x4d\x18": lambda file: pa.CompressedInputStream(file, "lz4"),
    b"BZh[1-9]1AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"PK\x03\x04": _only_member,
}


@contextmanager
def unpacked(path: Path) -> Iterator[io.BufferedReader]:
    """Compression is told by content, as standard input has no name."""
    with ExitStack() as stack:
        file: Any = stack.enter_context(path.open("rb"))
        for magic, unpack in _UNPACKERS.items():
            if re.match(magic.replace(b"(", b"[(]"), file.peek(8)):
                file = stack.enter_context(io.BufferedReader(unpack(file)))
                break
        yield file


def decoded(file: io.BufferedReader) -> io.TextIOWrapper:
    wide = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return io.TextIOWrapper(file, "utf-16" if wide else "utf-8-sig", "surrogateescape")


def read_lines(path: Path) -> Iterator[Lines]:
    """Blocks of whole lines, each of which ends in one newline."""
    with unpacked(path) as file:
        text, first = decoded(file), 1
        while block := text.read(BLOCK):
            rest = text.readline(LONGEST_LINE)
            if len(rest) == LONGEST_LINE:
                line = first + block.count("\n")
                raise HorocastError(f"line {line} is longer than {LONGEST_LINE >> 20} MB")
            lines = _number(first, (block + rest).removesuffix("\n") + "\n")
            first += len(lines.texts)
            yield lines


def _number(first: int, block: str) -> Lines:
    try:
        texts = cut_lines(block.encode())
        return Lines(first, texts, np.zeros(len(texts), bool))
    except UnicodeEncodeError:
        broken = [bool(_ESCAPED_BYTE.search(line)) for line in block.split("\n")[:-1]]
        shown = block.encode(errors="surrogateescape").decode(errors="backslashreplace")
        return Lines(first, cut_lines(shown.encode()), np.array(broken))
