"""A service that was killed under format 1 goes on, with nothing lost or repeated.

Its last period was published but is in no checkpoint. One more had been walked, another was only
in the log, and events and a query were still unread.
"""

import json
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.harness.graphs import Graph
from horocast.streams.settings import flag
from tests.streams.state.released import SETTINGS, check_mrr, put_back


@pytest.fixture(scope="module", params=["default", "eth"])
def run(request, broker, fixtures, tmp_path_factory):
    model = request.param
    then = json.loads((fixtures / f"{model}.json").read_text())
    flags = [f"{flag(name)}={value}" for name, value in (SETTINGS | {"model": model}).items()]
    flags += ["--weights", fixtures / "eth.safetensors"] if model == "eth" else []
    with Graph(broker.address, f"fixture-{model}", tmp_path_factory.mktemp(model)) as graph:
        put_back(graph, fixtures, model)
        service = graph.serve(*flags)
        graph.produce([record.encode() for record in then["rest"]])
        summaries = graph.until("periods", len(then["summaries"]))
        answers = graph.until("answers", 2)
        metrics = [
            [role, name, service.metric(name, role=role)] for role, name, _ in then["metrics"]
        ]
        service.stop()
        return SimpleNamespace(
            model=model,
            then=then,
            summaries=summaries,
            answers=answers,
            metrics=metrics,
            forecasts=graph.values("forecasts"),
            rejected=[record.value for record in graph.records("rejected")],
            embeddings=[
                (r.key.decode(), r.value and json.loads(r.value))
                for r in graph.records("embeddings")
            ],
        )


def test_every_event_is_learned_once(run):
    assert [(each["period"], each["events"], each["late"]) for each in run.summaries] == [
        (each["period"], each["events"], each["late"]) for each in run.then["summaries"]
    ]
    assert run.metrics == run.then["metrics"]


def test_every_output_is_published_once(run):
    assert run.rejected == [f"bad {day}".encode() for day in range(len(run.summaries))]
    assert [answer["id"] for answer in run.answers] == ["answered", "waiting"]
    assert all(answer["candidates"] and not answer.get("cold_start") for answer in run.answers)
    announced = {each["next_period"]["start"]: each["next_forecasts"] for each in run.summaries}
    assert Counter(each["period"]["start"] for each in run.forecasts) == +Counter(announced)
    assert len({each["id"] for each in run.forecasts}) == len(run.forecasts)
    rows = [(key, row and row["period"]["start"]) for key, row in run.embeddings]
    assert len(set(rows)) == len(rows)


def test_the_vectors_go_on_from_where_they_were(run):
    ours = {key: row["vector"] for key, row in dict(run.embeddings).items() if row}
    theirs = {key: vector for key, vector in run.then["vectors"].items() if vector}
    assert ours.keys() == theirs.keys() and '["user","user12"]' not in ours
    ours, theirs = (np.array([table[key] for key in ours]) for table in (ours, theirs))
    assert np.linalg.norm(ours - theirs) < 0.25 * np.linalg.norm(theirs)


def test_it_forecasts_as_well(run):
    check_mrr(run.summaries, f"service {run.model}")
