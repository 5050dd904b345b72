"""`horocast embed`"""

import json
import shlex

import numpy as np
import pandas as pd
import pytest

from horocast import HorocastError
from horocast.commands.embed import _lines
from tests.horocast.pages import examples, run
from tests.horocast.shop import learned, orders

FLAGS = ("embed", "events.csv", "--interval=1d", "--seed=3", "--threads=1")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(orders())


def write(rows):
    pd.DataFrame(rows).to_csv("events.csv", index=False)


def test_the_manuals_command_exports_lists_and_evaluates():
    (example,) = examples("python.md", "sh")
    result = json.loads(run(*shlex.split(example)[1:], *FLAGS[2:]).stdout)
    graph = learned(model="none")
    names, types, vectors = graph.embeddings()
    table = pd.read_parquet("vectors.parquet")
    assert (list(table.node), list(table.type)) == (names, types)
    np.testing.assert_array_equal(np.stack(table.vector), vectors)
    assert result["neighbours"] == graph.neighbours("alice")
    assert len(result["links"]["snapshots"]) == 10 and result["classes"].keys() == {
        "macro_f1",
        "micro_f1",
    }
    shown = "\n".join(_lines(result))
    assert (
        f"{result['links']['shuffled']:.3f}" in shown and result["neighbours"][0]["node"] in shown
    )


def test_neighbours_can_be_of_one_type():
    result = json.loads(run(*FLAGS, "--neighbours=tea", "--of-type=item").stdout)
    assert [near["type"] for near in result["neighbours"]] == ["item"] * 4


def test_a_last_row_after_a_long_gap_is_learned_and_scored(recwarn):
    write([*orders(), orders()[0] | {"time": "2026-12-01T00:00:00Z"}])
    result = json.loads(run(*FLAGS, "--evaluate", "--snapshots=1").stdout)
    assert (result["events"], result["rejected"]) == (121, 0) and result["links"]["edges"]
    assert not [warning for warning in recwarn if "gap" in str(warning.message)]


def test_link_prediction_finds_communities_and_one_type_has_no_classes():
    random = np.random.default_rng(0)
    group, (one, other) = random.integers(8, size=8000), random.integers(6, size=(2, 8000))
    write({"source": 6 * group + one, "target": 6 * group + other, "time": np.arange(8000) // 100})
    result = json.loads(
        run(*FLAGS[:2], *FLAGS[3:], "--interval=10", "--evaluate", "--snapshots=2").stdout
    )
    assert result["links"]["uniform"] > 0.8 and result["links"]["shuffled"] > 0.8
    assert result["classes"] is None


def test_word2vec_text_is_written_and_bad_rows_are_reported():
    write([*orders(), orders()[0] | {"time": "soon"}])
    done = run(*FLAGS, "--export=vectors.txt")
    assert json.loads(done.stdout)["rejected"] == 1 and "events.csv, line 122" in done.stderr
    keys = pd.read_csv("vectors.txt", sep=" ", skiprows=1, header=None, quoting=3)[0]
    assert len(keys) == 25 and {"user:São%20Paulo", "user:both", "item:both"} <= set(keys)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--neighbours=nobody"], "nobody"),
        (["--neighbours=both"], "give its type"),
        (["--export=absent/vectors.txt"], "no folder"),
        (["--evaluate", "--snapshots=500"], "--snapshots"),
        (["--evaluate", "--max-nodes=4"], "all stay"),
    ],
)
def test_a_mistake_gets_a_message(flags, said):
    with pytest.raises(HorocastError, match=said):
        run(*FLAGS, *flags)
