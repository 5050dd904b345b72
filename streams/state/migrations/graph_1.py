"""Format 1 to 2: a `Graph.save` file, whose stages have had their own steps."""

from typing import Any


def upgrade(file: dict[str, Any]) -> dict[str, Any]:
    return file
