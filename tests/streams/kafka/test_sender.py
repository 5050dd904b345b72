import json

import pytest
from aiokafka import AIOKafkaProducer

from horocast.streams.kafka import sender


class Interrupted(Exception):
    pass


@pytest.fixture
def send(graph, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sender, "CHUNK", 10)
    commit = AIOKafkaProducer.commit_transaction

    def run(sources, *flags, commits=1000):
        async def committing(producer):
            nonlocal commits
            if (commits := commits - 1) < 0:
                raise Interrupted
            await commit(producer)

        monkeypatch.setattr(AIOKafkaProducer, "commit_transaction", committing)
        rows = (f"{name},b,2026-03-02T10:{n:02}:00Z\n" for n, name in enumerate(sources))
        (path := tmp_path / "events.csv").write_text("source,target,time\n" + "".join(rows))
        return json.loads(cli("send", path, *graph.flags, *flags).stdout)

    return run


def learned(graph):
    return [int(event["source"]) for event in graph.values("events")]


def test_a_run_that_was_interrupted_is_finished_by_the_next(graph, send):
    with pytest.raises(Interrupted):
        send(range(35), commits=2)
    assert send(range(35)) == {
        "topic": graph.topic("events"),
        "sent": 35,
        "refused": 0,
        "sent_before": 20,
    }
    assert learned(graph) == [*range(35)]
    # A run that was finished leaves nothing to go on from.
    send(range(35))
    assert learned(graph) == [*range(35)] * 2


def test_a_file_that_only_starts_like_the_interrupted_one_is_sent_whole(graph, send):
    with pytest.raises(Interrupted):
        send(range(35), commits=2)
    send(other := [*range(10), *range(50, 70)])
    assert learned(graph) == [*range(20), *other]


def test_weights_are_sent_and_a_wrong_year_does_not_move_the_closing_tick(graph, cli, tmp_path):
    (path := tmp_path / "events.csv").write_text(
        "source,target,time,weight\na,b,2026-03-02T10:00:00Z,-2.5\na,c,2099-03-02T10:00:00Z,\n"
    )
    result = json.loads(cli("send", path, *graph.flags, "--close", "--interval=1h").stdout)
    first, second, last = graph.values("events")
    assert (result["ahead"], first["weight"], "weight" in second) == (1, -2.5, False)
    assert last == {"op": "tick", "time": "2026-03-02T11:00:00Z"}
