"""The sources and relations that are forecast in every period, active or not."""

from hashlib import blake2b
from pathlib import Path

import msgspec

from horocast.streams.errors import HorocastError
from horocast.streams.events.messages import DEFAULT_RELATION, DEFAULT_TYPE, Name
from horocast.streams.events.names import as_name
from horocast.streams.log.directory import Directory
from horocast.streams.stages.rendering import Key


class _Watched(msgspec.Struct, forbid_unknown_fields=True):
    source: Name
    source_type: Name | None = None
    relation: Name = DEFAULT_RELATION


class WatchList:
    def __init__(self, path: str | None) -> None:
        self._wanted = [] if path is None else _read(path)
        self._sources = {(kind, source) for kind, source, _ in self._wanted}
        # Digests, not names: a node that was forgotten must not be named in a checkpoint.
        self.forgotten: set[str] = set()

    def forget(self, nodes: frozenset[tuple[str, str]]) -> None:
        for kind, name in nodes:
            self.forgotten.update(map(_digest, self._sources & {(kind, name), (None, name)}))

    def resolve(self, directory: Directory) -> tuple[list[tuple[int, int]], list[tuple[Key, int]]]:
        """The (node, relation) pairs that are known, and the keys of the rest with their relations.

        A node that was forgotten is in neither.
        """
        known: dict[tuple[int, int], None] = {}
        cold: dict[Key, int] = {}
        for source_type, source, relation_name in self._wanted:
            relation = directory.relations.get(relation_name, -1)
            nodes = directory.find(source, source_type)
            if self.forgotten and (digest := _digest((source_type, source))) in self.forgotten:
                if not nodes:
                    continue
                self.forgotten.remove(digest)
            if relation >= 0:
                known |= {(node, relation): None for node in nodes}
            if relation < 0 or not nodes:
                kinds = [directory.type_names[directory.node_types[node]] for node in nodes]
                kinds = kinds or [source_type or DEFAULT_TYPE]
                cold |= {(kind, source, relation_name): relation for kind in kinds}
        return list(known), list(cold.items())


def _digest(source: tuple[str | None, str]) -> str:
    return blake2b(repr(source).encode(), digest_size=8).hexdigest()


def _read(path: str) -> list[tuple[str | None, str, str]]:
    wanted, number = [], 0
    try:
        for number, line in enumerate(Path(path).read_text("utf-8-sig").split("\n"), 1):  # noqa: B007
            if line.strip():
                item = msgspec.json.decode(line, type=_Watched)
                kind = None if item.source_type is None else as_name(item.source_type)
                wanted.append((kind, as_name(item.source), as_name(item.relation)))
    except (OSError, ValueError) as error:
        where = f", line {number}" if number else ""
        raise HorocastError(f"--watch-list {path}{where}: {error}") from None
    return wanted
