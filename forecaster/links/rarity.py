"""How a surprise compares with recent ones, and how a source's run of new links does."""

import math

import numpy as np

from horocast.forecaster.arrays import Doubles
from horocast.forecaster.compiled import inner
from horocast.forecaster.history.rows import EVER, HALF_LIVES, Row, counts_at
from horocast.kernels.simd import lane

# A histogram is a Fenwick tree over the logarithm of the surprise, oddest first. Its entry 0 is
# what an event counts for. That grows, which ages all the earlier events at once.
BINS, BINS_AN_OCTAVE, MOST_BITS = 1024, 32, 128.0
# After the tree: the stream's count at a relation's last event, or at its own last rare one.
LAST_EVENT, HISTOGRAM = BINS + 1, BINS + 2
# "Recent" is enough events to hold so many surprises: of the stream, and at least of a relation.
WINDOW, LEAST_WINDOW = 5.0, 1.0
# A relation's histogram starts as that part of one surprise's worth of the stream's events.
BORROWED = 0.5
# Windows are sized for a rate within these. Where every event is published, it is the default.
HIGHEST_RATE, USUAL_RATE = 0.01, 0.001

# A burst has levels, half an octave apart, at each of the shorter half-lives.
SCALES, LEVELS, FIRST_LEVEL = 6, 32, 6
LEVEL_BITS, BURST_BITS = 4.0, 16.0  # for a level that no other source has reached; at most
_LIFETIMES = np.array(HALF_LIVES[:SCALES]) / math.log(2)


@inner
def _bin_of(bits: float) -> int:
    return int(min(max(BINS_AN_OCTAVE * math.log2(MOST_BITS / (bits + 1e-30)), 0), BINS - 1)) + 1


@inner
def _events_up_to(tree: Doubles, at: int) -> float:
    total = 0.0
    while at:
        total, at = total + tree[at], at & at - 1
    return total / (tree[0] or 1.0)


@inner
def _events_a_surprise(rate: float) -> float:
    return 1 / (min(rate, HIGHEST_RATE) if rate < 1 else USUAL_RATE)


@inner
def rarity_of(own: Doubles, whole: Doubles, bits: float, rate: float) -> float:
    """The share of a relation's recent events that were at least as odd."""
    at, borrowed = _bin_of(bits), BORROWED * _events_a_surprise(rate)
    overall = (_events_up_to(whole, at) + 1) / (_events_up_to(whole, BINS) + 1)
    return (_events_up_to(own, at) + borrowed * overall) / (_events_up_to(own, BINS) + borrowed)


@inner
def _count(tree: Doubles, bits: float, window: float) -> None:
    tree[0] = (tree[0] or 1.0) * (1 + 1 / window)
    at = _bin_of(bits)
    while at <= BINS:
        tree[at] += tree[0]
        at += at & -at
    if tree[0] > 1e30:
        for at in range(BINS, -1, -1):
            tree[at] = tree[at] / tree[0] if tree[at] > 1 else 0


@inner
def note_surprise(own: Doubles, whole: Doubles, bits: float, rate: float, events: int) -> None:
    unit = _events_a_surprise(rate)
    if rarity_of(own, whole, bits, rate) * unit <= 1:
        whole[LAST_EVENT] = events
    # A long wait for a rare event shows that the histograms hold an odder past, so they hurry.
    haste = max((events - whole[LAST_EVENT]) / unit, 1) ** 2
    # A young network's scores drift, so its window is only the latest part of all its events.
    young, share = events / 6 + 20, 1 / max(events - own[LAST_EVENT], 1)
    window = min(max(WINDOW / haste, 1.5) * unit, young)
    _count(whole, bits, window)
    _count(own, bits, max(window * share, min(LEAST_WINDOW * unit / haste, young * share + 20), 2))
    own[LAST_EVENT] = events


@inner
def _level(links: float, usual: float) -> int:
    return min(int(2 * math.log2(max(links / (1 + 2 * usual), 1))), LEVELS - 1)


@inner
def burst_bits(novelty: Row, now: float, reached: Doubles, learn: bool) -> float:
    """How odd one more new link makes its source's recent number of them.

    `reached` counts how often a source has come up to each level. A burst counts once at each, so
    however long it goes on, it does not make itself usual.
    """
    counts, oddest = counts_at(novelty, now), 0.0
    age = now - math.floor(novelty.last) + novelty.span
    for scale in range(SCALES):
        links = lane(counts, scale)
        if links < 2 ** (FIRST_LEVEL / 2) - 1:
            continue
        # What its earlier rate would have given. A short past is taken as longer than it is.
        earlier = max(lane(counts, EVER) - links, 0)
        usual = earlier * _LIFETIMES[scale] / max(age - _LIFETIMES[scale], _LIFETIMES[scale])
        level, bits = _level(links + 1, usual), 0.0
        if learn and level > _level(links, usual):
            reached[scale * LEVELS + level] += 1
        for below in range(FIRST_LEVEL, level + 1):
            bits += LEVEL_BITS / max(reached[scale * LEVELS + below], 1) ** 0.75
        oddest = max(oddest, bits)
    return min(oddest, BURST_BITS)
