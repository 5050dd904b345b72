"""Format 1 to 2: intake's state."""

from typing import Any

import msgspec
import numpy as np

from horocast.streams.state.migrations.entry_1 import ANY_SCOPE, HASHES, resume_point

_COLUMNS = [
    *HASHES,
    ("op", "i4"),
    ("source", "i4"),
    ("kind", "i4"),
    ("target", "i4"),
    ("time", "f8"),
]
_OLD_SLOT = np.dtype([*_COLUMNS, ("same_id", "i8"), ("same_edge", "i8")])


def upgrade(state: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """`settings` are all of a saved graph's, but only the pinned ones of a checkpoint."""
    writer, memo = state["scribe"], state["memo"]
    old = writer["ids"]["slots"].view(_OLD_SLOT)
    slots = {name: old[name].copy() for name, _ in _COLUMNS}
    slots |= {"scope": np.full(len(old), ANY_SCOPE, "u4"), "order": np.zeros(len(old), "i8")}
    ids = writer["ids"] | {"slots": slots, "weights": np.zeros(0)}
    return {
        "writer": writer | {"ids": ids, "period": memo["open"]},
        "resume": msgspec.to_builtins(resume_point(memo)),
        "behind": False,
        "fed": None,
    }
