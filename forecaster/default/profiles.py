"""What each node does: the shares of its events by directed relation, lately and ever."""

from typing import NamedTuple

import numpy as np

from horocast.forecaster.history import History
from horocast.forecaster.model import Floats, Ids, Longs
from horocast.forecaster.tallies import DECAY, FIELD, NODE, REPERTOIRE, Rows, age, following, kernel

PROFILE_SCALES = (1, 3, 5)  # positions in HALF_LIVES
ROLES = 48  # read from the front of a node's repertoire
LEAST_SHARE = 0.01


class Profiles(NamedTuple):
    starts: Longs  # [nodes * scales]
    directed: Ids  # [shares]
    shares: Floats  # [shares]


def profiles(history: History, nodes: Ids) -> Profiles:
    owners = history.find(REPERTOIRE, nodes)
    scales = len(PROFILE_SCALES)
    room = scales * np.minimum(history.rows["members"][owners], ROLES).sum()
    starts = np.empty(scales * len(nodes), np.int64)
    directed, shares = np.empty(room, np.int32), np.empty(room, np.float32)
    totals = history.find(NODE, nodes)
    size = list_shares(history.rows, history.now, owners, totals, starts, directed, shares)
    return Profiles(starts, directed[:size], shares[:size])


@kernel
def list_shares(
    rows: Rows, now: int, owners: Ids, totals: Ids, starts: Longs, directed: Ids, shares: Floats
) -> int:
    size = 0
    for i in range(len(owners)):
        for k, scale in enumerate(PROFILE_SCALES):
            starts[i * len(PROFILE_SCALES) + k] = size
            total = rows[totals[i]].counts[scale] * DECAY[age(rows, totals[i], now), scale]
            item, left = np.int64(rows[owners[i]].head), total
            least = LEAST_SHARE * (total + 0.5)
            for _ in range(min(ROLES, rows[owners[i]].members)):
                if left < least:
                    break
                count = rows[item >> 2].counts[scale] * DECAY[age(rows, item >> 2, now), scale]
                directed[size], shares[size] = rows[item >> 2].key & FIELD, count / (total + 0.5)
                size += count >= least
                item, left = following(rows, item), left - count
    return size
