"""When a role saves its state, and what it finds on its return."""

import asyncio
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kafka.errors import KafkaError

from horocast.streams.errors import HorocastError
from horocast.streams.kafka.cluster import Cluster, Offsets
from horocast.streams.log.entries import LOG
from horocast.streams.state.checkpoints import KEPT, Store, check_pinned

_DUTY = 0.03  # the share of one core that a role may spend on checkpoints
_REFRESH = 6 * 3600  # Kafka forgets a group's offsets when none is committed for days

log = logging.getLogger(__name__)


class Saver:
    def __init__(
        self, cluster: Cluster, root: Path, role: str, shard: int, shards: int, every: float
    ) -> None:
        self._cluster, self._root, self._every = cluster, root, every
        self._role, self._shard, self._shards = role, shard, shards
        self._store = Store(root / f"{role}-{shard}-of-{shards}")
        self._header: dict[str, Any] = {}
        self._writing: asyncio.Task[None] | None = None
        self._owed = KEPT
        self._started = self._cost = 0.0
        self.offsets: Offsets = {}  # of the latest checkpoint
        self.saved_at = time.time()
        self.stall = 0.0

    def restore(self, pinned: dict[str, Any]) -> list[dict[str, Any]]:
        """This shard's latest state, or all the old shards' if their number has changed."""
        try:
            self._store.lock()
        except OSError as error:
            raise HorocastError(f"cannot use --state {self._root}: {error.strerror}") from None
        own = self._store.latest()
        saved = self._inherited(own["steps"] if own else -1) or ([own] if own else [])
        log_topic = self._cluster.topic(LOG)
        self._header = {"pinned": pinned, "log": self._cluster.describe(log_topic).id}
        if saved:
            check_pinned(saved[0]["pinned"], pinned, self._root)
            if saved[0]["log"] != self._header["log"]:
                raise HorocastError(
                    f"--state {self._root} belongs to another graph: check --broker and --prefix, "
                    f"and whether {log_topic} was recreated"
                )
            self.offsets = {(topic, number): at for topic, number, at in saved[0]["offsets"]}
        # Before fencing, so that a start that cannot work does not stop one that does.
        for partition, offset in ({(log_topic, 0): 0} | self.offsets).items():
            first, end = self._cluster.extent(partition)
            if not first <= offset <= end:
                raise HorocastError(
                    f"the {self._role} needs {partition[0]} from offset {offset}, but it holds "
                    f"{first} to {end}. Give the --state folder that this graph last ran with"
                )
        return saved

    def _inherited(self, own_steps: int) -> list[dict[str, Any]]:
        counts = {
            int(path.name.rpartition("-")[2]) for path in self._root.glob(f"{self._role}-*-of-*")
        }
        newest: list[dict[str, Any]] = []
        for count in counts - {self._shards}:
            found = [
                Store(self._root / f"{self._role}-{i}-of-{count}").latest() for i in range(count)
            ]
            family = [state for state in found if state]
            if not family or family[0]["steps"] <= (newest[0]["steps"] if newest else own_steps):
                continue
            places = {(state["steps"], state["settled"]) for state in family}
            if len(family) < count or places != {(family[0]["steps"], True)}:
                raise HorocastError(
                    f"to go from {count} {self._role} shards to {self._shards}, stop intake, let "
                    f"all {count} drain, stop them, and put all their folders in {self._root}"
                )
            newest = family
        return newest

    def changed(self) -> None:
        # Once for each checkpoint kept, so that neither holds on to what was erased.
        self._owed = KEPT

    def due(self) -> bool:
        if self._writing and not self._writing.done():
            return False
        wait = max(self._every, self._cost / _DUTY) if self._owed else _REFRESH
        return time.time() - self._started >= wait

    def age(self) -> float:
        """Seconds for which there has been something that no checkpoint holds."""
        return time.time() - self.saved_at if self._owed == KEPT else 0.0

    async def save(
        self,
        export: Callable[[], dict[str, Any]],
        offsets: Offsets,
        wait: bool = False,
        **notes: Any,
    ) -> None:
        """Copy the state now, and write it while the stream goes on."""
        if self._writing:
            await self._writing
        self._started = time.time()
        places = [[*partition, offset] for partition, offset in offsets.items()]
        copied = await asyncio.to_thread(self._copy, export)
        state = {**self._header, **notes, "offsets": places, "state": copied}
        self.stall = time.time() - self._started
        self._owed = max(self._owed - 1, 0)
        self._writing = asyncio.create_task(asyncio.to_thread(self._write, state, offsets, wait))
        if wait:
            await self._writing

    def _copy(self, export: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        started = time.thread_time()
        state = export()
        self._cost = time.thread_time() - started
        return state

    def _write(self, state: dict[str, Any], offsets: Offsets, needed: bool) -> None:
        started = time.thread_time()
        try:
            self._store.add(state)
        except OSError as error:
            self.changed()
            message = f"cannot save a checkpoint in {self._store.folder}: {error.strerror}"
            if needed:
                raise HorocastError(message) from None
            log.error("%s; the last good one stands", message)
            return
        finally:
            state.clear()
            self._cost += time.thread_time() - started
        older, self.offsets, self.saved_at = self.offsets, offsets, self._started
        try:
            if older:
                self._cluster.keep(self._role, self._shard, self._shards, older)
        except KafkaError as error:
            log.warning("could not trim the internal topics this time: %r", error)
