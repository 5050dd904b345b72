import json

import numpy as np
import pytest
from click.testing import CliRunner

from horocast.cli import horocast
from horocast.forecaster import weights
from horocast.offline import training
from horocast.streams.errors import HorocastError

ETH = ("--model", "eth", "--preset", "yago")
PAIRS = [f"n{i},next,n{i + 4},{t},add," for t in range(10) for i in range(4)]


@pytest.fixture
def train(tmp_path):
    def run(*flags, rows=PAIRS, out="weights", valid=6, test=8):
        events = tmp_path / "events.csv"
        events.write_text("\n".join(["source,relation,target,time,op,id", *rows]))
        arguments = [events, "--interval", 1, "--valid-from", valid, "--test-from", test]
        arguments += ["--out", tmp_path / out, "--threads", 1, *flags]
        result = CliRunner().invoke(horocast, ["train", *map(str, arguments)], None, None, False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return run


def tensors(path):
    return weights.read_tensors(path, weights.FORMAT)


def calls_and_visits():
    """Each call is returned by a visit in the next step, which no count of repeats foretells."""
    random, rows, calls = np.random.default_rng(0), [], []
    for step in range(30):
        rows += [f"n{b},visits,n{a},{step},add," for a, b in calls]
        calls = list(enumerate(random.permutation(16)))
        rows += [f"n{a},calls,n{b},{step},add," for a, b in calls]
    return rows


@pytest.mark.parametrize(
    ("model", "rows", "split"),
    [(ETH, PAIRS, {}), ((), calls_and_visits(), {"valid": 26, "test": 28})],
    ids=["eth", "default"],
)
def test_replay_starts_from_the_trained_weights(train, tmp_path, model, rows, split):
    result = train(*model, "--epochs", 4, rows=rows, **split)
    arguments = [tmp_path / "events.csv", "--interval", 1, "--out", tmp_path / "out", "--frozen"]
    mrrs = []
    for given in (["--weights", tmp_path / "weights"], []):
        flags = map(str, [*arguments, *model, *given])
        assert CliRunner().invoke(horocast, ["replay", *flags]).exit_code == 0
        last = (tmp_path / "out/periods.jsonl").read_text().splitlines()[-1]
        mrrs.append(json.loads(last)["mrr"])
    assert mrrs[0] == pytest.approx(result["test"]["mrr"], abs=0.1)
    assert mrrs[0] > mrrs[1] + 0.15


@pytest.mark.parametrize("model", [ETH, ()], ids=["eth", "default"])
def test_a_resumed_run_equals_an_unbroken_one(train, tmp_path, model):
    train(*model, "--epochs", 1)
    resumed, unbroken = (train(*model, "--epochs", 2, out=out) for out in ("weights", "unbroken"))
    assert resumed | {"out": ""} == unbroken | {"out": ""}
    states = (
        training.checkpoints.load(tmp_path / f"{out}.resume") for out in ("weights", "unbroken")
    )
    np.testing.assert_equal(*states)


def test_it_stops_early_and_keeps_the_best_epoch(train, tmp_path, monkeypatch):
    train(*ETH, "--epochs", 1, out="first")
    epoch = training.EthTrainer.epoch
    monkeypatch.setattr(
        training.EthTrainer, "epoch", lambda self, n, advance: epoch(self, n, advance) * 100**n
    )
    result = train(*ETH, "--patience", 2)
    assert (result["epochs"], result["best_epoch"]) == (3, 1)
    np.testing.assert_equal(tensors(tmp_path / "weights"), tensors(tmp_path / "first"))


@pytest.mark.parametrize("model", [ETH, ()], ids=["eth", "default"])
def test_later_periods_are_never_trained_on(train, tmp_path, model):
    train(*model, "--epochs", 1)
    train(
        *model, "--epochs", 1, out="other", rows=[*PAIRS, "n0,next,n5,6,add,", "n1,next,n7,9,add,"]
    )
    np.testing.assert_equal(tensors(tmp_path / "weights"), tensors(tmp_path / "other"))


def test_deleted_edges_and_forgotten_nodes_are_not_learned(train, tmp_path):
    undone = [
        *("n0,next,n6,1,add,", "n0,next,n6,2,add,", "n0,next,n6,3,delete,"),
        *("n1,next,n7,2,add,x", "n1,next,n7,4,delete,x"),
        *("secret,next,n2,2,add,", "secret,,,4,forget,"),
    ]
    train(*ETH, "--epochs", 1)
    train(*ETH, "--epochs", 1, out="other", rows=PAIRS + undone)
    np.testing.assert_equal(tensors(tmp_path / "weights"), tensors(tmp_path / "other"))


def test_an_ablation_and_a_history_length_are_saved_and_plotted(train, tmp_path):
    picture = tmp_path / "eth.png"
    train(*ETH, "--epochs", 1, "--ablation", "tst", "--snapshots", 3, "--plot", picture)
    settings = weights.load(tmp_path / "weights", "eth").settings
    assert (settings["ablation"], settings["history"]) == ("tst", 3)
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_resuming_with_other_settings_or_events_is_refused(train):
    train(*ETH, "--epochs", 1)
    with pytest.raises(HorocastError, match="another --seed"):
        train(*ETH, "--seed", 1)
    with pytest.raises(HorocastError, match="other events"):
        train(*ETH, rows=PAIRS[1:])


@pytest.mark.parametrize(
    ("flags", "changes", "message"),
    [
        (ETH, {"valid": 1}, "two periods"),
        (ETH, {"rows": ["a,r,,1,add,"]}, "two periods"),
        ((), {"test": 5}, "between --valid-from and --test-from"),
        (ETH, {"out": "missing/weights"}, "no folder"),
        ((*ETH, "--weights", __file__), {}, "not a horocast-weights file"),
        (("--model", "none"), {}, "no weights"),
        (("--snapshots", 3), {}, "need --model eth"),
    ],
)
def test_mistakes_are_explained(train, flags, changes, message):
    with pytest.raises(HorocastError, match=message):
        train(*flags, **changes)
