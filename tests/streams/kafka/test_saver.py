from types import SimpleNamespace

import pytest

from horocast.streams.errors import HorocastError
from horocast.streams.kafka.saver import Saver
from horocast.streams.state.checkpoints import Store


def restore(root, old_shards, log="this log"):
    """What a new shard 2 of 3 finds, given each old shard's (steps, settled) or None."""
    for number, shard in enumerate(old_shards):
        (folder := root / f"walker-{number}-of-{len(old_shards)}").mkdir()
        if shard:
            header = {"pinned": {}, "log": log, "offsets": [], "state": number}
            Store(folder).add(header | {"steps": shard[0], "settled": shard[1]})
    topic = SimpleNamespace(id="this log")
    cluster = SimpleNamespace(topic=str, describe=lambda _: topic, extent=lambda _: (0, 9))
    return [saved["state"] for saved in Saver(cluster, root, "walker", 2, 3, 30).load({})]


def test_a_new_shard_inherits_from_all_the_old_ones(tmp_path):
    assert restore(tmp_path, [(7, True), (7, True)]) == [0, 1]


@pytest.mark.parametrize("second", [None, (6, True), (7, False)])
def test_old_shards_that_are_missing_behind_or_killed_are_refused(tmp_path, second):
    with pytest.raises(HorocastError, match="from 2 walker shards to 3"):
        restore(tmp_path, [(7, True), second])


def test_another_graph_s_state_is_refused(tmp_path):
    with pytest.raises(HorocastError, match="another graph"):
        restore(tmp_path, [(7, True)], log="another log")
