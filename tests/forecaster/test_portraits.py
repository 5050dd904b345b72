"""What the default model makes of a node from its name and from what it does."""

import numpy as np
import pytest

from horocast.forecaster.default.profiles import PROFILE_SCALES, profiles
from horocast.forecaster.tallies import HALF_LIVES
from tests.forecaster.streams import assert_same, close, columns, everything, habits, ids, start

TOWNS = ["Oslo", "Lima", "Köln", "Baku", "Suva", "東京"]


def named(names, **settings):
    forecaster = start(0, **settings)
    forecaster.add_nodes(ids(*range(len(names))), np.zeros(len(names), np.int32), names)
    return forecaster


def townsfolk():
    forecaster = named([f"{TOWNS[n % 6]} clerk {n}" for n in range(39)] + ["Zebedee of Oslo"])
    for period in range(4):
        close(forecaster, period, habits(period))
    return forecaster


def test_a_newcomer_is_matched_by_the_words_in_its_name():
    forecaster, random = (
        named([f"hall.{town}" for town in TOWNS] + ["gate"]),
        np.random.default_rng(0),
    )
    waiting, size = [], 7
    for period in range(40):
        towns, nodes = random.integers(6, size=20), np.arange(size, size := size + 20)
        names = [f"{TOWNS[town].upper()}_{node}" for town, node in zip(towns, nodes, strict=True)]
        forecaster.add_nodes(nodes, np.ones(20, np.int32), names)
        close(forecaster, period, waiting + [(node, 0, 6) for node in nodes], publish=False)
        waiting = [(node, 1, town) for node, town in zip(nodes, towns, strict=True)]
    assert forecaster.rank(nodes, np.full(20, 2), 1).nodes[:, 0].tolist() == towns.tolist()


def test_names_of_the_open_period_move_no_answer_even_across_a_restore():
    original, restored = townsfolk(), start(0)
    before = everything(original)
    original.add_nodes(ids(40, 41, 42), ids(0, 0, 0), ["Oslo clerk", "oslo", "12345"])
    restored.restore(original.export())
    for forecaster in (original, restored):
        assert_same(everything(forecaster), before)
    a, b = (close(each, 4, [*habits(4), (40, 0, 42)]) for each in (original, restored))
    assert_same(a.ranked, b.ranked)


def test_what_was_learned_of_a_word_goes_with_its_last_node():
    forecaster = townsfolk()
    words = set(forecaster.export_weights().shared["words/words"])
    forecaster.release(ids(39))
    state = forecaster.export()
    assert len(words - set(state["model/words/words"])) == 2  # "zebedee" and "of"
    assert set(state["model/words/counted"][0]) == set(state["model/words/words"])
    assert not state["model/words/by_node"][39].any()


def test_a_profile_holds_the_decayed_shares_of_a_nodes_relations():
    forecaster = start(frozen=True)
    close(forecaster, 0, [(0, 0, 1)] * 3 + [(0, 2, 3)])
    close(forecaster, 1, [(2, 1, 0)])
    forecaster.retract(*columns([(0, 2, 3)], 0))
    close(forecaster, 2)
    starts, directed, shares = profiles(forecaster._history, ids(0, 3))
    assert starts.tolist() == [0, 2, 4, 6, 6, 6]
    assert directed.tolist() == [3, 0] * 3
    for scale, found in zip(PROFILE_SCALES, shares.reshape(3, 2), strict=True):
        counts = np.array([1, 3]) * 0.5 ** (np.array([1, 2]) / HALF_LIVES[scale])
        assert found == pytest.approx(counts / (counts.sum() + 0.5), rel=1e-4)
