import numpy as np
import pytest

from horocast.embedder import tiles
from horocast.embedder.cpu import CpuTable
from horocast.embedder.settings import TILE
from tests.embedder import reference


@pytest.mark.parametrize("case", reference.CASES)
def test_a_step_equals_float64_autograd(case):
    reference.check(lambda settings: CpuTable(settings, threads=1), case)


@pytest.mark.parametrize(("window", "width"), [(5, 11), (1, 11), (10, 11), (3, 6)])
def test_tiles_hold_every_pair_with_a_new_node_once(window, width):
    random = np.random.default_rng(0)
    lengths = random.integers(2, 30, 200).astype(np.uint8)
    known = (random.integers(lengths) * (random.random(200) < 0.5)).astype(np.uint8)
    starts = np.cumsum(lengths, dtype=np.int64) - lengths
    wanted = [
        (start + at, start + before)
        for start, length, old in zip(starts, lengths.tolist(), known.tolist(), strict=True)
        for at in range(old, length)
        for before in range(max(0, at - window), at)
    ]
    found, nodes = [], np.arange(lengths.sum(), dtype=np.int32)
    for shard in range(3):
        rows, reach = np.full((5000, TILE), -1, np.int32), np.zeros((5000, TILE), np.uint8)
        _, pairs = tiles.pack(nodes, lengths, known, window, width, shard, 3, rows, reach)
        assert pairs == 2 * reach.sum()
        assert (rows[:, width:] == -1).all()
        for tile, row in zip(*np.nonzero(reach), strict=True):
            found += [(rows[tile, row], rows[tile, row - 1 - k]) for k in range(reach[tile, row])]
    assert sorted(found) == sorted(wanted)
