"""Hashes of forgotten names, each with its place in the stream, in a topic that never expires."""

import hashlib
from collections.abc import Iterable

import msgspec
import numpy as np

from horocast.streams.arrays import Array
from horocast.streams.intake.log_writer import LogWriter
from horocast.streams.intake.rows import Rows
from horocast.streams.kafka.cluster import Cluster
from horocast.streams.kafka.feed import read_to_end
from horocast.streams.kafka.publisher import Outgoing
from horocast.streams.kafka.rebuild.position import Position
from horocast.streams.kafka.topics import FORGOTTEN
from horocast.streams.log.entries import Entry


def name_hash(type_name: str | None, name: str) -> bytes:
    """A forget with no type is of the name in every type."""
    return hashlib.sha256(msgspec.json.encode([type_name, name])).hexdigest()[:32].encode()


class Forgotten:
    def __init__(self, cluster: Cluster, writer: LogWriter) -> None:
        self._cluster, self._writer = cluster, writer
        self.partition = cluster.topic(FORGOTTEN), 0
        self._known: dict[bytes, Position] = {}
        self._offsets: dict[bytes, int] = {}
        self._latest = Position()
        writer.forgets = []

    async def apply(self) -> None:
        """From now on, leave out of the log the events that a recorded forget came after."""
        start = {self.partition: self._cluster.extent(self.partition)[0]}
        async for fetched in read_to_end(self._cluster, start):
            for record in (record for records, _ in fetched.values() for record in records):
                position = msgspec.json.decode(record.value, type=Position)
                self._known[record.key], self._offsets[record.key] = position, record.offset
                self._latest = self._latest.joined(position)
        self._writer.erased = self._erased if self._known else None

    def nodes_since(self, offset: int) -> Array:
        """The nodes whose names were forgotten from this offset of the topic on."""
        directory = self._writer.registrar.directory
        wanted = {key for key, at in self._offsets.items() if at >= offset}
        nodes = directory.live() if wanted else np.zeros(0, np.int32)
        named = zip(*directory.describe(nodes), strict=True)
        return nodes[[not wanted.isdisjoint(_hashes(kind, name)) for name, kind in named]]

    def record(self, entries: list[Entry], position: Position) -> tuple[Outgoing, Position]:
        """The records for these entries' forgets, and the position after the entries."""
        by_entry: dict[int, list[bytes]] = {}
        for seq, type_name, name in self._writer.forgets or ():
            by_entry.setdefault(seq, []).append(name_hash(type_name, name))
        self._writer.forgets, pairs = [], []
        for entry in entries:
            position = position.after(entry)
            for key in by_entry.get(entry.seq, ()):
                # A rebuild may meet the same forget again, and at an earlier place.
                place = position.joined(self._known.get(key, position))
                if place != self._known.get(key):
                    pairs.append((key, msgspec.json.encode(place)))
        return Outgoing(self.partition[0], pairs, 0), position

    def _erased(self, period: int, rows: Rows) -> Array:
        erased = np.zeros(len(rows), bool)
        if self._latest.is_before(period):
            return erased
        origins, times = self._writer.origins_of(rows), rows.facts["time"]
        for end in ("source", "target"):
            for row, places in self._forgets(rows, end):
                origin = origins.names[origins.name[row]], origins.partition[row]
                event = period, *origin, origins.offset[row], times[row]
                erased[row] |= any(place.covers(*event) for place in places)
        return erased & rows.adds()

    def _forgets(self, rows: Rows, end: str) -> Iterable[tuple[int, list[Position]]]:
        """The rows whose node at this end was forgotten at some time, each with when."""
        nodes = [
            *zip(rows.text[f"{end}_type"].to_pylist(), rows.text[end].to_pylist(), strict=True)
        ]
        found = {
            node: [self._known[key] for key in _hashes(*node) if key in self._known]
            for node in set(nodes)
        }
        return ((row, found[node]) for row, node in enumerate(nodes) if found[node])


def _hashes(type_name: str, name: str) -> tuple[bytes, bytes]:
    return name_hash(type_name, name), name_hash(None, name)
