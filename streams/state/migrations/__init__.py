"""The one chain by which all that was stored in an older format is read.

`PART_N.py` takes one part from format N to N + 1. A step works on plain dicts, lists and arrays,
and spells out the layouts that it needs, since the classes that wrote them have moved on.
"""

from collections.abc import Callable
from typing import Any

from horocast.streams.errors import HorocastError
from horocast.streams.state.migrations import file_1, message_1

FORMAT = 2

Stored = dict[str, Any]

_STEPS: dict[int, dict[str, Callable[[Stored], Stored]]] = {
    1: {"file": file_1.upgrade, "entry": message_1.entry, "share": message_1.share},
}


def check_format(version: int, where: object) -> None:
    if version > FORMAT:
        raise HorocastError(f"{where} has format {version}: upgrade Horocast")


def upgraded(kind: str, stored: Stored, version: int) -> Stored:
    """A file's state, an entry or a share, as today's format has it."""
    for step in range(version, FORMAT):
        stored = _STEPS[step][kind](stored)
    return stored
