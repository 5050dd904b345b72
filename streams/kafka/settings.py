"""What users may set about a graph's topics and about the service."""

import re
from dataclasses import dataclass

from horocast.streams.errors import HorocastError
from horocast.streams.settings import setting

ROLES = ("intake", "walker", "embedder", "forecaster")
SHARDED = ("walker", "embedder", "forecaster")


def check_topic(name: str, flag: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,220}", name):
        raise HorocastError(f"{flag} takes letters, digits, '.', '_' and '-', not {name!r}")


@dataclass(frozen=True)
class TopicSettings:
    prefix: str = setting("horocast", "Names one graph: its topics and its consumer groups.")
    partitions: int = setting(1, "Partitions of the events topic, if it has to be created.")

    def __post_init__(self) -> None:
        check_topic(self.prefix, "--prefix")
        if self.partitions < 1:
            raise HorocastError("--partitions must be at least 1")


@dataclass(frozen=True)
class ServiceSettings:
    shard: str = setting("0/1", "i/n: this process is shard i of n of its roles.")
    checkpoint_every: float = setting(30.0, "The fewest seconds between checkpoints.")
    stuck_after: float = setting(900.0, "/healthz fails once one step takes this many seconds.")
    accept_gap: bool = setting(False, "Carry on although Kafka no longer has some unread events.")
    rebuild: bool = setting(
        False, "If --state is an old copy or empty, start from it and read the events since."
    )

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\d{1,4}/\d{1,4}", self.shard) or self.index >= self.shards:
            raise HorocastError(f"--shard is i/n with i from 0 to n - 1, not {self.shard!r}")

    @property
    def index(self) -> int:
        return int(self.shard.split("/")[0])

    @property
    def shards(self) -> int:
        return int(self.shard.split("/")[1])
