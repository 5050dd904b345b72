"""Format 1 to 2: an entry of the log."""

from typing import Any


def upgrade(entry: dict[str, Any]) -> dict[str, Any]:
    return entry
