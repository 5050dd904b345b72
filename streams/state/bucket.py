"""Checkpoints in object storage, under `ROLE-SHARD-of-SHARDS/`.

Each process that writes there first claims the next number in `writers/`, by a put that must not
overwrite. It names its objects by that number, and deletes none of a later writer's. So one that
has been replaced can neither overwrite nor outrank its successor, whenever its requests arrive.
"""

import secrets
import time
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from horocast.streams.errors import HorocastError
from horocast.streams.state.checkpoints import Damaged, State, members_of, state_of
from horocast.streams.state.increments import TRANSFERS, Increment, Stored, assemble, read_manifest
from horocast.streams.state.s3 import Objects
from horocast.streams.state.stores import Location, Shard, Store

_WRITERS, _MANIFESTS, _DATA = "writers", "manifests", "data"
_DIGITS = 12


class BucketStore(Store):
    def __init__(self, address: str, clock: Callable[[], float] = time.time) -> None:
        super().__init__()
        self._objects, self._clock = Objects(address), clock
        self._token = secrets.token_hex().encode()
        self._writer = self._number = 0
        self._claimed = False
        self._stored: Stored | None = None
        self._needs: dict[str, list[str]] = {}  # the objects of the checkpoint last read or written

    def __str__(self) -> str:
        return self._objects.address

    def open(self) -> None:
        # The claim waits for the first checkpoint, so a start that cannot work stops no other.
        if not self._claimed:
            names = self._objects.names()
            self._writer = 1 + max(map(_writer_of, names), default=0)

    def add(self, state: State) -> None:
        self._claim()
        self._number += 1
        now, prefix = self._clock(), f"{self._writer:0{_DIGITS}}-"
        base = self._stored or Stored.nothing(f"{_DATA}/{prefix}", now)
        increment = Increment(members_of(state), base.base(now), self._number)
        self._upload(increment.objects())
        name = f"{_MANIFESTS}/{prefix}{self._number:0{_DIGITS}}.npz"
        self._objects.put(name, increment.manifest())
        self._stored = stored = increment.stored()
        names = self._check_writer(self._objects.names())
        # Until here, the caller may not hear of this one, and would go on counting on the last.
        needs = {name: [*stored.packs, *stored.texts]}
        keep = {
            each for kept, objects in (self._needs | needs).items() for each in (kept, *objects)
        }
        self._delete(names, keep)
        self._needs = needs

    def clear(self) -> None:
        self._delete(self._objects.names(), set())
        self._stored, self._needs = None, {}

    def _claim(self) -> None:
        if not self._claimed:
            name = f"{_WRITERS}/{self._writer:0{_DIGITS}}"
            if not self._objects.create(name, self._token):
                raise self._replaced()
            self._claimed = True
        self._check_writer(self._objects.names(_WRITERS))

    def _check_writer(self, names: list[str]) -> list[str]:
        if max(map(_writer_of, names), default=0) > self._writer:
            raise self._replaced()
        return names

    def _replaced(self) -> HorocastError:
        return HorocastError(f"another process has taken over {self}")

    def _upload(self, objects: Iterator[tuple[str, memoryview]]) -> None:
        sending: deque[Future[None]] = deque()
        with ThreadPoolExecutor(TRANSFERS) as pool:
            for name, data in objects:
                sending.append(pool.submit(self._objects.put, name, data))
                if len(sending) > TRANSFERS:
                    sending.popleft().result()
        for sent in sending:
            sent.result()

    def _delete(self, names: list[str], keep: set[str]) -> None:
        # The latest claim stays, or its number could be claimed again.
        keep = keep | {max((name for name in names if name.startswith(_WRITERS)), default="")}
        # Manifests first, so that none is left without its objects.
        for folder in (_MANIFESTS, _DATA, _WRITERS):
            if doomed := [name for name in names if name.startswith(folder) and name not in keep]:
                self._objects.delete(doomed)

    def names(self) -> list[str]:
        return self._objects.names(_MANIFESTS)

    def _read(self, name: str) -> State:
        where = f"{self}/{name}"
        try:
            manifest, runs = read_manifest(self._objects.get(name))
            members = assemble(manifest, runs, self._objects.get)
        except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError) as error:
            raise Damaged(f"{where} is damaged: {error}") from None
        state = state_of(members, where)
        if all(name > kept for kept in self._needs):
            self._needs = {name: manifest.objects}
        return state


class Bucket(Location):
    def __init__(self, address: str) -> None:
        self._objects = Objects(address)

    def __str__(self) -> str:
        return self._objects.address

    def store(self, shard: Shard) -> Store:
        return BucketStore(f"{self}/{shard}")

    def _folders(self) -> list[str]:
        return self._objects.folders()


def _writer_of(name: str) -> int:
    number = name.partition("/")[2][:_DIGITS]
    return int(number) if number.isdecimal() else 0
