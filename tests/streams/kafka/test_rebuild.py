"""`serve --rebuild`, after the log has been trimmed past whatever is left of the state."""

import shutil

import msgspec
import pytest
from kafka import TopicPartition

from benchmarks.harness.graphs import wait_for
from horocast.streams.events.messages import SURPRISES, Records
from horocast.streams.kafka.progress import Progress
from horocast.streams.kafka.rebuild.generation import Generation
from horocast.streams.kafka.rebuild.position import Position
from horocast.streams.kafka.rebuild.repeats import Repeats
from horocast.streams.log.entries import Entry
from tests.streams.intake.driver import edge, tick
from tests.streams.kafka.running import COUNTS, Running

FLAGS = (*COUNTS, "--checkpoint-every=0")


def run_until_trimmed(graph, periods, *flags):
    with Running(graph, *FLAGS, *flags) as service, graph.cluster() as cluster:
        service.values("periods", periods)
        end = cluster.extent(log := (graph.topic("_log"), 0))[1]
        service.until(lambda: cluster.extent(log)[0] >= end - 1)


def counts(summaries):
    return [(summary["period"]["start"][11:16], summary["events"]) for summary in summaries]


def test_an_old_copy_goes_on_with_nothing_repeated_and_no_forgotten_name(graph):
    state, copy = graph.folder / "state", graph.folder / "copy"
    graph.produce([edge("10:00", "secret"), edge("10:01", "kept"), tick("11:00")])
    with Running(graph, *FLAGS) as service:
        service.values("periods", 1)
    graph.produce([edge("11:05", "secret"), b"bad", tick("11:06")])
    # With roles left out, the copy has them at different entries of the log.
    with Running(graph, *FLAGS, "--role=intake", "--role=walker") as service:
        service.until(lambda: graph.records("rejected"))
        service.until(lambda: service.gauge("walker", "edges") == 3)
    shutil.copytree(state, copy)

    graph.produce([edge("11:10", "gone"), b"worse", edge("12:00"), tick("12:01")])
    graph.produce([{"op": "forget", "source": name} for name in ("secret", "gone")])
    graph.produce([edge("12:10", "gone", "back"), tick("13:00")])
    graph.produce([{"id": 1, "source": "a"}], "queries")
    run_until_trimmed(graph, 3)
    assert "--rebuild" in Running(graph, *FLAGS, state="copy").failure()
    assert "--dim" in Running(graph, *FLAGS, "--rebuild", "--dim=8", state="copy").failure()

    graph.produce([edge("13:10", "new"), b"worst", tick("14:00")])
    with Running(graph, *FLAGS, "--rebuild", state="copy") as service:
        summaries = service.values("periods", 4)
        service.until(lambda: service.gauge("intake", "nodes") == 6)
    assert counts(summaries) == [("10:00", 2), ("11:00", 2), ("12:00", 2), ("13:00", 1)]
    assert [r.value for r in graph.records("rejected")] == [b"bad", b"worse", b"worst"]
    assert [answer["id"] for answer in graph.values("answers")] == [1]
    latest = {record.key: record.value for record in graph.records("embeddings")}
    assert latest[b'["node","secret"]'] is None and latest[b'["node","gone"]']
    # The flag may stay, but the state that was given up must not come back.
    graph.produce([tick("15:00")])
    with Running(graph, *FLAGS, "--rebuild", state="copy") as service:
        assert counts(service.values("periods", 5))[4:] == [("14:00", 0)]
    assert "rebuilt from another copy" in Running(graph, *FLAGS).failure()


def test_from_nothing_the_dimension_may_change_and_history_brings_no_name_back(graph):
    (history := graph.folder / "old.csv").write_text(
        "source,target,time\nsecret,b,2026-03-02T10:00:00Z\nkept,b,2026-03-02T10:01:00Z\n"
    )
    graph.produce([edge("10:00", "secret"), edge("10:01", "kept"), tick("11:00")])
    graph.produce([{"op": "forget", "source": "secret"}, edge("11:10"), tick("12:00")])
    run_until_trimmed(graph, 2)
    with graph.admin() as admin:
        admin.delete_records({TopicPartition(graph.topic("events"), 0): 4})
    before = len(graph.records("embeddings"))

    rebuild = (*FLAGS, "--rebuild", "--dim=8")
    assert "offsets 0 to 3" in Running(graph, *rebuild, state="empty").failure()
    said = Running(graph, "--interval=1d", "--model=none", "--rebuild", state="empty").failure()
    assert "--interval 1h" in said
    graph.produce([edge("12:10", "new"), tick("13:00")])
    backfill = ("--history", history, "--cutover=2026-03-02T11:00:00Z")
    with Running(graph, *rebuild, *backfill, state="empty") as service:
        assert counts(service.values("periods", 3)) == [("10:00", 2), ("11:00", 1), ("12:00", 1)]
    rebuilt = graph.values("embeddings")[before:]
    assert {vector["node"] for vector in rebuilt} == {"kept", "a", "b", "new"}
    assert {len(vector["vector"]) for vector in rebuilt} == {8}
    assert b"secret" not in b"".join(r.key + r.value for r in graph.records("_forgotten"))


@pytest.mark.parametrize("noted", [True, False])
def test_no_forecast_or_surprise_is_published_twice(graph, noted):
    """Format 1 noted no positions, and had no surprises."""
    flags = ("--model=default", "--threads=1", "--backlog-forecasts")
    graph.produce([edge("10:00"), b"bad", tick("11:00"), edge("11:10"), tick("11:11")])
    with Running(graph, *FLAGS, *flags, f"--surprise-rate={int(noted)}") as service:
        service.values("periods", 1)
        service.values("surprises", 2 * noted)
    if not noted:
        with graph.admin() as admin:
            admin.delete_topics([graph.topic("_progress")])
            wait_for(lambda: graph.topic("_progress") not in admin.list_topics())
    graph.produce([edge("11:20", "c"), tick("12:00")])
    with Running(graph, *FLAGS, *flags, "--surprise-rate=1", "--rebuild", state="new") as service:
        summaries = service.values("periods", 2)
    assert counts(summaries) == [("10:00", 1), ("11:00", 2)]
    forecasts = [forecast["id"] for forecast in graph.values("forecasts")]
    assert len(set(forecasts)) == len(forecasts) == 3
    offsets = [surprise["origin"]["offset"] for surprise in graph.values("surprises")]
    assert offsets == ([0, 3, 5] if noted else [3, 5]) and len(graph.records("rejected")) == 1


def test_only_the_surprises_past_what_was_scored_are_published():
    def surprise(**origin):
        return b"key", msgspec.json.encode({"origin": origin})

    def published(period):
        scored = Position(5, {"events/0": 10}, 1.0)
        repeats = Repeats(
            Generation(1, published={"forecaster-0": scored}), "forecaster", 0, Progress()
        )
        outputs = repeats.without_repeats(Entry(1, "", period), [Records(SURPRISES, every)], False)
        return [pair for output in outputs for pair in output.pairs]

    old = [surprise(file="old.csv", line=2), surprise(topic="events", partition=0, offset=10)]
    new = [surprise(topic="events", partition=n, offset=at) for n, at in ((0, 11), (1, 0))]
    every = old + new
    assert (published(4), published(5), published(6)) == ([], new, every)
