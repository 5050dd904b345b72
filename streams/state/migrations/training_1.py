"""Format 1 to 2: the file from which `horocast train` resumes."""

from typing import Any


def upgrade(file: dict[str, Any]) -> dict[str, Any]:
    return file
