from horocast.streams.events.mapping import Mapping
from horocast.streams.events.periods import Calendar
from horocast.streams.files.reader import read_events

DAYS = Calendar("1d")


def read(path, content=None, calendar=DAYS, **mapping):
    """Every row as a dict, with its `raw` text."""
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    with read_events([str(path)], Mapping(**mapping), calendar) as events:
        rows = [row for batch in events.batches() for row in batch.to_pylist()]
        assert events.rows == len(rows)
        texts = events.raw(str(path), [row["line"] for row in rows])
    return [row | {"raw": text} for row, text in zip(rows, texts, strict=True)]


def edges(rows):
    return [row["error"] or (row["source"], row["target"], row["time"]) for row in rows]


def causes(rows):
    return {row["line"]: row["error"].partition(":")[0] for row in rows if row["error"]}
