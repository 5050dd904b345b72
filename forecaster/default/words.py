"""The words in nodes' names, which say something of a node that has had few events."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np

from horocast.forecaster.model import Floats, Ids, Longs, State
from horocast.forecaster.tables import LearnedRows, grown
from horocast.forecaster.tallies import FloatMatrix, IdMatrix, kernel

# A word is kept only as its hash, which is its row. Row 0 stands for no word.
ROWS = 1 << 17
WORDS = 6  # the last of a name
OVERLAP = 4
_WORD = re.compile(r"[^\W\d_]{2,}")  # digits mostly make serial numbers


class Wording(NamedTuple):
    starts: Longs  # [nodes]
    words: Ids  # [words]
    weights: Floats  # [words]


class Words:
    def __init__(self, width: int, rate: float) -> None:
        self.rows = LearnedRows(np.zeros(width, np.float32), rate)
        self.rows.assign(np.array([ROWS - 1], np.int32), 0)
        self._by_node = np.zeros((0, WORDS), np.int32)
        self._users = np.zeros(ROWS, np.int64)
        self.commit()

    def grow(self, size: int) -> None:
        self._by_node = grown(self._by_node, size)

    def name(self, nodes: Ids, names: Sequence[str]) -> None:
        for node, name in zip(nodes.tolist(), names, strict=True):
            if words := _WORD.findall(name.casefold())[-WORDS:]:
                rows = {1 + crc32(word.encode()) % (ROWS - 1) for word in words}
                self._by_node[node, : len(rows)] = sorted(rows)
        np.add.at(self._users, self.of(nodes).words, 1)

    def release(self, nodes: Ids) -> None:
        """What was learned of a word goes with the last name that has it."""
        words = self.of(nodes).words
        np.subtract.at(self._users, words, 1)
        unused = words[self._users[words] == 0]
        self.rows.assign(unused, 0)
        self._counted[unused] = 0
        self._by_node[nodes] = 0

    def of(self, nodes: Ids) -> Wording:
        words = self._by_node[nodes]
        counts = np.count_nonzero(words, 1)
        weights = 1 / np.sqrt(counts.repeat(counts), dtype=np.float32)
        return Wording(counts.cumsum() - counts, words[words > 0], weights)

    def overlap(self, nodes: Ids, others: Ids) -> Floats:
        """How much each pair of names has in common: [pairs, OVERLAP]. Node -1 has nothing."""
        out = np.zeros((len(nodes), OVERLAP), np.float32)
        compare(self._by_node, self._rarity, nodes, others, out)
        return out

    def commit(self) -> None:
        """Names that came in the period count only from its end, as answers must not move."""
        self._count(self._users.copy())

    def _count(self, users: Longs) -> None:
        self._counted = users
        self._rarity = np.log((4 * users.max() + 2) / (users + 1), dtype=np.float32)

    def learned(self) -> State:
        words = np.flatnonzero(self.rows.squares + self.rows.training.any(1))
        return {"words": words, "values": self.rows.training[words]}

    def load(self, learned: State) -> None:
        self.rows.assign(learned["words"], learned["values"])

    def export(self, size: int) -> State:
        state = self.learned()
        squares = self.rows.squares[state["words"]]
        used = np.flatnonzero(self._counted)
        counted = np.stack([used, self._counted[used]])
        return state | {
            "squares": squares,
            "counted": counted,
            "by_node": self._by_node[:size].copy(),
        }

    def restore(self, state: State) -> None:
        self.load(state)
        self.rows.squares[state["words"]] = state["squares"]
        self._by_node = state["by_node"].copy()
        self._users = np.bincount(self._by_node[self._by_node > 0], minlength=ROWS)
        used, users = state["counted"]
        self._count(np.bincount(used, users, ROWS).astype(np.int64))


@kernel
def compare(by_node: IdMatrix, rarity: Floats, nodes: Ids, others: Ids, out: FloatMatrix) -> None:
    """The shared words' summed and greatest rarity, and their share of each name's."""
    for line in range(len(nodes)):
        shared = rarest = mine = theirs = np.float32(0)
        for k in range(WORDS if others[line] >= 0 else 0):
            word, other = by_node[nodes[line], k], by_node[others[line], k]
            mine += rarity[word] if word else 0
            theirs += rarity[other] if other else 0
            for place in range(WORDS if word else 0):
                if by_node[others[line], place] == word:
                    shared, rarest = shared + rarity[word], max(rarest, rarity[word])
        if shared > 0:
            out[line, 0], out[line, 1] = shared / 5, rarest / 5
            out[line, 2], out[line, 3] = shared / mine, shared / theirs
