"""A copy of a running graph's state that stays good after the internal topics are trimmed.

The roles' checkpoints are from different moments. What lies between them is read from Kafka and
stored with intake's, so that a rebuild can bring them all to one entry of the log.
"""

import asyncio
from contextlib import suppress

from horocast.streams.errors import HorocastError
from horocast.streams.kafka.cluster import Cluster, Offsets
from horocast.streams.kafka.progress import read_progress
from horocast.streams.kafka.rebuild.copy import Copy
from horocast.streams.kafka.rebuild.generation import generation_of
from horocast.streams.kafka.saver import check_graph, offsets_of
from horocast.streams.kafka.settings import ROLES
from horocast.streams.kafka.topics import READERS
from horocast.streams.kafka.unread import read_unread
from horocast.streams.log.entries import LOG
from horocast.streams.state.checkpoints import State
from horocast.streams.state.stores import Location, Shard

_ATTEMPTS = 5


async def back_up(cluster: Cluster, source: Location, target: Location) -> list[Shard]:
    """Returns the shards that were copied."""
    if any(map(target.shards, ROLES)):
        raise HorocastError(f"{target} already holds checkpoints: give an empty --out")
    for _ in range(_ATTEMPTS):
        found = await _latest(cluster, source)
        if (unread := await _unread(cluster, found)) is not None:
            found[Shard("intake", 0, 1)]["unread"] = unread
            _write(found, target)
            return list(found)
    raise HorocastError(
        f"Kafka no longer has the log from where the checkpoints in {source} stand. Give the "
        "--state that the graph is running with, or run it with a longer --checkpoint-every"
    )


async def _latest(cluster: Cluster, source: Location) -> dict[Shard, State]:
    found = {}
    for role, shards in Copy(source, ROLES).roles.items():
        progress = await read_progress(cluster, role) if shards else None
        layout = progress and progress.layout
        count = layout.shards if layout else max(len(shards), 1)
        for number in range(count):
            if not (saved := shards.get(number)):
                raise HorocastError(
                    f"--state {source} has no checkpoint of {role} {number}/{count}. "
                    "A backup needs every role's: give them all one folder or s3:// address"
                )
            assert progress
            check_graph(saved, cluster.describe(cluster.topic(LOG)).id, cluster, source)
            resharded = layout and saved["epoch"] != layout.epoch
            if resharded or generation_of(saved) != progress.generation:
                raise HorocastError(
                    f"{role} {number}/{count} has saved no checkpoint in {source} since the graph "
                    "was resharded or rebuilt: try again once it has"
                )
            saved.pop("unread", None)
            found[Shard(role, number, count)] = saved
    return found


async def _unread(cluster: Cluster, found: dict[Shard, State]) -> State | None:
    """None if the graph has trimmed some of it since."""
    starts: Offsets = {}
    for kind, roles in READERS.items():
        readers = [offsets_of(saved) for shard, saved in found.items() if shard.role in roles]
        for partition in cluster.partitions(cluster.topic(kind)):
            first, _ = cluster.extent(partition)
            starts[partition] = min(offsets.get(partition, first) for offsets in readers)
    try:
        return await read_unread(cluster, starts)
    except HorocastError:
        if all(cluster.extent(partition)[0] <= start for partition, start in starts.items()):
            raise
        await asyncio.sleep(0.2)
        return None


def _write(found: dict[Shard, State], target: Location) -> None:
    stores = {shard: target.store(shard) for shard in found}
    try:
        for shard, store in stores.items():
            store.open()
            store.add(found[shard])
            store.close()
    except BaseException:
        # Part of a copy must not be taken for a backup.
        with suppress(HorocastError):
            for store in stores.values():
                store.clear()
        raise
