"""Internal messages that a role has yet to read. With them, a copy of the state outlives a trim."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import aclosing

import msgspec
import numpy as np

from horocast.streams.arrays import Array
from horocast.streams.kafka.cluster import Cluster, Offsets
from horocast.streams.kafka.feed import read_to_end
from horocast.streams.kafka.frames import Assembler
from horocast.streams.kafka.progress import keyed, read_progress
from horocast.streams.kafka.records import Record
from horocast.streams.kafka.topics import READERS, WRITES
from horocast.streams.log.entries import Entry, Share
from horocast.streams.state.checkpoints import State

_MOST_AT_A_STOP = 256 << 20

log = logging.getLogger(__name__)


async def read_unread(cluster: Cluster, offsets: Offsets, most: float = np.inf) -> dict[str, Array]:
    """The messages from these offsets on, as a checkpoint's "unread". Empty past `most` bytes."""
    found, size = [], 0
    async with aclosing(read_to_end(cluster, offsets)) as batches:
        async for fetched in batches:
            for (topic, number), (records, _) in fetched.items():
                found += [(topic.rpartition(".")[2], number, r.key, r.value) for r in records]
                size += sum(len(record.value) for record in records)
            if size > most:
                log.warning("the roles are too far apart for a plain copy of --state to restore")
                return {}
    return {"records": np.frombuffer(msgspec.msgpack.encode(found), np.uint8)}


async def unread_output(cluster: Cluster, role: str, shard: int) -> dict[str, Array]:
    """What this shard has written and the others have not finished, for a clean stop to save."""
    offsets: Offsets = {}
    for kind in WRITES[role]:
        partition = cluster.topic(kind), shard
        first, _ = await asyncio.to_thread(cluster.extent, partition)
        reached = []
        for reader in set(READERS[kind]) - {"intake"}:
            leader = await read_progress(cluster, reader)
            shards = leader.layout.shards if leader.layout else 1
            others = [await read_progress(cluster, reader, n) for n in range(1, shards)]
            reached += [keyed(each.offsets).get(partition, first) for each in (leader, *others)]
        offsets[partition] = max(min(reached), first)
    return await read_unread(cluster, offsets, _MOST_AT_A_STOP)


def unread_messages(saved: State) -> Iterator[tuple[str, int, Entry | Share]]:
    """Each with the kind and the partition of its topic."""
    if (data := saved.get("unread", {}).get("records")) is None:
        return
    assembler = Assembler()
    for kind, number, key, value in msgspec.msgpack.decode(data):
        record = Record(kind, number, 0, None, key, value)
        for received in assembler.messages(kind, (kind, number), [record]):
            yield kind, number, received.message
