"""What a stage is, and the queues that it reads."""

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from typing import Any, ClassVar, NamedTuple

from horocast.streams.errors import HorocastError
from horocast.streams.events.messages import Records
from horocast.streams.log.entries import LOG, Entry, Share
from horocast.streams.settings import Settings


class ShareOutput(NamedTuple):
    """A share for a later stage, on the partition of the shard that made it."""

    topic: str
    shard: int
    share: Share


Output = Records | ShareOutput


class Received(NamedTuple):
    message: Any
    offset: int = 0  # where it starts in its partition
    size: int = 0


class Inbox:
    def __init__(self) -> None:
        self.queues: dict[tuple[str, int], deque[Received]] = defaultdict(deque)
        self.drained = True  # the log has been read to its end
        self.full = False  # no more of the log will come until a step is taken

    def entry(self) -> Entry | None:
        log = self.queues[LOG, 0]
        return log[0].message if log else None

    def share(self, topic: str, shard: int, seq: int) -> Share | None:
        """One shard's first share that is not of an earlier entry."""
        _drop_before(queue := self.queues[topic, shard], seq)
        return queue[0].message if queue else None

    def shares(self, topic: str, seq: int) -> list[Share] | None:
        """Every shard's share of an entry, once all have come. The first says how many."""
        shares: list[Share] = []
        while not shares or len(shares) < shares[0].shards:
            if not (share := self.share(topic, len(shares), seq)):
                return None
            shares.append(share)
            if (share.seq, share.shards) != (seq, shares[0].shards):
                raise HorocastError(
                    f"shard {len(shares) - 1} of {topic} is out of step at entry {seq}: give all "
                    "shards of a role the same n in --shard i/n, and change it only when drained"
                )
        return shares

    def finish(self, seq: int) -> None:
        for queue in self.queues.values():
            _drop_before(queue, seq + 1)


def _drop_before(queue: deque[Received], seq: int) -> None:
    while queue and queue[0].message.seq < seq:
        queue.popleft()


class Stage(ABC):
    """Follows the log in steps whose order depends on the log alone, so a count marks progress."""

    role: ClassVar[str]
    pins: ClassVar[tuple[str, ...]]  # the settings that its saved state depends on
    # Whether steps with no output may go on, and count in the gauges, while a commit is under way.
    runs_ahead: ClassVar[bool] = False
    queue_bytes: ClassVar[int] = 8 << 20  # how far ahead each of its inputs is read
    reads: tuple[str, ...]

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.seq = 0  # the last entry finished

    def step(self, inbox: Inbox, publish: bool = True) -> list[Output] | None:
        """One step's outputs, or None while its input is still to come.

        `publish` is false for a step whose outputs went out before a restart.
        """
        if (entry := inbox.entry()) is None:
            return None
        entry.check(self.role, self.seq, self.settings.calendar_flags)
        outputs = self.follow(entry, inbox, publish)
        if outputs is not None and not self.midway:
            self.seq = entry.seq
            inbox.finish(entry.seq)
        return outputs

    @property
    def midway(self) -> bool:
        """Whether the last step left its entry unfinished."""
        return False

    @abstractmethod
    def follow(self, entry: Entry, inbox: Inbox, publish: bool) -> list[Output] | None: ...

    @abstractmethod
    def gauges(self) -> dict[str, float]: ...

    @abstractmethod
    def export(self) -> dict[str, Any]:
        """A copy of the state: arrays and JSON values, in nested dicts."""

    @abstractmethod
    def restore(self, state: dict[str, Any], *others: dict[str, Any]) -> None:
        """Resume. `others` are the remaining shards' states, when their number has changed."""
