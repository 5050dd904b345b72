"""The state that a role's new shards begin with. It goes through Kafka, which they all reach."""

import asyncio
import io

from horocast.streams.kafka.cluster import Cluster
from horocast.streams.kafka.feed import read_to_end
from horocast.streams.kafka.progress import Layout
from horocast.streams.kafka.publisher import BATCH_BYTES, Outgoing
from horocast.streams.kafka.settings import ROLES
from horocast.streams.kafka.topics import HANDOVER
from horocast.streams.state import checkpoints
from horocast.streams.state.checkpoints import State


class Handover:
    def __init__(self, cluster: Cluster, role: str) -> None:
        self._cluster = cluster
        self.topic, self._number = self._partition = cluster.topic(HANDOVER), ROLES.index(role)

    def records(self, saved: State, room: int) -> tuple[Outgoing, tuple[int, int]]:
        """With the offsets that they will get, since only a fenced shard 0 writes there."""
        self._cluster.widen(HANDOVER, len(ROLES))
        checkpoints.write(file := io.BytesIO(), saved)
        data, size = file.getbuffer(), min(room, BATCH_BYTES)
        pairs = [(None, bytes(data[at : at + size])) for at in range(0, len(data), size)]
        _, start = self._cluster.extent(self._partition)
        return Outgoing(self.topic, pairs, self._number), (start, start + len(pairs))

    async def read(self, layout: Layout) -> State | None:
        """None if the layout had none, or it has been deleted."""
        start, end = layout.handover
        if not end or (await asyncio.to_thread(self._cluster.extent, self._partition))[0] > start:
            return None
        file = io.BytesIO()
        async for fetched in read_to_end(self._cluster, {self._partition: start}):
            for records, _ in fetched.values():
                file.writelines(record.value for record in records if record.offset < end)
        return await asyncio.to_thread(checkpoints.read, file, self.topic)

    def delete(self, layout: Layout) -> None:
        self._cluster.admin.delete_before({self._partition: layout.handover[1]})
