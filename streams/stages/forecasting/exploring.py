"""Looking through the nodes, and their vectors of the last boundary, while the stages carry on.

Kafka's queries wait on the shared lock. So each search over all nodes runs outside it, or takes
it for one short chunk at a time, and only the few nodes found are named under it.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from horocast.embedder.neighbours import nearest
from horocast.streams.arrays import Array
from horocast.streams.errors import HorocastError
from horocast.streams.events.names import composed
from horocast.streams.stages.forecasting.shared import Shared

_CHUNK_VALUES = 1 << 18
_CHUNK_NAMES = 2048


class Unknown(HorocastError):
    """No node has this name, or none has a vector yet."""


class Embeddings(NamedTuple):
    nodes: list[str]
    types: list[str]
    vectors: Array


class Explorer:
    def __init__(self, shared: Shared) -> None:
        self._shared, self._vectors, self._directory = shared, shared.vectors, shared.directory

    def embeddings(self) -> Embeddings:
        with self._shared.lock:
            nodes = np.flatnonzero(self._vectors.placed)
            return Embeddings(*self._directory.describe(nodes), self._vectors.vectors[nodes])

    def find(self, name: str, kind: str | None) -> dict[str, Any]:
        """One node. Its vector is None until its first period has closed."""
        with self._shared.lock:
            found = self._describe(self._called(name, kind))
        if not found:
            raise Unknown(f"there is no node called {name!r:.200}")
        if len(found) > 1:
            types = ", ".join(node["type"] for node in found)
            raise HorocastError(f"{name!r} has the types {types}: give its type")
        return found[0]

    def busiest(self, limit: int) -> list[dict[str, Any]]:
        return self._named(self._most_active(np.flatnonzero(self._vectors.degrees), limit))

    def search(self, text: str, limit: int) -> list[dict[str, Any]]:
        """The nodes of this very name, then the busiest whose names hold it in any case."""
        with self._shared.lock:
            exact = self._called(text, None)
        # Most searches end among the busy nodes, whose matches would come first anyway.
        nodes, needle = np.flatnonzero(self._vectors.degrees), composed(text).casefold()
        needle = needle.strip() or needle
        hits = self._holding(needle, self._most_active(nodes, _CHUNK_NAMES * 4))
        if len(hits) < limit:
            hits = self._most_active(self._holding(needle, nodes), limit)
        return self._named(np.append(exact, np.setdiff1d(hits[:limit], exact, True)))[:limit]

    def neighbours(
        self, node: dict[str, Any], top: int, kind: str | None = None
    ) -> list[dict[str, Any]]:
        """The nodes nearest to one that `find` gave: of any type, or of this one."""
        if kind is not None and kind not in self._directory.types:
            raise Unknown(f"no node has the type {kind!r}")
        if node["vector"] is None:
            raise Unknown(f"{node['node']!r:.200} has no vector until its first period closes")
        point = np.array(node["vector"], np.float32)
        shortlist = [
            nodes[self._nearest(vectors, point, top + 1)[0]]
            for nodes, vectors in self._chunks(kind)
        ]
        found = self._named(self._closest(np.concatenate(shortlist), point, top + 1))
        found = [
            each
            for each in found
            if each["vector"] is not None
            and (each["node"], each["type"]) != (node["node"], node["type"])
        ]
        # Measured again, as an id may have passed to another node since the search.
        vectors = np.array([n["vector"] for n in found], np.float32).reshape(-1, len(point))
        rows, distances = self._nearest(vectors, point, top)
        return [
            {"node": found[row]["node"], "type": found[row]["type"], "distance": distance}
            for row, distance in zip(rows.tolist(), distances.tolist(), strict=True)
        ]

    def _called(self, name: str, kind: str | None) -> Array:
        name, find = composed(name), self._directory.find
        return np.array(find(name, kind) or find(name.strip(), kind), np.int64)

    def _closest(self, nodes: Array, point: Array, top: int) -> Array:
        with self._shared.lock:
            vectors = self._vectors.vectors[nodes]
        closest: Array = nodes[self._nearest(vectors, point, top)[0]]
        return closest

    def _nearest(self, vectors: Array, point: Array, top: int) -> tuple[Array, Array]:
        if self._shared.settings.train.geometry == "poincare":
            return nearest(vectors, point, top)
        distances = np.linalg.norm(vectors - point, axis=1)
        rows = np.argsort(distances, kind="stable")[:top]
        return rows, distances[rows]

    def _chunks(self, kind: str | None) -> Iterator[tuple[Array, Array]]:
        size = _CHUNK_VALUES // self._shared.settings.train.dim
        for start in range(0, self._directory.size, size):
            with self._shared.lock:
                nodes = start + np.flatnonzero(self._vectors.placed[start : start + size])
                if kind is not None:
                    nodes = nodes[self._directory.node_types[nodes] == self._directory.types[kind]]
                vectors = self._vectors.vectors.take(nodes, axis=0)
            yield nodes, vectors

    def _holding(self, needle: str, nodes: Array) -> Array:
        hits = [nodes[:0]]
        # In small steps, since other threads get the interpreter only between them.
        for start in range(0, len(nodes), _CHUNK_NAMES):
            part = nodes[start : start + _CHUNK_NAMES]
            names = self._directory.names[part].tolist()
            if needle in "\n".join(filter(None, names)).casefold():
                hits.append(part[[needle in (name or "").casefold() for name in names]])
        return np.concatenate(hits)

    def _most_active(self, nodes: Array, limit: int) -> Array:
        degrees = self._vectors.degrees[nodes]
        # Sorting, unlike partitioning, stays quick when most degrees are equal.
        floor = np.sort(degrees)[-limit:][:1]
        rows = np.flatnonzero(degrees > floor)
        rows = np.append(rows, np.flatnonzero(degrees == floor)[: limit - len(rows)])
        chosen: Array = nodes[rows[np.argsort(-degrees[rows], kind="stable")]]
        return chosen

    def _named(self, nodes: Array) -> list[dict[str, Any]]:
        with self._shared.lock:
            return self._describe(nodes)

    def _describe(self, nodes: Array) -> list[dict[str, Any]]:
        nodes = nodes[self._vectors.degrees[nodes] > 0]  # the others have been released
        columns = *self._directory.describe(nodes), self._vectors.degrees[nodes].tolist()
        return [
            {"node": name, "type": kind, "events": events, "vector": vector if placed else None}
            for name, kind, events, vector, placed in zip(
                *columns, self._vectors.vectors[nodes], self._vectors.placed[nodes], strict=True
            )
        ]
