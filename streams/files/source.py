"""One file: tells its format, and reads its records."""

import io
import os
import re
import shutil
import sys
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO, Protocol
from urllib.parse import unquote

from horocast.streams.errors import HorocastError
from horocast.streams.events.columns import same_text
from horocast.streams.events.jsontext import parse_within
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.values import Values
from horocast.streams.files import structured
from horocast.streams.files.delimited import read_delimited
from horocast.streams.files.layout import SAMPLE
from horocast.streams.files.records import Records, Wanted
from horocast.streams.files.spool import Scratch
from horocast.streams.files.text import decoded, read_lines, unpacked

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class Source(Protocol):
    origin: str

    def read(self, mapping: Mapping, scratch: Scratch) -> Iterator[Records]:
        """From the start, as often as it is called."""


def files_of(path: str) -> Iterator["File"]:
    """A file, or a folder's files by name, less those that Spark and Hive hide."""
    if path == "-" or not os.path.isdir(path):
        yield File(path)
        return
    if tables := [n for n in ("_delta_log", ".hoodie") if Path(path, n).is_dir()]:
        raise HorocastError(
            f"{path} has {tables[0]}, so it may hold deleted rows; export the table"
        )
    inside = sorted(file.relative_to(path) for file in Path(path).rglob("*") if file.is_file())
    shown = [f for f in inside if not any(re.match(r"\.|_[^=]*$", part) for part in f.parts)]
    if not (filled := [file for file in shown if Path(path, file).stat().st_size]):
        raise HorocastError(f"{path}: the folder has no files with anything in them")
    yield from (File(os.path.join(path, file)) for file in filled)


class File:
    def __init__(self, path: str) -> None:
        self.origin = os.fsencode(path).decode(errors="replace")
        self.path, self._kept = Path(path), False
        # Hive moves a column out of the files, into the names of their folders. It is never an id.
        folders = takewhile(lambda part: "=" in part, Path(self.origin).parts[-2::-1])
        pairs = (map(unquote, folder.split("=", 1)) for folder in folders)
        self._known = {name: value for name, value in pairs if name != "id"}

    def read(self, mapping: Mapping, scratch: Scratch) -> Iterator[Records]:
        known = Wanted(mapping).locate(names := list(self._known))
        known = {key: at for key, at in known.items() if not key.isdecimal()}
        for records in self._read(mapping, Wanted(mapping, names), scratch):
            values = records.values
            for key, at in known.items():
                if (text := self._known[names[at]]) != _HIVE_NULL and values.at(key).data is None:
                    values.members[key] = Values(same_text(text, values.size), values.size)
            yield records

    def _read(self, mapping: Mapping, wanted: Wanted, scratch: Scratch) -> Iterator[Records]:
        if (piped := self.origin == "-" and not self._kept) or not self.path.is_file():
            with sys.stdin.buffer if piped else self.path.open("rb") as stream:
                self._keep(stream, scratch)
        with unpacked(self.path) as file:
            parquet = file.peek(5).startswith(b"PAR1\x15")
            if parquet and not isinstance(file.raw, io.FileIO):
                self._keep(file, scratch)
            opening = "" if parquet else decoded(file).read(1 << 20).lstrip()
        if parquet:
            with self.path.open("rb") as file:
                yield from structured.read_parquet(file, wanted)
        elif _is_document(opening):
            copy = scratch.new_path()
            with unpacked(self.path) as file, copy.open("w", encoding="utf-8") as out:
                shutil.copyfileobj(decoded(file), out)
            yield from structured.read_json_document(copy, opening[0] == "[", mapping)
        else:
            yield from self._read_lines(mapping, wanted)

    def _read_lines(self, mapping: Mapping, wanted: Wanted) -> Iterator[Records]:
        first = next(read_lines(self.path), None)
        sample = first.texts[:SAMPLE].to_pylist() if first else []
        if not (filled := [*filter(None, map(str.strip, sample))]):
            raise HorocastError("it is empty")
        if "\0" in filled[0]:
            raise HorocastError("it is not Parquet, nor text in UTF-8")
        if 2 * sum(bool(re.match(r'\[? *\{.*"|"\[?\{\\"', line)) for line in filled) >= len(filled):
            yield from structured.read_json_lines(read_lines(self.path), mapping)
        else:
            yield from read_delimited(lambda: read_lines(self.path), sample, wanted, self.origin)

    def _keep(self, stream: BinaryIO, scratch: Scratch) -> None:
        """Copy what can be read only once, or only front to back."""
        self.path, self._kept = scratch.new_path(), True
        with self.path.open("wb") as file:
            shutil.copyfileobj(stream, file)


def _is_document(opening: str) -> bool:
    """JSON that is not one record a line."""
    line, _, rest = opening.partition("\n")
    if re.match(r"\[\s*[{\]]", opening):
        return not (rest.strip() and isinstance(parse_within(line), list))
    return line.startswith("{") and line.rstrip().endswith(("{", "[", ","))
