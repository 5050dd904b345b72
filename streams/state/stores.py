"""Where checkpoints are kept: what a folder and a bucket have in common."""

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from horocast.streams.errors import HorocastError
from horocast.streams.state.checkpoints import Damaged, State

KEPT = 2
RENEWAL = 1200  # seconds after which a store stops building on what it has written

log = logging.getLogger(__name__)


class Unavailable(HorocastError):
    """The disk or the store failed, and may work later."""


class Shard(NamedTuple):
    role: str
    number: int
    shards: int

    def __str__(self) -> str:
        return f"{self.role}-{self.number}-of-{self.shards}"


class Store(ABC):
    """The latest checkpoints of one shard of one role."""

    def __init__(self) -> None:
        self._damaged: set[str] = set()

    def kept(self) -> Iterator[State]:
        """The checkpoints that are whole, newest first. It changes nothing in the store."""
        tried: set[str] = set()
        found = False
        while names := set(self.names()) - tried:
            tried.add(name := max(names))
            try:
                state = self._read(name)
            except (Damaged, FileNotFoundError) as error:
                # Unless a process that still runs has just replaced it.
                if name in self.names():
                    log.warning("%s", error)
                    self._damaged.add(name)
                continue
            found = True
            yield state
        if tried & self._damaged and not found:
            raise HorocastError(f"every checkpoint in {self} is damaged")

    def latest(self) -> State | None:
        return next(self.kept(), None)

    @abstractmethod
    def open(self) -> None:
        """Get ready to take over as the one writer. Call it before reading what to go on from."""

    def close(self) -> None:  # noqa: B027
        """Let go of what `open` took."""

    @abstractmethod
    def add(self, state: State) -> None:
        """Store a checkpoint, and drop all but the last whole one before it."""

    @abstractmethod
    def clear(self) -> None:
        """Delete every checkpoint."""

    @abstractmethod
    def names(self) -> list[str]:
        """The checkpoints' names. Later ones sort later."""

    @abstractmethod
    def _read(self, name: str) -> State: ...


class Location(ABC):
    """What `--state` names."""

    def shards(self, role: str) -> list[Shard]:
        """The role's shards that have a checkpoint here, whatever their number was."""
        found = (re.fullmatch(rf"{role}-(\d+)-of-(\d+)", name) for name in self._folders())
        shards = sorted(Shard(role, int(each[1]), int(each[2])) for each in found if each)
        return [shard for shard in shards if self.store(shard).names()]

    @abstractmethod
    def store(self, shard: Shard) -> Store: ...

    @abstractmethod
    def _folders(self) -> list[str]: ...
