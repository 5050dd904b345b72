"""Format 1 to 2: the walker's state."""

from typing import Any

import numpy as np

_NAMES = ("preserved", "trimmed", "continued", "reversed", "hops", "shard", "shards")


def upgrade(state: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """`settings` are all of a saved graph's, but only the pinned ones of a checkpoint."""
    walker = dict(state["walker"])
    packed = np.append(walker.pop("counts"), walker["shard"])
    return state | {"walker": walker | dict(zip(_NAMES, packed[:, None], strict=True))}
