"""The words in nodes' names, which say something of a node that has had few events."""

import re
from collections.abc import Sequence
from zlib import crc32

import numpy as np

from horocast.forecaster.arrays import Floats, Ids, State, grown
from horocast.forecaster.compiled import f32, inner

# A word is kept only as its hash, which is its row. Row 0 stands for no word.
ROWS = 1 << 17
WORDS = 6  # the last of a name
_WORD = re.compile(r"[^\W\d_]{2,}")  # digits mostly make serial numbers


class Words:
    def __init__(self) -> None:
        self.names = np.zeros((0, WORDS), np.int32)  # by node
        # By word: the names that have it, as of the last boundary. Row 0 has the most that any has.
        self.users = np.zeros(ROWS, np.float32)
        self._uncounted: list[Ids] = []

    def add(self, nodes: Ids, names: Sequence[str]) -> None:
        self.names = grown(self.names, int(nodes.max(initial=-1)) + 1)
        for node, name in zip(nodes.tolist(), names, strict=False):
            if words := _WORD.findall(name.casefold())[-WORDS:]:
                rows = {1 + crc32(word.encode()) % (ROWS - 1) for word in words}
                self.names[node, : len(rows)] = sorted(rows)
        self._uncounted.append(self.of(nodes))

    def of(self, nodes: Ids) -> Ids:
        words = self.names[nodes]
        return words[words > 0]

    def count(self) -> None:
        if len(words := self._take_uncounted()):
            np.add.at(self.users, words, 1)
            self.users[0] = max(self.users[0], self.users[words].max())

    def _take_uncounted(self) -> Ids:
        words, self._uncounted = np.concatenate([self.names[:0, 0], *self._uncounted]), []
        return words

    def release(self, nodes: Ids) -> Ids:
        """Returns the words that no name has any more."""
        self.count()
        words = self.of(nodes)
        np.subtract.at(self.users, words, 1)
        self.names[nodes] = 0
        unused: Ids = words[self.users[words] <= 0]
        return unused

    def export(self, size: int) -> State:
        self._uncounted = [self._take_uncounted()]
        used = np.flatnonzero(self.users)
        counts = {"used": used, "users": self.users[used], "uncounted": self._uncounted[0].copy()}
        return counts | {"names": self.names[:size].copy()}

    def restore(self, state: State) -> None:
        self.names, self._uncounted = state["names"].copy(), [state["uncounted"].copy()]
        self.users[state["used"]] = state["users"]


@inner
def compare(name: Ids, other: Ids, users: Floats, out: Floats) -> None:
    """The shared words' summed and greatest rarity, and their share of each name's."""
    common = False
    for word in name:
        for theirs in other:
            common |= word == theirs and word > 0
    if not common:
        return
    shared = rarest = mine = yours = f32(0)
    most = 4 * users[0] + 2
    for k in range(WORDS):
        rarity = f32(np.log(most / (users[name[k]] + 1)) if name[k] else 0)
        mine += rarity
        yours += f32(np.log(most / (users[other[k]] + 1)) if other[k] else 0)
        for theirs in other:
            if theirs == name[k]:
                shared, rarest = shared + rarity, max(rarest, rarity)
    out[0], out[1], out[2], out[3] = shared / 5, rarest / 5, shared / mine, shared / yours
