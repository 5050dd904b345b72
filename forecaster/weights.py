"""Weights files. Ids differ between runs, so rows are stored by name and bound as names appear."""

import json
import os
import unicodedata
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import ArrayLike, NDArray

FORMAT = "horocast-weights"
VERSIONS = ("1", "2")  # the last is written

Tensors = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Weights:
    model: str  # the value of --model that can load them
    settings: dict[str, Any]  # what that model needs to rebuild itself, as JSON values
    shared: Tensors
    nodes: NDArray[np.integer]  # live ids only: a released node must leave no trace
    per_node: Tensors  # row i belongs to nodes[i]
    per_relation: Tensors  # row i belongs to the undirected relation i


class NamedRows:
    """Stored rows that wait for their names to be given ids."""

    def __init__(self, names: Sequence[str], tensors: Tensors) -> None:
        self.names = names
        self.tensors = tensors
        # Names are compared in NFC, and older files may have them otherwise.
        self._rows = {unicodedata.normalize("NFC", name): row for row, name in enumerate(names)}

    def bind(self, ids: ArrayLike, names: Sequence[str]) -> tuple[NDArray[np.int64], Tensors]:
        """Those of `ids` whose names are stored, and copies of their rows."""
        rows = np.array([self._rows.get(name, -1) for name in names], np.int64)
        found = rows >= 0
        tensors = {key: tensor[rows[found]] for key, tensor in self.tensors.items()}
        return np.asarray(ids, np.int64)[found], tensors


@dataclass(frozen=True)
class StoredWeights:
    settings: dict[str, Any]
    shared: Tensors
    nodes: NamedRows
    relations: NamedRows


def save(
    path: str | Path, weights: Weights, node_keys: Sequence[str], relation_names: Sequence[str]
) -> None:
    """Write the file atomically. `node_keys` and `relation_names` are indexed by id."""
    # Tables may have spare rows, and the newest relations may have none yet.
    relations = min([len(relation_names), *map(len, weights.per_relation.values())])
    contents = {
        "model": weights.model,
        "settings": weights.settings,
        "nodes": [node_keys[node] for node in weights.nodes.tolist()],
        "relations": list(relation_names[:relations]),
    }
    # Names go in a tensor because safetensors limits the size of its header.
    tensors: Tensors = {"contents": np.frombuffer(json.dumps(contents).encode(), np.uint8)}
    tensors |= prefixed("shared", weights.shared) | prefixed("node", weights.per_node)
    tensors |= {f"relation/{key}": rows[:relations] for key, rows in weights.per_relation.items()}
    write_tensors(path, tensors, FORMAT)


def load(path: str | Path, model: str) -> StoredWeights:
    """Read weights for `model`, or raise a ValueError that says what is wrong with the file."""
    tensors = read_tensors(path, FORMAT)
    contents = json.loads(tensors["contents"].tobytes())
    if contents["model"] != model:
        raise ValueError(f"{path} holds weights for --model {contents['model']}, not {model}")
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise ValueError(f"{path} holds weights that are not finite")
    return StoredWeights(
        contents["settings"],
        section("shared", tensors),
        NamedRows(contents["nodes"], section("node", tensors)),
        NamedRows(contents["relations"], section("relation", tensors)),
    )


def prefixed(prefix: str, tensors: Mapping[str, NDArray[Any]]) -> Tensors:
    return {f"{prefix}/{key}": tensor for key, tensor in tensors.items()}


def section(prefix: str, tensors: Mapping[str, NDArray[Any]]) -> Tensors:
    """The inverse of `prefixed`."""
    start = f"{prefix}/"
    return {key.removeprefix(start): t for key, t in tensors.items() if key.startswith(start)}


def write_tensors(path: str | Path, tensors: Tensors, kind: str) -> None:
    """Replace `path` with a checksummed safetensors file, or leave it as it was."""
    tensors = {key: np.asarray(tensor, order="C") for key, tensor in tensors.items()}
    metadata = {"format": kind, "version": VERSIONS[-1], "checksum": _checksum(tensors)}
    partial = Path(f"{path}.partial")
    try:
        with partial.open("wb") as file:
            file.write(safetensors.numpy.save(tensors, metadata))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise ValueError(f"cannot write {path}: {error.strerror}") from error


def read_tensors(path: str | Path, kind: str) -> Tensors:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != kind:
                raise ValueError(f"{path} is not a {kind} file")
            if (version := metadata.get("version")) not in VERSIONS:
                raise ValueError(f"{path} has format version {version}: upgrade Horocast")
            keys = file.keys()
            tensors = {key: file.get_tensor(key) for key in keys}
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error}") from error
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is damaged, or is not a {kind} file: {error}") from error
    if metadata.get("checksum") != _checksum(tensors):
        raise ValueError(f"{path} is damaged: its checksum does not match")
    return tensors


def fingerprint(path: str | Path) -> str:
    """Tells one readable weights file from another."""
    with safetensors.safe_open(path, "numpy") as file:
        return str(file.metadata()["checksum"])


def _checksum(tensors: Tensors) -> str:
    checksum = 0
    for key, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{key} {tensor.dtype} {tensor.shape}".encode(), checksum)
        checksum = zlib.crc32(tensor.reshape(-1).data, checksum)
    return f"{checksum:08x}"
