"""Format 1 to 2: a shard's share of an entry."""

from typing import Any


def upgrade(share: dict[str, Any]) -> dict[str, Any]:
    return share
