"""Format 1 to 2: intake's state."""

from typing import Any


def upgrade(state: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """`settings` are all of a saved graph's, but only the pinned ones of a checkpoint."""
    return state
