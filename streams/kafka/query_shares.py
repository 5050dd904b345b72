"""Which queries are whose, when several forecasters share them, and how far each share has got.

Every forecaster has the whole history, so a query goes by a hash of its offset. When their number
changes, the old shares have stopped at different offsets, and the new ones skip what those did.
"""

import uuid

from horocast.streams.kafka.cluster import Cluster
from horocast.streams.kafka.committer import Committer
from horocast.streams.kafka.progress import Progress, Split, keyed, listed, read_progress
from horocast.streams.kafka.records import Record


def share_of(offset: int, shares: int) -> int:
    # Not the plain remainder: a transactional producer may use every other offset.
    return (offset * 0x9E3779B1 >> 16) % shares


class QueryShare:
    def __init__(self, number: int, split: Split, noted: Progress) -> None:
        self._number, self._split = number, split
        begun = noted.split_id == split.id
        self.offsets = keyed(noted.offsets if begun else split.start)
        earlier = noted.earlier if begun else split.earlier
        self.earlier = [[keyed(share) for share in shares] for shares in earlier]

    def owes(self, query: Record) -> bool:
        partition, offset = (query.topic, query.partition), query.offset
        if share_of(offset, self._split.shares) != self._number:
            return False
        return all(
            offset >= shares[share_of(offset, len(shares))].get(partition, 0)
            for shares in self.earlier
        )

    def progress(self) -> Progress:
        self.earlier = [
            shares
            for shares in self.earlier
            if any(self.offsets.get(key, 0) < at for share in shares for key, at in share.items())
        ]
        return Progress(
            offsets=listed(self.offsets),
            split=Split() if self._number else self._split,
            split_id=self._split.id,
            earlier=[[listed(share) for share in shares] for shares in self.earlier],
        )


async def split_again(cluster: Cluster, role: str, first: Progress, shares: int) -> Split:
    """Fence the old shares, and say where new ones begin. The caller has fenced share 0."""
    old = [QueryShare(0, first.split, first)]
    for number in range(1, first.split.shares):
        async with Committer(cluster, role, number, first.split.shares, None):
            old.append(QueryShare(number, first.split, await read_progress(cluster, role, number)))
    # A partition that some share has not begun is read from its start.
    begun = set.intersection(*(set(share.offsets) for share in old))
    start = {key: min(share.offsets[key] for share in old) for key in begun}
    still_owed = [shares for share in old for shares in share.progress().earlier]
    earlier = [each for n, each in enumerate(still_owed) if each not in still_owed[:n]]
    earlier.append([listed(share.offsets) for share in old])
    return Split(uuid.uuid4().hex[:12], shares, listed(start), earlier)
