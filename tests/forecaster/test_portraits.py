"""What the default model makes of a node from its name."""

import numpy as np

from tests.forecaster.streams import close, habits, ids, rank, start

TOWNS = ["Oslo", "Lima", "Köln", "Baku", "Suva", "東京"]


def test_a_newcomer_is_matched_by_the_words_in_its_name():
    forecaster = start(7, names=[f"hall.{town}" for town in TOWNS] + ["gate"])
    random, waiting, size = np.random.default_rng(0), [], 7
    for period in range(80):
        towns, nodes = random.integers(6, size=20), np.arange(size, size := size + 20)
        names = [f"{TOWNS[town].upper()}_{node}" for town, node in zip(towns, nodes, strict=True)]
        forecaster.add_nodes(nodes, np.ones(20, np.int32), names)
        close(forecaster, period, waiting + [(node, 0, 6) for node in nodes])
        waiting = [(node, 1, town) for node, town in zip(nodes, towns, strict=True)]
    assert rank(forecaster, nodes, 2, 1).nodes[:, 0].tolist() == towns.tolist()


def test_what_was_learned_of_a_word_goes_with_its_last_node():
    forecaster = start(names=[f"{TOWNS[n % 6]} clerk {n}" for n in range(39)] + ["Zebedee of Oslo"])
    for period in range(4):
        close(forecaster, period, habits(period))
    words = set(forecaster.export_weights().shared["words/rows"])
    forecaster.release(ids(39))
    state = forecaster.export()
    assert len(words - set(state["model/words/rows"])) == 2  # "zebedee" and "of"
    assert set(state["model/names/used"]) - {0} == set(state["model/words/rows"])
    assert not state["model/names/names"][39].any()
    assert 39 not in state["model/nodes/rows"]
