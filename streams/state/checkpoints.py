"""Saved state: atomic, checksummed, versioned, and free of pickles.

A state is stored as members. The member `tree` is JSON with the format's version and all that is
not an array; each array stands there as `{"$array": member}`. In a file they make a NumPy `.npz`,
which is a zip with a CRC-32 on each member.
"""

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np

from horocast.streams.arrays import Array
from horocast.streams.errors import HorocastError
from horocast.streams.settings import flag
from horocast.streams.state.migrations import FORMAT, check_format, upgraded

State = dict[str, Any]


class Damaged(HorocastError):
    pass


def members_of(state: State) -> dict[str, Array]:
    arrays: dict[str, Array] = {}

    def set_aside(array: Array) -> dict[str, str]:
        arrays[name := str(len(arrays))] = array
        return {"$array": name}

    tree = msgspec.json.encode({"format": FORMAT, "state": state}, enc_hook=set_aside)
    return {"tree": np.frombuffer(tree, np.uint8), **arrays}


def state_of(members: Mapping[str, Array], where: object) -> State:
    """The inverse of `members_of`, in today's format."""

    def fetch(node: Any) -> Any:
        # A list holds one kind of thing, and one of names is too long to look through.
        if isinstance(node, list) and node and isinstance(node[0], dict):
            return [fetch(item) for item in node]
        if not isinstance(node, dict):
            return node
        if node.keys() == {"$array"}:
            return members[node["$array"]]
        return {key: fetch(value) for key, value in node.items()}

    try:
        tree = msgspec.json.decode(members["tree"].tobytes())
        check_format(tree["format"], where)
        state = fetch(tree["state"])
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError, OSError) as error:
        raise _damaged(where, error) from None
    return upgraded("file", state, tree["format"])


def write(file: BinaryIO, state: State) -> None:
    np.savez(file, allow_pickle=False, **members_of(state))


def read(file: BinaryIO, where: object) -> State:
    try:
        members = np.lib.npyio.NpzFile(file, allow_pickle=False)
    except (zipfile.BadZipFile, ValueError, EOFError, OSError) as error:
        raise _damaged(where, error) from None
    return state_of(members, where)


def save(path: Path, state: State) -> None:
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            write(file, state)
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


def load(path: Path) -> State:
    with path.open("rb") as file:
        return read(file, path)


def _damaged(where: object, error: Exception) -> Damaged:
    return Damaged(f"{where} is damaged, or not Horocast's: {error}")


def check_pinned(saved: dict[str, Any], given: dict[str, Any], where: object) -> None:
    for name, value in saved.items():
        if given.get(name, value) != value:
            raise HorocastError(
                f"{where} was saved with {flag(name)} {value}, not {given[name]}. "
                "It cannot change; for a new graph, give a new --prefix and --state"
            )
