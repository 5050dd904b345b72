"""Cuts bytes into blocks where their content says, so that an insertion changes only its own."""

import numpy as np
from numba import njit

from horocast.streams.arrays import Array

_GEAR = np.random.SeedSequence(0).generate_state(256, np.uint64)
_WINDOW = 32  # bytes that decide a cut


@njit(cache=True, nogil=True)
def cut(data: Array, bits: int) -> Array:
    """Where blocks of about 2^bits bytes start, and the last ends. It is a gear hash."""
    shortest, longest = 1 << (bits - 1), 1 << (bits + 2)
    below = np.uint64(1) << np.uint64(65 - bits)
    bounds = np.zeros(len(data) // shortest + 2, np.int64)
    count = at = 0
    while at < len(data):
        first, limit = at + shortest, min(at + longest, len(data))
        at, rolling = min(first - _WINDOW, limit), np.uint64(0)
        while at < limit and (at < first or rolling >= below):
            rolling = (rolling << np.uint64(2)) + _GEAR[data[at]]
            at += 1
        count += 1
        bounds[count] = at
    return bounds[: count + 1].copy()


@njit(cache=True, nogil=True)
def hashes(data: Array, bounds: Array, keys: Array) -> Array:
    """Two 64-bit hashes of each block, one for each key: [2, blocks]."""
    found = np.empty((2, len(bounds) - 1), np.uint64)
    for block in range(len(bounds) - 1):
        start, end = bounds[block], bounds[block + 1]
        one, other = keys[0] + np.uint64(end - start), keys[1]
        for at in range(start, end, 8):
            word = np.uint64(0)
            for byte in range(min(8, end - at)):
                word |= np.uint64(data[at + byte]) << np.uint64(8 * byte)
            one, other = _mixed(one ^ word), _mixed(other + word)
        found[0, block], found[1, block] = one, other
    return found


@njit(cache=True, nogil=True)
def _mixed(bits: np.uint64) -> np.uint64:
    """SplitMix64's finaliser."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@njit(cache=True, nogil=True)
def copy_runs(source: Array, starts: Array, lengths: Array, target: Array, places: Array) -> None:
    for run in range(len(starts)):
        taken, put = source[starts[run] :], target[places[run] :]
        for byte in range(lengths[run]):
            put[byte] = taken[byte]
