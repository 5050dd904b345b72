"""Telling a true gap in event time from one event with a wrong date."""

import numpy as np
from numba import njit

from horocast.streams.arrays import Array

HELD, ACCEPTED, REJECTED = 0, 1, 2

JURY = 256  # records after a jump that are heard
MARGIN = 8  # the lead that settles it while the partition is still busy


@njit(cache=True, nogil=True)
def vet(
    time: Array, latest: float, jump: float, ticked: float, now: tuple[float, float], idle: bool
) -> Array:
    """A verdict for each of a partition's records, in order. NaN times are never suspect.

    `latest` is the time that the stream has reached, `ticked` the latest tick, and `now` the
    span of times that are about now on a stream that is caught up.
    """
    verdict = np.zeros(len(time), np.int8)
    for i in range(len(time)):
        t = time[i]
        if t > latest + jump:
            heard, lead, last = 0, 0, 0
            for j in range(i + 1, len(time)):
                if not np.isnan(time[j]):
                    last = 1 if time[j] >= t - jump else -1
                    lead += last
                    heard += 1
                    if heard == JURY:
                        break
            vouched = t <= ticked + jump or now[0] <= t <= now[1]
            settled = abs(lead) >= MARGIN or heard == JURY
            if (vouched and lead >= 0) or (idle and not settled and heard and latest == -np.inf):
                pass  # a stream's first event has no rest to be ahead of
            elif settled or (idle and heard):
                if lead < 0 or (lead == 0 and last < 0):
                    verdict[i] = REJECTED
                    continue
            elif idle:
                continue  # only ticks and retractions follow, and they need not wait for it
            else:
                break
        verdict[i] = ACCEPTED
        if t > latest:
            latest = t
    return verdict
