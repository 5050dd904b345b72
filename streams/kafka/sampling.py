"""A few records from all over a backlog, by which intake tells whether it is sorted."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from aiokafka.errors import KafkaError

from horocast.streams.intake.intake import Intake
from horocast.streams.kafka.cluster import Cluster
from horocast.streams.kafka.fetcher import Chunk, Fetcher
from horocast.streams.log.entries import Partition

_RECORDS, _BYTES = 16, 16 << 10


async def sample_backlog(
    cluster: Cluster, intake: Intake, topics: Iterable[str]
) -> dict[Partition, list[Sequence[Any]]]:
    def extents() -> dict[Partition, tuple[int, int]]:
        partitions = (key for name in topics for key in cluster.partitions(name))
        return {key: cluster.extent(key, committed=True) for key in partitions}

    found = await asyncio.to_thread(extents)
    if not (wanted := intake.samples_wanted({key: end for key, (_, end) in found.items()})):
        return {}
    samples: dict[Partition, list[Sequence[Any]]] = {key: [] for key in wanted}
    # A partition whose leader is moving goes unsampled, which is no reason to stop.
    with suppress(KafkaError):
        async with Fetcher(cluster.connection) as fetcher:
            leaders = await fetcher.leaders(sorted({topic for topic, _ in wanted}))
            for key, offsets in wanted.items():
                for offset in sorted({max(offset, found[key][0]) for offset in offsets}):
                    chunk = (await fetcher.fetch(leaders[key], key[0], {key: offset}, _BYTES))[key]
                    if isinstance(chunk, Chunk) and chunk.records:
                        samples[key].append(chunk.records[:_RECORDS])
    return samples
