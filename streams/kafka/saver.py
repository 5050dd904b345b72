"""When a role saves its state, and what it finds on its return."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from horocast.streams.errors import HorocastError
from horocast.streams.kafka.admin import Topic
from horocast.streams.kafka.cluster import Cluster, Offsets
from horocast.streams.kafka.progress import keyed, listed
from horocast.streams.kafka.rebuild.generation import Generation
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
    return keyed(saved["offsets"])


def check_graph(saved: State, log_id: str, cluster: Cluster, where: object) -> None:
    # An upgrade of Kafka to 2.8 gives ids to topics that had none.
    if not Topic(log_id, 1).may_be(saved["log"]):
        raise HorocastError(
            f"--state {where} belongs to another graph: check --broker and --prefix, "
            f"and whether {cluster.topic(LOG)} was recreated"
        )


class Saver:
    def __init__(
        self, cluster: Cluster, root: str | Path, role: str, shard: int, shards: int, every: float
    ) -> None:
        self._cluster, self._every = cluster, every
        self._log = cluster.topic(LOG)
        self.location = locate(root)
        self._store = self.location.store(Shard(role, shard, shards))
        self.header: dict[str, Any] = {}
        self._owed = KEPT
        self._started = self._cost = 0.0
        self.offsets: Offsets = {}  # of the latest checkpoint
        self.saved_at = time.time()
        self.stall = 0.0

    def load(self, pinned: dict[str, Any], generation: Generation) -> list[State]:
        """This shard's latest checkpoint, if it has one."""
        self._store.open()
        self.header = {"pinned": pinned, "log": self._cluster.describe(self._log).id}
        self.header["generation"] = generation.number
        if saved := self._store.latest():
            check_graph(saved, self.header["log"], self._cluster, self.location)
        saved = generation.adopt(saved)
        self.go_on_from(saved)
        return [saved] if saved else []

    def go_on_from(self, saved: State | None) -> None:
        if saved:
            self.check(saved)
        self.offsets = offsets_of(saved) if saved else {}

    def check(self, saved: State) -> None:
        """Stop if a checkpoint is another graph's, or needs other settings than `load` had."""
        check_pinned(saved["pinned"], self.header["pinned"], self.location)
        check_graph(saved, self.header["log"], self._cluster, self.location)

    def close(self) -> None:
        """Let another process have the folder."""
        self._store.close()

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
        saved = {**self.header, **notes, "offsets": listed(offsets), "state": export()}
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
