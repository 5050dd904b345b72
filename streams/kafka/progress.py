"""How far each role has published, in a compacted topic: a group's offsets would expire.

Each writer has a partition to itself, so that no reader waits on another's open transaction.
"""

import asyncio
from typing import Any, TypeVar

import msgspec

from horocast.streams.kafka.cluster import Cluster, Offsets
from horocast.streams.kafka.feed import read_to_end
from horocast.streams.kafka.publisher import Outgoing
from horocast.streams.kafka.rebuild.position import Position
from horocast.streams.kafka.topics import PROGRESS
from horocast.streams.log.entries import Partition

T = TypeVar("T")
Listed = list[tuple[str, int, int]]  # topics, partitions and offsets

# A writer's place here, and its shard, give its partition. The order is part of the format.
WRITERS = ("intake", "walker", "embedder", "forecaster", "queries", "large-queries", "rebuild")


class Layout(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a role is sharded. Its shard 0 decides."""

    shards: int
    epoch: int = 0  # how often it has been resharded
    steps: int = 0  # where these shards began
    handover: tuple[int, int] = (0, 0)  # the offsets of the state that they began with
    ending: bool = False  # no shard of this layout may start again


class Split(msgspec.Struct, omit_defaults=True):
    """How the queries are shared. Share 0 decides."""

    id: str = ""
    shares: int = 1
    start: Listed = []
    earlier: list[list[Listed]] = []  # for each split before, where each of its shares stopped


class Progress(msgspec.Struct, omit_defaults=True):
    """What a role writes in each of its transactions."""

    process: str = ""  # random, so that a process can tell whether another has written since
    steps: int = 0
    offsets: Listed = []  # where each partition's first unused record is
    layout: Layout | None = None  # only in a shard 0's
    # These are for queries.
    split: Split = msgspec.field(default_factory=Split)  # only in a share 0's
    split_id: str = ""
    earlier: list[list[Listed]] = []  # those of the split's that this share has yet to pass
    # The rest is for a rebuild.
    generation: int = 0
    rebuilding: bool = False  # intake has yet to apply the forgets, or a stage to catch up
    position: Position = msgspec.field(default_factory=Position)
    read: dict[str, int] = {}  # these three are intake's
    history_done: bool = False
    calendar: str = ""


def listed(offsets: Offsets) -> Listed:
    return [(*partition, offset) for partition, offset in offsets.items()]


def keyed(offsets: Listed) -> Offsets:
    return {(topic, number): offset for topic, number, offset in offsets}


def partition_of(cluster: Cluster, writer: str, shard: int = 0) -> Partition:
    return cluster.topic(PROGRESS), shard * len(WRITERS) + WRITERS.index(writer)


def progress_record(cluster: Cluster, writer: str, shard: int, value: Any) -> Outgoing:
    topic, number = partition_of(cluster, writer, shard)
    return Outgoing(topic, [(f"{writer}-{shard}".encode(), msgspec.json.encode(value))], number)


async def read_latest(cluster: Cluster, writer: str, shard: int, shape: type[T]) -> T | None:
    """A writer's last committed record. It is final only once the writer has been fenced."""
    return await read_last(cluster, partition_of(cluster, writer, shard), shape)


async def read_last(cluster: Cluster, partition: Partition, shape: type[T]) -> T | None:
    if partition not in await asyncio.to_thread(cluster.partitions, partition[0]):
        return None
    first, end = await asyncio.to_thread(cluster.extent, partition, True)
    start, span = end, 8
    while start > first:
        # Markers and aborted transactions may fill the tail.
        start, span = max(end - span, first), span * 8
        batches = [fetched async for fetched in read_to_end(cluster, {partition: start})]
        if found := [r for fetched in batches for records, _ in fetched.values() for r in records]:
            return msgspec.json.decode(found[-1].value, type=shape)
    return None


async def read_progress(cluster: Cluster, role: str, shard: int = 0) -> Progress:
    if progress := await read_latest(cluster, role, shard, Progress):
        return progress
    # Format 1 kept it in the role's consumer group, and had one role for all queries.
    group = cluster.group(role.removeprefix("large-"), shard)
    offsets, steps = await asyncio.to_thread(cluster.admin.group_offsets, group)
    return Progress(steps=steps, offsets=listed(offsets))
