"""The rows that wait for their time, earliest first, in bounded memory."""

import math
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from horocast.streams.arrays import Array
from horocast.streams.intake.retractions import Fingerprints
from horocast.streams.intake.rows import NO_ROWS, Rows
from horocast.streams.intake.spool import Extent, Spool

BLOCK = 4096  # rows that go to the spool, and come back, together
_MOST_IN_MEMORY = 256  # chunks, past which the small ones are merged


class Chunk:
    """Some rows in order, in memory or in the spool."""

    __slots__ = ("built", "count", "extent", "first", "keys", "last", "partition", "rows", "size")

    def __init__(self, rows: Rows, partition: int | None) -> None:
        self.partition = partition  # None if there may be several
        self.built, self.size = len(rows), int(rows.facts["size"].sum())
        self.extent: Extent | None = None
        self.keys: dict[int, Array] = {}  # by kind of retraction, once one has asked
        self.hold(rows)

    def hold(self, rows: Rows) -> None:
        due = rows.facts["due"]
        self.rows, self.count, self.last = rows, len(rows), float(due[-1])
        self.first = float(due[0]), int(rows.facts["serial"][0])


class WaitingRows:
    def __init__(self) -> None:
        self.count = 0
        self.more = False  # the last `pop` left rows that were due
        self._chunks: list[Chunk] = []
        self._spool = Spool()

    def first(self, dated: bool = False) -> float:
        """When the first row is due; if `dated`, of those that are not due before all time."""
        first = math.inf
        for chunk in self._chunks:
            if not dated or chunk.first[0] > -math.inf:
                first = min(first, chunk.first[0])
            elif chunk.last > -math.inf:
                due = self._read(chunk).facts["due"]
                first = min(first, float(due[due.searchsorted(-math.inf, "right")]))
        return first

    def last(self) -> float:
        return max((chunk.last for chunk in self._chunks), default=-math.inf)

    def push(self, rows: Rows, partition: int | None = None) -> None:
        if len(rows):
            self._chunks.append(Chunk(rows.in_order(), partition))
            self.count += len(rows)

    def pop(self, before: float, limit: float = math.inf) -> Rows:
        """The rows due before a time, in order; or the first of them, if far more than `limit`."""
        due = sorted((c for c in self._chunks if c.first[0] < before), key=lambda c: c.first)
        bound, loaded, self.more = (before, -1), 0, False
        for number, chunk in enumerate(due):
            if loaded >= limit:
                bound, due, self.more = chunk.first, due[:number], True
                break
            loaded += chunk.count if chunk.extent else 0
        parts = [self._split(chunk, bound) for chunk in due]
        self._chunks = [chunk for chunk in self._chunks if chunk.count]
        return Rows.join(parts).in_order() if len(parts) > 1 else parts[0] if parts else NO_ROWS

    def between(self, start: float, end: float) -> int:
        """How many rows are due from `start` to before `end`."""
        count = 0
        for chunk in self._chunks:
            if start <= chunk.first[0] and chunk.last < end:
                count += chunk.count
            elif start <= chunk.last and chunk.first[0] < end:
                low, high = self._read(chunk).facts["due"].searchsorted([start, end])
                count += int(high - low)
        return count

    def latest(self, before: float, count: int) -> Array:
        """The last so many times due before this one, ascending."""
        found = np.zeros(0)
        chunks = (chunk for chunk in self._chunks if chunk.first[0] < before)
        for chunk in sorted(chunks, key=lambda chunk: -chunk.last):
            if len(found) == count and chunk.last <= found[0]:
                break
            due = self._read(chunk).facts["due"]
            found = np.sort(np.append(found, due[: due.searchsorted(before)][-count:]))[-count:]
        return found

    def remove(
        self, suspect: Callable[[Chunk], bool], mask: Callable[[Rows], Array]
    ) -> Iterator[Rows]:
        """Take out the rows that `mask` marks, of the chunks that may have some, chunk by chunk."""
        for chunk in [chunk for chunk in self._chunks if suspect(chunk)]:
            rows = self._read(chunk)
            if (gone := mask(rows)).any():
                self._drop(chunk)
                self.push(rows.where(~gone), chunk.partition)
                yield rows.where(gone)

    def may_match(self, chunk: Chunk, kind: int, keys: Array) -> bool:
        """Whether retractions with these keys may concern the chunk. It spares reading it."""
        if kind not in chunk.keys:
            own = Fingerprints(self._read(chunk)).event_keys([kind])
            chunk.keys[kind] = np.unique(own.astype(np.uint32))
        own, keys = chunk.keys[kind], keys.astype(np.uint32)
        return bool((own[np.minimum(own.searchsorted(keys), len(own) - 1)] == keys).any())

    def memory(self, before: float = math.inf) -> Counter[int | None]:
        """The bytes in memory, by partition, of the chunks that start before a time."""
        sizes: Counter[int | None] = Counter()
        for chunk in self._chunks:
            sizes[chunk.partition] += chunk.size if chunk.first[0] < before else 0
        return sizes

    def shrink(self, limit: int) -> None:
        """Keep within so many bytes, by moving the rows that are due last to the spool."""
        held = [chunk for chunk in self._chunks if not chunk.extent]
        if sum(chunk.size for chunk in held) > limit:
            rows = self._merged(held)
            kept = int(np.cumsum(rows.facts["size"]).searchsorted(limit // 4))
            self.push(_alone(rows[:kept]))
            for start in range(kept, len(rows), BLOCK):
                self._chunks.append(chunk := Chunk(rows[start : start + BLOCK], None))
                chunk.extent, chunk.rows, chunk.size = self._spool.write(chunk.rows), NO_ROWS, 0
                self.count += chunk.count
        elif len(small := [c for c in held if c.built < BLOCK // 8]) > _MOST_IN_MEMORY:
            self.push(self._merged(small))

    def rows(self) -> Rows:
        return Rows.join([NO_ROWS, *map(self._read, self._chunks)])

    def _merged(self, chunks: list[Chunk]) -> Rows:
        rows = Rows.join([chunk.rows for chunk in chunks]).in_order()
        for chunk in chunks:
            self._drop(chunk)
        return rows

    def _read(self, chunk: Chunk) -> Rows:
        return self._spool.read(chunk.extent) if chunk.extent else chunk.rows

    def _drop(self, chunk: Chunk) -> None:
        self._chunks.remove(chunk)
        self.count -= chunk.count
        if chunk.extent:
            self._spool.free()

    def _split(self, chunk: Chunk, bound: tuple[float, int]) -> Rows:
        """Take the chunk's rows before a time and a serial number out of it."""
        rows = self._read(chunk)
        due = rows.facts["due"]
        end = len(rows) if chunk.last < bound[0] else int(due.searchsorted(bound[0]))
        if bound[1] >= 0:
            ties = rows.facts["serial"][end : due.searchsorted(bound[0], "right")]
            end += int(ties.searchsorted(bound[1]))
        self.count, chunk.count = self.count - end, 0
        if chunk.extent:
            self._spool.free()
            chunk.extent, chunk.size = None, int(rows.facts["size"].sum())
        if end < len(rows):
            chunk.hold(rows[end:])
            # Or one wrong date would keep all the records that came with it in memory.
            if 32 * chunk.count < chunk.built:
                chunk.hold(_alone(chunk.rows))
                chunk.built, chunk.size = chunk.count, int(chunk.rows.facts["size"].sum())
        return rows[:end]


def _alone(rows: Rows) -> Rows:
    return rows.with_records(rows.records()) if len(rows) else rows
