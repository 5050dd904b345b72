"""When a role saves its state, and what it finds on its return."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from horocast.streams.errors import HorocastError
from horocast.streams.kafka.cluster import Cluster, Offsets
from horocast.streams.log.entries import LOG
from horocast.streams.state.checkpoints import State, check_pinned
from horocast.streams.state.locations import locate
from horocast.streams.state.stores import KEPT, RENEWAL, Shard, Unavailable

_DUTY = 0.03  # the share of one core that a role may spend on checkpoints
_REFRESH = 6 * 3600  # Kafka forgets a group's offsets when none is committed for days

log = logging.getLogger(__name__)


class Checkpoint(NamedTuple):
    saved: State
    offsets: Offsets


def offsets_of(saved: State) -> Offsets:
    return {(topic, number): at for topic, number, at in saved["offsets"]}


class Saver:
    def __init__(
        self, cluster: Cluster, root: str | Path, role: str, shard: int, shards: int, every: float
    ) -> None:
        self._cluster, self._every = cluster, every
        self._location, self._shard = locate(root), Shard(role, shard, shards)
        self._store = self._location.store(self._shard)
        self._header: dict[str, Any] = {}
        self._owed = KEPT
        self._started = self._cost = 0.0
        self.offsets: Offsets = {}  # of the latest checkpoint
        self.saved_at = time.time()
        self.stall = 0.0

    def load(self, pinned: dict[str, Any]) -> list[State]:
        """This shard's latest state, or all the old shards' if their number has changed."""
        self._store.open()
        own = self._store.latest()
        saved = self._inherited(own["steps"] if own else -1) or ([own] if own else [])
        log_topic = self._cluster.topic(LOG)
        self._header = {"pinned": pinned, "log": self._cluster.describe(log_topic).id}
        self.offsets = {}
        if saved:
            check_pinned(saved[0]["pinned"], pinned, self._location)
            if saved[0]["log"] != self._header["log"]:
                raise HorocastError(
                    f"--state {self._location} belongs to another graph: check --broker and "
                    f"--prefix, and whether {log_topic} was recreated"
                )
            self.offsets = offsets_of(saved[0])
        return saved

    def discard(self) -> None:
        """Delete this shard's checkpoints."""
        self._store.open()
        self._store.clear()
        self.offsets = {}

    def _inherited(self, own_steps: int) -> list[State]:
        role, _, shards = self._shard
        newest: list[State] = []
        for count in {each.shards for each in self._location.shards(role)} - {shards}:
            found = [self._location.store(Shard(role, i, count)).latest() for i in range(count)]
            family = [state for state in found if state]
            if not family or family[0]["steps"] <= (newest[0]["steps"] if newest else own_steps):
                continue
            places = {(state["steps"], state["settled"]) for state in family}
            if len(family) < count or places != {(family[0]["steps"], True)}:
                raise HorocastError(
                    f"to go from {count} {role} shards to {shards}, stop intake, let "
                    f"all {count} drain, stop them, and put all their folders in {self._location}"
                )
            newest = family
        return newest

    def changed(self) -> None:
        # Once for each checkpoint kept, so that neither holds on to what was erased.
        self._owed = KEPT

    def due(self) -> bool:
        wait = max(self._every, self._cost / _DUTY)
        if self._owed <= 0:
            # As many again later, which a bucket's packs need to lose what was replaced.
            wait = max(wait, RENEWAL if self._owed > -KEPT else _REFRESH)
        return time.time() - self._started >= wait

    def age(self) -> float:
        """Seconds for which there has been something that no checkpoint holds."""
        return time.time() - self.saved_at if self._owed == KEPT else 0.0

    def copy(self, export: Callable[[], State], offsets: Offsets, **notes: Any) -> Checkpoint:
        """The role waits for this, and may go on while the copy is written."""
        self._started, spent = time.time(), time.thread_time()
        places = [[*partition, offset] for partition, offset in offsets.items()]
        saved = {**self._header, **notes, "offsets": places, "state": export()}
        self._cost, self.stall = time.thread_time() - spent, time.time() - self._started
        self._owed -= 1
        return Checkpoint(saved, offsets)

    def write(self, checkpoint: Checkpoint, needed: bool) -> Offsets:
        """Store it, and give the offsets of the older one kept: nothing before them is needed."""
        spent = time.thread_time()
        try:
            self._store.add(checkpoint.saved)
        except Unavailable as error:
            self.changed()
            if needed:
                raise Unavailable(f"cannot save a checkpoint: {error}") from None
            log.error("cannot save a checkpoint, so the last good one stands: %s", error)
            return {}
        finally:
            checkpoint.saved.clear()
            self._cost += time.thread_time() - spent
        older, self.offsets, self.saved_at = self.offsets, checkpoint.offsets, self._started
        return older
