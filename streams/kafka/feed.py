"""Reading topics in batches, from offsets that we keep ourselves."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Coroutine, Sequence
from contextlib import suppress
from typing import Any

from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from horocast.streams.intake.partitions import ReadPosition
from horocast.streams.kafka.cluster import Cluster, Offsets
from horocast.streams.kafka.connection import Connection
from horocast.streams.kafka.failures import explain, gap_error, is_permanent
from horocast.streams.kafka.fetcher import NO_LEADER, Chunk, Fetcher
from horocast.streams.log.entries import Partition

Fetched = dict[Partition, tuple[Sequence[Any], ReadPosition]]

_BATCH_BYTES = 3 << 20
_OUTAGE = 3.0
_PULSE = 0.2  # seconds between batches when nothing comes, so that time can pass
_METADATA_EVERY, _RETRY_AFTER, _DELETED_AFTER = 2.0, 0.1, 10.0


class Feed:
    """Gathers all that arrives while its reader is busy, up to a bound, into one batch.

    With no `topics`, it reads only the partitions of `start`. It rests for `pace` between fetches.
    """

    def __init__(
        self,
        connection: Connection,
        topics: list[str],
        start: Offsets,
        skip_gaps: bool = False,
        pace: float = 0,
    ) -> None:
        self._fetcher = Fetcher(connection)
        self._topics = topics or sorted({topic for topic, _ in start})
        self._only = None if topics else set(start)
        self._positions, self._skip_gaps, self._pace = dict(start), skip_gaps, pace
        self._leaders: dict[Partition, int] = {}
        self._read: dict[Partition, ReadPosition] = {}
        self._lags: Offsets = {}
        self._paused: set[Partition] = set()
        self._waiting: dict[Partition, list[Any]] = defaultdict(list)
        self._bytes = 0
        self._tasks: dict[object, asyncio.Task[None]] = {}
        self._arrived, self._room, self._moved = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._heard = time.time()
        self._outage = False
        self.last_error = explain(TimeoutError())

    async def __aenter__(self) -> "Feed":
        await self._fetcher.__aenter__()
        self._start("leaders", self._follow_leaders())
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        await self._fetcher.__aexit__()

    async def take(self) -> Fetched:
        """Everything fetched since the last call, with how far every partition has been read."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_PULSE):
                await self._arrived.wait()
        for task in self._tasks.values():
            if task.done():
                task.result()
        # Producers were cut off too, so that silence does not make a partition idle.
        fetched: Fetched = {
            key: (
                self._waiting.pop(key, []),
                read._replace(settled=False) if self._outage else read,
            )
            for key, read in self._read.items()
        }
        self._outage = self.silence() > _OUTAGE
        if self._bytes >= _BATCH_BYTES:
            self._heard = time.time()
        self._bytes = 0
        self._arrived.clear()
        self._room.set()
        return fetched

    def wake(self) -> None:
        """Make the next `take` return at once."""
        self._arrived.set()

    def pause(self, partitions: set[Partition]) -> None:
        """Leave the backlog of these partitions, and only these, in Kafka."""
        if self._paused - partitions:
            self._heard = time.time()
            self._room.set()
        self._paused = set(partitions)

    def seek(self, partition: Partition, offset: int) -> None:
        """Read on from here, dropping what has been fetched but not taken."""
        self._positions[partition] = offset
        self._waiting.pop(partition, None)
        self._read[partition] = ReadPosition(offset, False, False, -math.inf)
        self._heard = time.time()

    @property
    def lag(self) -> int:
        """Records still in Kafka."""
        return sum(list(self._lags.values()))

    def silence(self) -> float:
        """Seconds for which a broker has owed this feed an answer."""
        reads = self._read.copy()
        owed = [read.polled for key, read in reads.items() if key not in self._paused]
        if self._bytes >= _BATCH_BYTES or (reads and not owed):
            return 0
        return time.time() - max(self._heard, min(owed, default=0))

    def _start(self, name: object, work: Coroutine[Any, Any, None]) -> None:
        self._tasks[name] = task = asyncio.create_task(work)
        task.add_done_callback(lambda _: self.wake())

    async def _follow_leaders(self) -> None:
        complete = time.monotonic()
        while True:
            self._moved.clear()
            try:
                leaders = await self._fetcher.leaders(self._topics)
                if missing := set(self._topics) - {topic for topic, _ in leaders}:
                    if time.monotonic() - complete > _DELETED_AFTER:
                        raise gap_error(min(missing), 0, "was deleted")
                    self._moved.set()
                else:
                    await self._assign(leaders)
                    complete = time.monotonic()
            except KafkaError as error:
                self._retry(error)
                complete = time.monotonic()
            await asyncio.sleep(_RETRY_AFTER)
            with suppress(TimeoutError):
                async with asyncio.timeout(_METADATA_EVERY):
                    await self._moved.wait()

    async def _assign(self, leaders: dict[Partition, int]) -> None:
        if self._only is not None:
            leaders = {key: broker for key, broker in leaders.items() if key in self._only}
        for key in leaders.keys() - self._positions.keys():
            self._positions[key] = await self._fetcher.first_offset(leaders[key], key)
        # Reading starts on all at once, or the first partition would close periods alone.
        for key in sorted(leaders.keys() - self._read.keys()):
            self.seek(key, self._positions[key])
        self._leaders = leaders
        for (topic, _), broker in leaders.items():
            if broker == NO_LEADER:
                self._moved.set()
            elif (broker, topic) not in self._tasks:
                self._start((broker, topic), self._follow(broker, topic))
        self._room.set()

    async def _follow(self, broker: int, topic: str) -> None:
        while True:
            positions = {
                key: self._positions[key]
                for key, leader in self._leaders.items()
                if (leader, key[0]) == (broker, topic) and key not in self._paused
            }
            if not positions or self._bytes >= _BATCH_BYTES:
                self._room.clear()
                await self._room.wait()
                continue
            try:
                await self._fetch(broker, topic, positions)
                await asyncio.sleep(self._pace)
            except KafkaError as error:
                self._retry(error)
                await asyncio.sleep(_RETRY_AFTER)

    async def _fetch(self, broker: int, topic: str, positions: Offsets) -> None:
        # Not the time of the answer, which may have lain in a socket while we were suspended.
        asked, failed = time.time(), {}
        for key, chunk in (await self._fetcher.fetch(broker, topic, positions)).items():
            if self._positions[key] != positions[key]:
                continue
            if isinstance(chunk, Chunk):
                self._receive(key, chunk, asked)
            else:
                failed[key] = chunk
        for key, error in failed.items():
            if not isinstance(error, OffsetOutOfRangeError):
                raise error
            if not self._skip_gaps:
                raise gap_error(*key, f"no longer has offset {positions[key]}")
            self._positions[key] = await self._fetcher.first_offset(broker, key)

    def _receive(self, key: Partition, chunk: Chunk, asked: float) -> None:
        # Transaction markers take offsets too, so the position says more than the records.
        position, drained = chunk.position, chunk.position >= chunk.stable
        if chunk.records or drained != self._read[key].drained:
            self._arrived.set()
        self._positions[key], self._lags[key] = position, max(chunk.stable - position, 0)
        self._read[key] = ReadPosition(position, drained, drained and position >= chunk.end, asked)
        self._waiting[key] += chunk.records
        # Compressed records take far more room than they did on the wire.
        self._bytes += max(chunk.size, 100 * len(chunk.records)) if chunk.records else 0

    def _retry(self, error: KafkaError) -> None:
        if is_permanent(error):
            raise error
        self.last_error = explain(error)
        self._moved.set()


async def read_to_end(cluster: Cluster, start: Offsets) -> AsyncGenerator[Fetched, None]:
    """Batches of all that these partitions had committed when this was called."""
    ends = {key: (await asyncio.to_thread(cluster.extent, key, True))[1] for key in start}
    if not (unread := {key: at for key, at in start.items() if at < ends[key]}):
        return
    async with Feed(cluster.connection, [], unread) as feed:
        while unread:
            yield (fetched := await feed.take())
            for key, (_, read) in fetched.items():
                if read.position >= ends[key]:
                    unread.pop(key, None)
