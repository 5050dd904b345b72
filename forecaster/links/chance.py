"""The chance that a link happens in what is left of the period.

Now and then, the links that a few made-up queries get are kept with their features. At the
boundary the network learns which of them happened.
"""

import numpy as np

from horocast.forecaster.arrays import Floats, Ids, State
from horocast.forecaster.compiled import LANES
from horocast.forecaster.history.describing import SCALE
from horocast.forecaster.history.history import History, Moment, find_links
from horocast.forecaster.links.features import FEATURES
from horocast.forecaster.links.network import Trained
from horocast.forecaster.links.rating import Links, add_outcomes
from horocast.forecaster.optimiser import Schedule
from horocast.forecaster.weights import prefixed, section

SCHEDULE, BATCH = Schedule(6e-3, 50_000, 5e-4, 0.98), 256
MOST_KEPT = 16_384
CYCLES = (7, 24)  # periods after which a stream's volume may repeat
_KEPT = np.dtype(
    [*((name, np.int32) for name in (*Links._fields, "events")), ("x", "f4", FEATURES)]
)


class Chance:
    def __init__(self, random: np.random.Generator) -> None:
        self.network = Trained(SCHEDULE, random)
        self._volumes = np.zeros(max(CYCLES))  # log events of the last periods, newest first
        self._kept = [np.zeros(0, _KEPT)]
        self._share = 1.0  # of the samples offered in this period that are kept
        self._unstepped = 0
        self._note_volumes()

    def _note_volumes(self) -> None:
        seen = self._volumes[self._volumes > 0]
        self._usual = float(seen.mean()) if len(seen) else 0.0
        self._swings = [
            self._volumes[c - 1] - self._usual if self._volumes[c - 1] else 0 for c in (1, *CYCLES)
        ]

    def period_state(self, moment: Moment, events: int) -> Floats:
        """The extra columns, when the open period has had so many events."""
        state, view = np.zeros(2 * LANES, np.float32), moment.view
        gone = 0.0 if moment.at_start else min(max(view.now - view.period, 0.0), 1.0)
        pace = 0.0 if moment.at_start else np.log1p(events) - self._usual - np.log(gone + 0.05)
        state[:7] = SCALE * np.log(1 - gone + 1e-4), gone, moment.at_start, pace / 2, *self._swings
        return state

    def keep(self, links: Links, events: Ids, x: Floats, random: np.random.Generator) -> None:
        kept = np.empty(len(events), _KEPT)
        for name, column in zip(_KEPT.names or (), (*links, events, x), strict=True):
            kept[name] = column
        self._kept.append(
            kept if self._share == 1 else kept[random.random(len(kept)) < self._share]
        )
        if sum(map(len, self._kept)) > MOST_KEPT:
            kept, self._share = self._all(), self._share / 2
            self._kept = [kept[random.random(len(kept)) < 0.5]]

    def _all(self) -> np.ndarray:
        self._kept = [np.concatenate([part.view(np.uint8) for part in self._kept]).view(_KEPT)]
        return self._kept[0]

    def release(self, nodes: Ids) -> None:
        kept = self._all()
        self._kept = [kept[~(np.isin(kept["source"], nodes) | np.isin(kept["target"], nodes))]]

    def learn(self, history: History, periods: int, random: np.random.Generator) -> None:
        """At a boundary, before it is settled. The next period opens so many periods on."""
        kept, view = self._all(), history.now().view
        source, relation, target = (kept[name].copy() for name in Links._fields)
        happened = (
            view.rows["members"][find_links(view, source, 2 * relation, target)] > kept["events"]
        )
        order, network = random.permutation(len(kept)), self.network
        for start in range(0, len(order), BATCH):
            part = order[start : start + BATCH]
            add_outcomes(
                network.optimiser.weights, network.gradient, kept["x"][part], happened[part]
            )
            self._unstepped += len(part)
            if self._unstepped >= BATCH // 2:
                network.step(self._unstepped)
                self._unstepped = 0
        skipped = np.zeros(min(max(periods - 1, 0), len(self._volumes)))
        self._volumes = np.concatenate([skipped, [np.log1p(history.events)], self._volumes])[
            : max(CYCLES)
        ]
        self._note_volumes()
        self._kept, self._share = [kept[:0]], 1.0

    def export(self) -> State:
        state = {"volumes": self._volumes.copy(), "kept": self._all().copy()}
        state["progress"] = np.array([self._share, self._unstepped])
        return state | prefixed("network", self.network.export())

    def restore(self, state: State) -> None:
        self._volumes, self._kept = state["volumes"].copy(), [state["kept"].astype(_KEPT)]
        self._share, self._unstepped = float(state["progress"][0]), int(state["progress"][1])
        self.network.restore(section("network", state))
        self._note_volumes()
