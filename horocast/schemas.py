"""JSON Schemas of the public topics' records. `python -m horocast.schemas DIR` writes them."""

import json
import sys
from pathlib import Path

import msgspec

from horocast.streams.events.messages import (
    Answer,
    Embedding,
    Event,
    Forecast,
    Query,
    Summary,
    Surprise,
)

SHAPES = (Event, Query, Forecast, Answer, Summary, Surprise, Embedding)
DIALECT = "https://json-schema.org/draft/2020-12/schema"


def documents() -> dict[str, str]:
    """Each schema's text, by its file's name."""
    return {
        f"{shape.__name__.lower()}.json": json.dumps(
            {"$schema": DIALECT, **msgspec.json.schema(shape)}, indent=2, ensure_ascii=False
        )
        + "\n"
        for shape in SHAPES
    }


if __name__ == "__main__":
    (folder,) = sys.argv[1:]
    for name, text in documents().items():
        Path(folder, name).write_text(text, "utf-8")
