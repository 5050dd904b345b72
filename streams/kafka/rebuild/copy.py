"""What `--state` holds, and whether a graph can go on from it, or be rebuilt from it."""

from collections.abc import Iterable
from itertools import groupby

from horocast.streams.errors import HorocastError
from horocast.streams.kafka.cluster import Cluster
from horocast.streams.kafka.progress import keyed
from horocast.streams.kafka.rebuild.generation import Generation, generation_of
from horocast.streams.kafka.settings import ROLES
from horocast.streams.kafka.unread import unread_messages
from horocast.streams.log.entries import LOG, VECTORS, WALKS, Entry, Share
from horocast.streams.state.checkpoints import State
from horocast.streams.state.stores import Location

Messages = dict[tuple[str, int], dict[int, Entry | Share]]  # by kind and partition, then by seq


class Copy:
    """The latest checkpoints of the roles that are here, or that this process runs."""

    def __init__(self, location: Location, local: Iterable[str]) -> None:
        found = {role: _latest(location, role) for role in ROLES}
        self.roles = {role: saved for role, saved in found.items() if saved or role in local}
        self.checkpoints = [saved for shards in found.values() for saved in shards.values()]

    def is_current(self, cluster: Cluster, generation: Generation) -> bool:
        """Whether Kafka still has all that each role would read next."""
        for shards in self.roles.values():
            for saved in shards.values() or [None]:
                try:
                    adopted = generation.adopt(saved)
                    generation.check_copy(adopted, adopted["state"].get("seq", 0) if adopted else 0)
                    offsets = keyed(adopted["offsets"]) if adopted else {}
                    cluster.check_readable("", offsets or keyed(generation.starts))
                except HorocastError:
                    return False
        return True

    def unread(self) -> Messages:
        messages: Messages = {}
        for saved in self.checkpoints:
            for kind, number, message in unread_messages(saved):
                messages.setdefault((kind, number), {})[message.seq] = message
        return messages

    def is_whole(self, unread: Messages, seq: int) -> bool:
        """Whether these messages bring every role to that entry of the log."""
        if not all(self.roles.values()) or len(set(map(generation_of, self.checkpoints))) > 1:
            return False
        at = {
            role: {
                shard: saved["state"]["seq"] for shard, saved in self.roles.get(role, {}).items()
            }
            for role in ROLES[1:]
        }
        reached = [each for shards in at.values() for each in shards.values()]
        log = unread.get((LOG, 0), {})
        owed = [log.get(number) for number in range(min(reached, default=seq) + 1, seq + 1)]
        entries = [entry for entry in owed if isinstance(entry, Entry)]
        if max(reached, default=0) > seq or len(entries) < len(owed):
            return False

        def has_shares(kind: str, writer: str, reader: str, wanted: list[int]) -> bool:
            slowest = min(at[reader].values(), default=seq)
            return all(
                number in unread.get((kind, shard), {})
                for shard, written in at[writer].items()
                for number in wanted
                if slowest < number <= written
            )

        return has_shares(
            WALKS, "walker", "embedder", [entry.seq for entry in entries if entry.edges]
        ) and has_shares(
            VECTORS, "embedder", "forecaster", [entry.seq for entry in entries if entry.boundary]
        )


def _latest(location: Location, role: str) -> dict[int, State]:
    """By shard, for the number of shards that got furthest."""
    layouts = []
    for _, shards in groupby(
        sorted(location.shards(role), key=lambda s: s.shards), lambda s: s.shards
    ):
        found = {shard.number: location.store(shard).latest() for shard in shards}
        layouts.append({number: saved for number, saved in found.items() if saved})

    def progress(layout: dict[int, State]) -> tuple[int, int]:
        return max(((generation_of(s), s["steps"]) for s in layout.values()), default=(-1, 0))

    return max(layouts, key=progress, default={})
