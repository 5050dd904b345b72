"""Format 1 to 2: the file from which `horocast train` resumes."""

from typing import Any

from horocast.streams.state.migrations.graph_1 import chosen


def upgrade(file: dict[str, Any]) -> dict[str, Any]:
    """Its weights are converted as they are loaded."""
    pinned = chosen(file["pinned"])
    del pinned["events"]  # a checksum of the log's bytes, whose encoding has changed
    return {"pinned": pinned, "mrrs": file["mrrs"], "trainer": file["course"]}
