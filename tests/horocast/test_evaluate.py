import json

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.metrics import roc_auc_score

from horocast.commands import evaluate
from horocast.commands.results import show
from horocast.forecaster.baselines import BASELINES
from horocast.offline.accuracy import by_query, detection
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


@pytest.fixture
def chats(tmp_path):
    """Each message is answered at once, by one of many people. Now and then a stranger is odd."""
    random, rows = np.random.default_rng(0), ["source,target,time,odd"]
    for step in range(0, 3000, 2):
        a, b = random.choice(8, 2, replace=False) + 8 * random.integers(5)
        odd = step % 100 == 0
        rows += [f"n{a},n{(b + 8 * odd) % 40},{step},{odd}", f"n{b},n{a},{step + 1},false"]
    (tmp_path / "chats.csv").write_text("\n".join(rows))
    return tmp_path / "chats.csv"


def test_the_next_event_protocol_sees_the_open_period(chats):
    live = run(chats, "--interval", 1000, "--protocol", "next-event")
    stale = run(chats, "--interval", 1000, "--direction", "forward", "--test-from", 2000)
    assert (live["test_from"], live["test"]["online"]["all"]["queries"]) == (2550, 450)
    assert stale["test"]["online"]["all"]["queries"] == 1000
    assert live["test"]["online"]["all"]["mrr"] > live["test"]["baseline"]["all"]["mrr"] + 0.15
    assert live["test"]["baseline"] == live["test"][live["baseline"]]
    assert live["valid"]["baseline"]["all"]["mrr"] == max(
        live["valid"][name]["all"]["mrr"] for name in BASELINES
    )


def test_recall_and_ndcg_count_a_querys_better_answers_as_ahead():
    found = by_query(np.array([0, 0, 0, 1]), np.array([1, 1, 9, np.inf]), k=3)
    assert found["recall_at_3"] == pytest.approx(1 / 3)
    assert found["ndcg_at_3"] == pytest.approx((1 + 1 / np.log2(3)) / (1.5 + 1 / np.log2(3)) / 2)


def test_surprises_are_tested_on_planted_and_on_labelled_events(chats, capsys):
    result = run(chats, "--interval", 1000, "--plant", 0.05, "--labels", "odd", "--test-from", 2000)
    assert result["surprises"].keys() == {"uniform", "borrowed", "labelled"}
    assert result["surprises"]["labelled"]["odd"] == 10
    for found in result["surprises"].values():
        assert found["events"] >= 1000
        assert found["surprise"]["auc"] > 0.9
    show(result)
    assert "never seen before" in capsys.readouterr().out


def test_detection_agrees_with_scikit_learn_and_shares_ties():
    random = np.random.default_rng(0)
    odd = random.random(500) < 0.2
    scores = np.round(random.normal(odd, 1))
    assert detection(scores, odd)["auc"] == pytest.approx(roc_auc_score(odd, scores), abs=1e-6)
    assert detection(np.zeros(500), odd)["precision_at_100"] == pytest.approx(odd.mean())
