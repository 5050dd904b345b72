"""Format 1 to 2: the file from which `horocast train` resumes."""

from typing import Any


def upgrade(file: dict[str, Any]) -> dict[str, Any]:
    """Weights are converted as they are loaded, so only a key's name changes."""
    file["trainer"] = file.pop("course")
    return file
