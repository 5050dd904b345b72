"""Events on their way into the history, and the two networks that learn from them there."""

import numpy as np

from horocast.forecaster.arrays import NO_IDS, Flags, Ids, State, grown
from horocast.forecaster.history.history import History
from horocast.forecaster.links import amounts, rarity
from horocast.forecaster.links.network import Trained
from horocast.forecaster.links.scoring import RECENT, Scorer, Scores, Training, record_events
from horocast.forecaster.optimiser import Schedule
from horocast.forecaster.queries import Events
from horocast.forecaster.weights import prefixed, section
from horocast.kernels.compiled import key_for

SCHEDULE, BATCH = Schedule(8e-3, 20_000, 5e-4, 0.97), 128
BURST_MEMORY = 0.9999  # what a step keeps of the counts of earlier bursts
_TABLES = {
    "histograms": rarity.HISTOGRAM,
    "bursts": rarity.SCALES * rarity.LEVELS,
    "spreads": amounts.SPREAD,
}


class Recorder:
    def __init__(self, history: History, rate: float, seed: int, shard: tuple[int, int]) -> None:
        random = np.random.default_rng([seed, 1])
        self.contrast, self.amount = Trained(SCHEDULE, random), Trained(SCHEDULE, random)
        self._history, self._rate, self._seed = history, rate, key_for(seed, 1) >> 1
        self._tables = {name: np.zeros((1, width)) for name, width in _TABLES.items()}
        self._recent, self._events = np.zeros(RECENT, np.int32), np.zeros(1, np.int64)
        self._shard = shard
        self._relations = self._unstepped = 0

    @property
    def events(self) -> int:
        return int(self._events[0])

    @property
    def room_in_batch(self) -> int:
        return BATCH - self._unstepped

    def add_relations(self, relations: int) -> None:
        self._relations = relations
        self._tables = {name: grown(table, relations + 1) for name, table in self._tables.items()}

    def scorer(self) -> Scorer:
        networks = self.contrast.optimiser.average, self.amount.optimiser.average
        return Scorer(float(self._rate), *self._shard, *networks, *self._tables.values())

    def record(
        self,
        events: Events,
        learned: Flags,
        first: int,
        end: int,
        out: Scores,
        counts: Ids = NO_IDS,
    ) -> None:
        """Score these events, learn from those marked, and add them all to the history."""
        history, contrast, amount = self._history, self.contrast, self.amount
        networks = (
            contrast.optimiser.weights,
            contrast.gradient,
            amount.optimiser.weights,
            amount.gradient,
        )
        training, scorer = (
            Training(self._seed, *networks, self._recent, self._events),
            self.scorer(),
        )
        at = first
        while at < end:
            history.make_room()
            view, offer, *_ = history.now()
            done = record_events(
                history.store, view, offer, scorer, training, events, counts, learned, at, end, out
            )
            last = at + int(events.time[at:done].argmax())
            history.latest = max(
                history.latest, (float(events.time[last]), float(events.stamp[last]))
            )
            at = done
        history.events += end - first
        self._unstepped += int(np.count_nonzero(learned[first:end]))

    def step_if_due(self) -> None:
        if self._unstepped >= BATCH:
            self.contrast.step(self._unstepped)
            self.amount.step(self._unstepped)
            self._tables["bursts"] *= BURST_MEMORY
            self._unstepped = 0

    def export(self) -> State:
        state = {name: table[: self._relations + 1].copy() for name, table in self._tables.items()}
        state |= {
            "recent": self._recent.copy(),
            "progress": np.array([self.events, self._unstepped]),
        }
        return (
            state
            | prefixed("contrast", self.contrast.export())
            | prefixed("amount", self.amount.export())
        )

    def restore(self, state: State) -> None:
        self._tables = {name: state[name].copy() for name in _TABLES}
        self._recent, self._relations = state["recent"].copy(), len(state["bursts"]) - 1
        self._events[0], self._unstepped = state["progress"].tolist()
        self.contrast.restore(section("contrast", state))
        self.amount.restore(section("amount", state))
