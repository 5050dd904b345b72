"""What a `Graph` must not keep, repeat or change."""

import json
import subprocess
import sys
import zipfile

import pytest

from horocast import Graph, HorocastError, RefusedRows
from tests.horocast.shop import learned, orders

SECRET = "zq-private-name"


@pytest.mark.parametrize("end", ["source", "target"])
def test_a_forgotten_name_is_in_no_result_and_no_saved_file(end, tmp_path):
    def traces():
        graph.save(tmp_path / "graph")
        with zipfile.ZipFile(tmp_path / "graph") as saved:
            kept = {name: saved.read(name) for name in saved.namelist()}
        for name in ("surprises", "refused"):
            kept[name] = json.dumps(getattr(graph, name)).encode()
        kept["published"] = json.dumps(graph.published()).encode()
        return {name for name, data in kept.items() if SECRET.encode() in data}

    rows = [row | {end: SECRET} if row["source"] == "alice" else row for row in orders()]
    with pytest.warns(RefusedRows):
        graph = learned([*rows, rows[0] | {"time": "soon"}], surprise_rate=1)
    assert traces() > {"surprises", "refused", "published"}
    graph.feed({"op": "forget", "source": SECRET})
    assert traces() == set() and graph.published()


def test_after_ctrl_c_between_batches_the_same_feed_is_refused():
    def interrupt(_):
        raise KeyboardInterrupt

    graph = Graph("1d", model="none")
    with pytest.raises(KeyboardInterrupt):
        graph.feed(orders(), progress=interrupt)
    with pytest.raises(HorocastError, match="interrupted"):
        graph.feed(orders())


def test_load_refuses_other_weights(tmp_path):
    for name, days in (("one", [1, 2]), ("other", [1, 2, 3])):
        learned(orders(days)).pipeline.forecasting.save_weights(tmp_path / name)
    graph = learned(weights=tmp_path / "one")
    graph.save(tmp_path / "graph")
    with pytest.raises(HorocastError, match="--weights"):
        Graph.load(tmp_path / "graph", weights=tmp_path / "other")
    for settings in ({}, {"weights": None}):
        loaded = Graph.load(tmp_path / "graph", **settings)
        assert loaded.forecast("alice", "bought") == graph.forecast("alice", "bought")


def test_torchs_thread_count_is_untouched():
    script = """
import torch, horocast
torch.set_num_threads(3)
for model in ("default", "eth"):
    graph = horocast.Graph(1, model=model, threads=1)
    graph.feed([{"source": "a", "target": "b", "time": time} for time in range(3)])
    graph.forecast("a")
    print(torch.get_num_threads())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["3", "3"]
