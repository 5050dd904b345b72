import json

import numpy as np
import pytest
from click.testing import CliRunner

from horocast.commands import evaluate
from horocast.commands.results import show
from horocast.forecaster.baselines import BASELINES
from horocast.streams.errors import HorocastError

PEOPLE, STEPS = 12, 20


def lines(steps, stride=1, separator=","):
    """Everyone calls the next person at each step, and from step 18 a stranger too."""
    rows = [(s, 0, (s + 1) % PEOPLE, t * stride) for t in steps for s in range(PEOPLE)]
    rows += [(0, 0, 100 + t, t * stride) for t in steps if t >= 18]
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


@pytest.fixture
def events(tmp_path):
    path = tmp_path / "events.csv"
    path.write_text("source,relation,target,time\n" + lines(range(STEPS)))
    return path


def run(*arguments):
    arguments = [*map(str, arguments), "--threads", "1"]
    result = CliRunner().invoke(evaluate.command, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_every_row_counts_in_both_directions_and_strangers_score_zero(events, tmp_path, capsys):
    plot = tmp_path / "mrr.png"
    result = run(events, "--interval", 1, "--valid-from", 15, "--test-from", 18, "--plot", plot)
    assert result["valid"]["online"]["all"]["queries"] == 2 * 3 * PEOPLE
    for mode in ("online", "frozen", "baseline"):
        test = result["test"][mode]
        assert test["repeated"]["queries"] == 2 * 2 * PEOPLE
        assert test["repeated"]["mrr"] == test["repeated"]["hits_at_1"] == 1
        assert test["new"]["queries"] == 4
        assert test["new"]["mrr"] <= 0.5  # the two strangers could not have been offered
        assert test["all"]["mrr"] == pytest.approx((48 + 4 * test["new"]["mrr"]) / 52, abs=1e-5)
    assert result["valid"]["online"]["new"]["mrr"] is None
    assert plot.read_bytes().startswith(b"\x89PNG")
    show(result)
    assert "100.00" in capsys.readouterr().out


def test_a_benchmark_folder_gives_its_splits_and_its_step(tmp_path):
    for name, steps in (("train", range(15)), ("valid", range(15, 18)), ("test", range(18, 20))):
        (tmp_path / f"{name}.txt").write_text(lines(steps, 24, "\t").replace("\n", "\t0\n"))
    result = run(tmp_path)
    assert (result["valid_from"], result["test_from"]) == (15 * 24, 18 * 24)
    assert result["test"]["online"]["all"]["queries"] == 52


def test_only_the_online_model_learns_a_rule_that_starts_with_validation(tmp_path):
    random, rows = np.random.default_rng(0), ["source,relation,target,time"]
    asked = []
    for step in range(34):
        # Until step 3 a visit goes anywhere. From then on it answers the last step's call.
        visits = asked if step >= 3 else random.integers(24, size=(24, 2))
        rows += [f"{b},visits,{a},{step}" for a, b in visits]
        asked = random.integers(24, size=(24, 2))
        rows += [f"{a},calls,{b},{step}" for a, b in asked]
    (tmp_path / "e.csv").write_text("\n".join(rows))
    test = run(tmp_path / "e.csv", "--interval", 1, "--valid-from", 3, "--test-from", 30)["test"]
    assert test["online"]["all"]["mrr"] > test["frozen"]["all"]["mrr"] + 0.05


def test_the_splits_default_to_the_last_events_and_frozen_runs_alone(events):
    result = run(events, "--interval", 1, "--frozen")
    assert (result["valid_from"], result["test_from"]) == (16, 18)
    assert result["test"].keys() == {"frozen", "baseline", *BASELINES}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--valid-from", 9, "--test-from", 5], "must not be after"),
        (["--test-from", 50], "nothing to test"),
        (["--model", "none"], "no forecasts"),
        (["--plot", "missing/mrr.png"], "folder that exists"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(events, flags, message):
    with pytest.raises(HorocastError, match=message):
        run(events, "--interval", 1, *flags)
