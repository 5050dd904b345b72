"""How a mapping's paths are written: `data.user`, `items[0].sku`, `items[].sku`, `@key.user`."""

import re
from collections.abc import Sequence
from functools import lru_cache

EACH = "[]"
KEY, HEADER, TOPIC, ENVELOPE = "@key", "@header", "@topic", "@envelope"

_HEAD = re.compile(r"(.+?)(?:\.|(?=\[\d*\])|$)(.*)", re.DOTALL)
_INDEX = re.compile(r"\[(\d{1,9})\]\.?(.*)", re.DOTALL)


def split_head(path: str) -> tuple[str, str]:
    """The first key, and the path from there on."""
    match = _HEAD.fullmatch(path)
    return (match[1], match[2]) if match else ("", "")


def split_index(path: str) -> tuple[int, str] | None:
    """For a path that starts as `[0]` does, the place and the path from there on."""
    match = _INDEX.fullmatch(path)
    return (int(match[1]), match[2]) if match else None


def split_arrays(path: str) -> tuple[str, ...]:
    """The paths to each array that is fanned out, and then to the value within the last."""
    # A record that is itself an array is always fanned out.
    pieces = path.removeprefix(EACH + ".").split(EACH)
    return (pieces[0], *(piece.removeprefix(".") for piece in pieces[1:]))


def find_column(name: str, columns: Sequence[str]) -> int | None:
    """A column by its number from 1, or by its name whatever the case, spaces and hyphens."""
    if name.isdecimal():
        return int(name) - 1 if 0 < int(name) <= len(columns) else None
    if name in columns:
        return columns.index(name)
    wanted = plain_name(name)
    return next((at for at, column in enumerate(columns) if plain_name(column) == wanted), None)


@lru_cache(4096)
def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()
