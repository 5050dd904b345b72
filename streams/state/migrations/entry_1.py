"""Format 1 to 2: an entry of the log."""

from typing import Any

import numpy as np
from pyroaring import BitMap64

ANY_SCOPE = 2
HASHES = [("id", "u8"), ("edge", "u8"), ("pair", "u4"), ("relation", "u4")]
_OLD_MARK = np.dtype([*HASHES, ("op", "i4"), ("row", "i4")])
_MARK = np.dtype([*HASHES, ("scope", "u4"), ("row", "i4"), ("order", "i8"), ("op", "i1")])


def upgrade(entry: dict[str, Any]) -> dict[str, Any]:
    entry = dict(entry)
    if (memo := entry.pop("memo", None)) is not None:
        entry["resume"] = resume_point(memo)
    if (packed := entry.get("marks")) is not None:
        old = packed.view(_OLD_MARK)
        entry["marks"] = marks = np.zeros(len(old), _MARK)
        for name in _OLD_MARK.names or ():
            marks[name] = old[name]
        # Offsets were not kept, so the order is the log's, in a partition that no topic has.
        marks["scope"], marks["order"] = ANY_SCOPE, (entry["seq"] << 16) + np.arange(len(old))
    return entry


def resume_point(memo: dict[str, Any]) -> dict[str, Any]:
    bookmarks = []
    for number, old in enumerate(memo["bookmarks"], 1):
        waiting = BitMap64()
        for start, end in old["waiting"]:
            waiting.add_range(start, end)
        waiting.run_optimize()
        first = waiting.min() if waiting else old["position"]
        packed = waiting.serialize() if waiting else b""
        bookmarks.append(old | {"number": number, "first_unread": first, "waiting": packed})
    # Whether the open period had events was not kept. Taking it to have them closes none early.
    position = {"open": memo["open"], "live": memo["live"], "events": 1}
    kept = {name: memo[name] for name in ("counts", "topic_ids", "cutover", "history_done")}
    return kept | {"bookmarks": bookmarks, "position": position}
