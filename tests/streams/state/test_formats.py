"""State saved in each format must open whole in every later version.

A file in formats/ is never rewritten. To add one for a new format, run this module.
"""

import io
import zipfile
from pathlib import Path

import numpy as np
import pytest

import horocast
from horocast.streams.state.checkpoints import FORMAT

FOLDER = Path(__file__).with_name("formats")
LIKES = {"ann": "tea", "bob": "jam", "São": "tea"}


def orders(days):
    return [
        {"source": who, "source_type": "user", "relation": "buys", "target": what, "time": day}
        | {"id": f"{who}-{day}"}
        for day in days
        for who, what in LIKES.items()
    ]


@pytest.mark.parametrize("version", [1])
def test_a_saved_state_of_every_stage_opens_and_carries_on(version):
    graph = horocast.Graph.load(FOLDER / f"{version}.npz")
    assert [summary["events"] for summary in graph.summaries] == [3] * 5
    assert graph.to_networkx().number_of_edges() == 18
    nodes, _, vectors = graph.embeddings()
    assert set(nodes) == {*LIKES, *LIKES.values()} and np.abs(vectors).min() > 0
    for forecast in graph.published():
        again = graph.forecast(forecast["source"], "buys")["candidates"]
        assert again[0]["node"] == LIKES[forecast["source"]]
        assert again[0]["score"] == pytest.approx(forecast["candidates"][0]["score"], abs=1e-3)

    # The open period, the window of ids and the history are all still there.
    graph.feed([*orders([5, 6]), {"op": "delete", "id": "bob-0", "time": 6}])
    graph.close()
    assert [(s["events"], s["mrr"]) for s in graph.summaries[5:]] == [(3, 1), (3, 1)]
    assert graph.to_networkx().number_of_edges() == 20


if __name__ == "__main__":
    graph = horocast.Graph(1, threads=1, id_window=100)
    graph.feed(orders(range(6)))
    graph.save(path := FOLDER / f"{FORMAT}.npz")
    with zipfile.ZipFile(path) as stored:
        members = {name: stored.read(name) for name in stored.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as smaller:
        for name, data in members.items():
            if (array := np.load(io.BytesIO(data))).dtype == np.float32 and array.size > 200:
                array.view(np.uint32)[:] &= 0xFFFC0000  # Shorter weights halve the file.
            with smaller.open(name, "w") as member:
                np.save(member, array)
