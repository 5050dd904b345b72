"""How far a topic has been delivered, in a file that outlasts the process."""

import os
from pathlib import Path

import msgspec

from horocast.streams.errors import HorocastError


class Bookmark(msgspec.Struct):
    topic: str
    topic_id: str  # which changes if the topic is created again
    offsets: dict[int, int]  # the next to read, by partition
    files: int = 0  # of Parquet, written so far

    @classmethod
    def load(cls, path: Path) -> "Bookmark | None":
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls)
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise HorocastError(f"{path} is not a bookmark of `horocast watch`: {error}") from None

    def save(self, path: Path) -> None:
        write_whole(path, msgspec.json.encode(self))


def write_whole(path: Path, data: bytes) -> None:
    """Whoever reads the folder sees all of the file or none."""
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
