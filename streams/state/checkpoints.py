"""Saved state: atomic, checksummed, versioned, and free of pickles.

A checkpoint is a NumPy `.npz`, which is a zip with a CRC-32 on each member. The member `tree` is
JSON with the format's version and all that is not an array; each array stands there as
`{"$array": member}`.
"""

import fcntl
import logging
import os
import zipfile
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from horocast.streams.arrays import Array
from horocast.streams.errors import HorocastError
from horocast.streams.settings import flag
from horocast.streams.state.migrations import FORMAT, check_format, upgraded

KEPT = 2

log = logging.getLogger(__name__)


class Damaged(HorocastError):
    pass


def save(path: Path, state: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {}

    def set_aside(array: Array) -> dict[str, str]:
        arrays[name := str(len(arrays))] = array
        return {"$array": name}

    tree = msgspec.json.encode({"format": FORMAT, "state": state}, enc_hook=set_aside)
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            np.savez(file, allow_pickle=False, tree=np.frombuffer(tree, np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def load(path: Path) -> dict[str, Any]:
    def fetch(node: Any) -> Any:
        if isinstance(node, list) and node and isinstance(node[0], dict):
            return [fetch(item) for item in node]
        if not isinstance(node, dict):
            return node
        if node.keys() == {"$array"}:
            return members[node["$array"]]
        return {key: fetch(value) for key, value in node.items()}

    with path.open("rb") as file:
        try:
            members = np.lib.npyio.NpzFile(file, allow_pickle=False)
            tree = msgspec.json.decode(members["tree"].tobytes())
            check_format(tree["format"], path)
            state: dict[str, Any] = fetch(tree["state"])
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError, OSError) as error:
            raise Damaged(f"{path} is damaged, or not Horocast's: {error}") from None
    return upgraded("file", state, tree["format"])


def check_pinned(saved: dict[str, Any], given: dict[str, Any], where: Path) -> None:
    for name, value in saved.items():
        if given.get(name, value) != value:
            raise HorocastError(
                f"{where} was saved with {flag(name)} {value}, not {given[name]}. "
                "It cannot change; for a new graph, give a new --prefix and --state"
            )


class Store:
    """The latest checkpoints of one shard of one role."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def lock(self) -> None:
        """Keep other processes out, for as long as this one lives."""
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._lock = (self.folder / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            log.warning("waiting for another process to let go of %s", self.folder)
            fcntl.flock(self._lock, fcntl.LOCK_EX)

    def latest(self) -> dict[str, Any] | None:
        damaged = []
        for path in reversed(self._paths()):
            try:
                state = load(path)
            except Damaged as error:
                log.warning("%s", error)
                damaged.append(path)
                continue
            # Left in place, they would push the good one out at the next save.
            for newer in damaged:
                newer.unlink()
            return state
        if damaged:
            raise HorocastError(f"every checkpoint in {self.folder} is damaged")
        return None

    def add(self, state: dict[str, Any]) -> None:
        paths = self._paths()
        number = int(paths[-1].stem) + 1 if paths else 0
        save(self.folder / f"{number:012}.npz", state)
        for old in self._paths()[:-KEPT]:
            old.unlink()

    def _paths(self) -> list[Path]:
        return sorted(self.folder.glob("[0-9]" * 12 + ".npz"))
