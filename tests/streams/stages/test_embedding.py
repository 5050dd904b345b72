import json

import numpy as np

from horocast.streams.events.messages import Records
from horocast.streams.log.entries import LOG, Boundary, Entry, Names
from horocast.streams.settings import Settings
from horocast.streams.stages.embedding import EmbedStage
from horocast.streams.stages.stage import Inbox, Received

SETTINGS = Settings.of(interval="1", threads=1, device="cpu")


def ids(*numbers):
    return np.array(numbers, np.int32)


def published(stage, **parts):
    inbox = Inbox()
    inbox.queues[LOG, 0].append(Received(Entry(stage.seq + 1, SETTINGS.calendar_flags, 0, **parts)))
    outputs = (output for output in stage.step(inbox) if isinstance(output, Records))
    return {
        tuple(json.loads(key)): value and json.loads(value)["vector"]
        for output in outputs
        for key, value in output.pairs
    }


def test_a_respelled_node_s_vector_moves_to_its_new_key():
    stage, boundary = EmbedStage(SETTINGS), Boundary(1, True, 0)
    names = Names(
        ids(0, 1, 2, 3), ids(0, 0, 0, 1), ["kept", "old", "twin", "typed"], ["a", "b"], []
    )
    before = published(stage, names=names, boundary=boundary)
    renamed = Names(ids(1), ids(0), ["new"], ["a", "B"], [])
    assert published(stage, renamed=renamed, released=ids(2)) == dict.fromkeys(
        [("a", "old"), ("a", "twin"), ("b", "typed")]
    )
    assert published(stage, boundary=boundary) == {
        ("a", "kept"): before["a", "kept"],
        ("a", "new"): before["a", "old"],
        ("B", "typed"): before["b", "typed"],
    }
