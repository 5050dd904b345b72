"""Producing files' events to a topic, in time order, so that an interrupted run can be run again.

The rows go in chunks, a transaction each. A consumer group named after the first chunk notes how
many have gone, with a digest of them, until the last one has.
"""

import asyncio
import hashlib
import math
import time
from collections.abc import Callable, Iterator
from itertools import cycle, islice, repeat
from typing import NamedTuple

import msgspec
import numpy as np

from horocast.streams.events.columns import to_arrow
from horocast.streams.events.messages import EVENTS, Event
from horocast.streams.files.reader import EventFile
from horocast.streams.intake.rows import TICK, Rejection
from horocast.streams.intake.tables import table_rows
from horocast.streams.kafka.cluster import Cluster
from horocast.streams.kafka.event_json import event_values
from horocast.streams.kafka.failures import kafka_errors
from horocast.streams.kafka.publisher import Outgoing, Publisher

CHUNK = 50_000
_RUN = 2_000  # rows in a row that go to one partition
_TRANSACTION_SECONDS = 60  # for which a sender that is killed holds up the topic's readers


class _Chunk(NamedTuple):
    values: list[bytes]
    digest: int  # of this chunk and all before it


class Sender:
    def __init__(self, files: EventFile, progress: Callable[[int], None]) -> None:
        self._files, self._progress = files, progress
        self._start_over()

    def _start_over(self) -> None:
        self.sent = 0
        self.sent_before = 0  # of those, by a run that was interrupted
        self.ahead = 0  # of those, dated ahead of the clock
        self.rejections: list[Rejection] = []
        self._latest = -math.inf

    def send(self, cluster: Cluster, close: bool) -> None:
        with kafka_errors(f"cannot send to {cluster.topic(EVENTS)}"):
            asyncio.run(self._send(cluster, close))

    async def _send(self, cluster: Cluster, close: bool) -> None:
        if not (first := next(self._chunks(lambda _: None), None)):
            return
        topic, group = cluster.topic(EVENTS), cluster.group("send", first.digest)
        partitions = range(cluster.describe(topic).partitions)
        # Only within one partition is a retraction sure to follow what it retracts.
        turns = cycle(partitions[:1] if self._files.has_ops else partitions)
        async with Publisher(cluster, group, _TRANSACTION_SECONDS) as publisher:
            offsets, digest = cluster.admin.group_offsets(group)
            chunks, count = self._resume(offsets.get((topic, 0), 0), digest)
            chunk = next(chunks, None)
            while chunk:
                runs = (chunk.values[at : at + _RUN] for at in range(0, len(chunk.values), _RUN))
                outgoing = [Outgoing(topic, [*zip(repeat(None), run)], next(turns)) for run in runs]
                count += 1
                commit = publisher.commit(outgoing, {(topic, 0): count}, str(chunk.digest))
                _, chunk = await asyncio.gather(commit, asyncio.to_thread(next, chunks, None))
            if close and self._latest > -math.inf:
                await publisher.commit([Outgoing(topic, [self._tick()], n) for n in partitions])
            if not cluster.admin.delete_group(group):
                await publisher.commit([], {(topic, 0): 0})

    def _resume(self, count: int, digest: int) -> tuple[Iterator[_Chunk], int]:
        """The chunks still to go, and how many have gone: none, if those were other rows."""
        chunks = self._chunks(self._progress)
        digests = [chunk.digest for chunk in islice(chunks, count)]
        if count and digests[-1] != digest:
            return self._chunks(self._progress), 0
        self.sent_before = self.sent if count else 0
        return chunks, count

    def _chunks(self, progress: Callable[[int], None]) -> Iterator[_Chunk]:
        self._start_over()
        calendar, digest = self._files.calendar, hashlib.sha256()
        now = math.inf if calendar.steps else time.time()
        for batch in self._files.batches(CHUNK):
            rows = table_rows(batch, math.inf, self.rejections)
            times = rows.facts["time"]
            dates = times[rows.facts["op"] != TICK]
            self._latest = np.fmax.reduce(dates[dates <= now], initial=self._latest)
            self.ahead += int(np.count_nonzero(dates > now))
            self.sent += len(rows)
            sound = batch.take(to_arrow(rows.facts["index"])) if len(rows) < len(batch) else batch
            values = event_values(sound, times, rows.facts["weight"], calendar)
            digest.update(b"".join(values))
            progress(len(batch))
            yield _Chunk(values, int.from_bytes(digest.digest()[:8]))

    def _tick(self) -> tuple[None, bytes]:
        calendar = self._files.calendar
        end = calendar.label(calendar.start(calendar.index(self._latest) + 1))
        return None, msgspec.json.encode(Event(op="tick", time=end))
