"""Made-up queries, from whose answers the chance of a link learns."""

import numpy as np

from horocast.forecaster.arrays import Ids, ids
from horocast.forecaster.history.catalogue import Offer, knows
from horocast.forecaster.history.history import History
from horocast.forecaster.history.rows import CHANGED, COPY, ROLE, ROWS
from horocast.forecaster.links.chance import Chance
from horocast.forecaster.links.features import FEATURES
from horocast.forecaster.listing import NO_FILTER, ONLY_NEW
from horocast.forecaster.reader import Reader, links_of

TOP, AT_RANDOM = 10, 2  # candidates of each query


class Prober:
    def __init__(self, history: History, reader: Reader, chance: Chance) -> None:
        self._history, self._reader, self._chance = history, reader, chance

    def make_up(self, queries: float, random: np.random.Generator) -> tuple[Ids, Ids]:
        """Queries as users ask them: of any node, of a busy one, and of one that just acted."""
        store, size = self._history.store, int(queries + random.random())
        changed = store.changed[: store.totals[CHANGED]]
        rows = random.integers(store.totals[ROWS], size=4 * size)
        if len(changed):
            rows[::2] = changed[random.integers(len(changed), size=2 * size)]
        drawn = store.rows[rows]
        a, b, c = drawn["a"], drawn["b"], drawn["c"]
        link = (b >= 0) & (c >= 0)
        far = link & (random.random(len(rows)) < 0.5)
        usable = (link | (b == ROLE)) & (drawn["members"] > 0) & (drawn["before"] != COPY)
        return np.where(far, b, a)[usable][:size], (c ^ far)[usable][:size]

    def keep(self, nodes: Ids, directed: Ids, random: np.random.Generator) -> None:
        """Give the chance these queries' candidates. A quarter of them ask for new links only."""
        reader, moment = self._reader, self._reader.moment()
        cut = (len(nodes) + int(random.integers(4))) // 4
        for part, wanted in ((slice(cut), ONLY_NEW), (slice(cut, None), NO_FILTER)):
            if len(nodes[part]):
                best = reader.best(moment, nodes[part], directed[part], TOP, wanted)[0]
                best = np.hstack([best, _anyone(moment.offer, directed[part], random)])
                links = links_of(nodes[part], directed[part], best)
                x = np.empty((len(links.source), FEATURES), np.float32)
                self._chance.keep(links, reader.rate(moment, links, x).events, x, random)


def _anyone(offer: Offer, directed: Ids, random: np.random.Generator) -> Ids:
    """Nodes at random for each query, or -1 where the one drawn may not be offered."""
    nodes = min(offer.arrivals[0], len(offer.nodes)) or 1
    drawn = ids(random.integers(nodes, size=(len(directed), AT_RANDOM)))
    allowed = offer.allowed[directed[:, None], offer.nodes["type"][drawn]]
    return np.where(knows(offer, drawn) & allowed, drawn, -1)
