"""Checkpoints on a disk: `ROLE-SHARD-of-SHARDS/NUMBER.npz`."""

import fcntl
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from horocast.streams.state.checkpoints import State, load, save
from horocast.streams.state.stores import KEPT, Location, Shard, Store, Unavailable

log = logging.getLogger(__name__)


class FolderStore(Store):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self._lock: TextIO | None = None

    def __str__(self) -> str:
        return str(self.folder)

    def open(self) -> None:
        """Keep other processes out until `close`."""
        if self._lock:
            return
        with self._errors():
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._lock = (self.folder / "lock").open("w")
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                log.warning("waiting for another process to let go of %s", self.folder)
                fcntl.flock(self._lock, fcntl.LOCK_EX)

    def close(self) -> None:
        if self._lock:
            self._lock.close()
            self._lock = None

    def add(self, state: State) -> None:
        names = self.names()
        number = int(names[-1].removesuffix(".npz")) + 1 if names else 0
        whole = [name for name in names if name not in self._damaged]
        with self._errors():
            save(self.folder / f"{number:012}.npz", state)
            for old in set(names) - set(whole[1 - KEPT :]):
                (self.folder / old).unlink(missing_ok=True)

    def clear(self) -> None:
        with self._errors():
            for path in self.folder.glob("*.npz*"):
                path.unlink(missing_ok=True)
        self._damaged.clear()

    def names(self) -> list[str]:
        return sorted(path.name for path in self.folder.glob("[0-9]" * 12 + ".npz"))

    def _read(self, name: str) -> State:
        return load(self.folder / name)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unavailable(f"cannot use {self.folder}: {error.strerror}") from None


class Folder(Location):
    def __init__(self, path: Path) -> None:
        self._path = path

    def __str__(self) -> str:
        return str(self._path)

    def store(self, shard: Shard) -> Store:
        return FolderStore(self._path / str(shard))

    def _folders(self) -> list[str]:
        return [path.name for path in self._path.glob("*")]
