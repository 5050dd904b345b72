"""Format 1 to 2: the log's entries, whose edges get named columns, and the shares."""

from typing import Any

from horocast.streams.state.migrations import entry_1

_COLUMNS = ("source", "relation", "target", "time", "period")


def entry(stored: dict[str, Any]) -> dict[str, Any]:
    stored = entry_1.upgrade(stored)
    parts = (name for name in ("edges", "retracted") if stored.get(name))
    return stored | {name: dict(zip(_COLUMNS, stored[name], strict=True)) for name in parts}


def share(stored: dict[str, Any]) -> dict[str, Any]:
    """Its arrays had names already."""
    return stored
