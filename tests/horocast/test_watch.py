"""`horocast watch`, on the real broker, over records that the stages made."""

import json
import signal
import subprocess

import duckdb
import pytest

from benchmarks.harness.graphs import HOROCAST, Graph, encoded, wait_for
from horocast import HorocastError
from horocast.commands.record_lines import LINES
from horocast.watching.bookmark import Bookmark
from tests.horocast.pages import run
from tests.horocast.shop import learned


@pytest.fixture(scope="module")
def shop():
    return learned(surprise_rate=1)


@pytest.fixture
def graph(broker, prefix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Graph(broker.address, prefix, tmp_path) as graph:
        yield graph


def watch(graph, *arguments):
    return list(map(json.loads, run("watch", *arguments, *graph.flags).stdout.splitlines()))


def test_it_stops_at_the_end_and_resumes_past_aborted_records(graph, shop):
    graph.create("surprises", partitions=2)
    flags, records = ("surprises", "--until-end", "--resume=mark"), shop.surprises[:7]
    assert watch(graph, *flags) == []
    with graph.producer(transactional_id=graph.prefix) as producer:
        producer.init_transactions()
        for part, end in ((records[:5], "commit"), (records[5:], "abort")):
            producer.begin_transaction()
            for record in part:
                producer.send(graph.topic("surprises"), encoded(record), partition=0)
            producer.flush()
            getattr(producer, f"{end}_transaction")()
    assert watch(graph, "surprises", "--resume=mark", "--limit=2") == records[:2]
    assert watch(graph, *flags) == records[2:5]
    graph.produce(records[5:], "surprises", partition=1)
    assert watch(graph, *flags) == records[5:]
    assert watch(graph, "surprises", "--until-end", "--source=007") == [records[2]]
    with pytest.raises(HorocastError, match=r"the bookmark is of .*surprises"):
        watch(graph, "periods", *flags[1:])


def test_records_that_expired_unread_are_an_error(graph, shop):
    graph.create("periods")
    graph.produce(shop.summaries, "periods")
    watch(graph, "periods", "--from-start", "--limit=1", "--resume=mark")
    with graph.cluster() as cluster:
        cluster.admin.delete_before({(graph.topic("periods"), 0): 3})
    with pytest.raises(HorocastError, match="records were lost"):
        watch(graph, "periods", "--until-end", "--resume=mark")


def test_parquet_has_each_candidate_once_through_a_crash_and_a_stop(graph, shop, monkeypatch):
    forecasts, flags = shop.published(), ("--parquet-dir=out", "--until-end")
    graph.create("forecasts")
    graph.produce(forecasts[:5], "forecasts")
    save = Bookmark.save
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            Bookmark, "save", lambda mark, path: save(mark, path) if not mark.files else 1 / 0
        )
        watch(graph, *flags)
    graph.produce(forecasts[5:10], "forecasts")
    watch(graph, *flags)
    graph.produce(forecasts[10:], "forecasts")
    watch(graph, *flags)
    rows = duckdb.sql("select source, position, node, score from 'out/*.parquet'").fetchall()
    assert rows == [
        (forecast["source"], position, candidate["node"], candidate["score"])
        for forecast in forecasts
        for position, candidate in enumerate(forecast["candidates"], 1)
    ]


def test_sigterm_ends_it_cleanly_and_a_new_reader_skips_the_past(graph, shop, tmp_path):
    graph.create("periods")
    graph.produce(shop.summaries[:2], "periods")
    command = [*HOROCAST, "watch", "periods", "--resume=mark", *graph.flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            wait_for(lambda: process.poll() is not None or (tmp_path / "mark").exists())
            graph.produce(shop.summaries[2:3], "periods")
            assert json.loads(process.stdout.readline()) == shop.summaries[2]
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0 and Bookmark.load(tmp_path / "mark").offsets == {0: 3}


def test_a_reader_that_leaves_early_is_no_error(graph, shop):
    graph.create("forecasts")
    graph.produce(shop.published() * 20, "forecasts")
    command = [*HOROCAST, "watch", "--until-end", *graph.flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline()) == shop.published()[0]
        process.stdout.close()
        assert process.stderr.read() == b""


def test_rejected_records_and_removed_vectors_become_json(graph):
    said = {"topic": "t", "partition": "1", "offset": "9", "exception.message": "not JSON"}
    headers = [(f"__connect.errors.{key}", value.encode()) for key, value in said.items()]
    for kind in ("rejected", "embeddings"):
        graph.create(kind)
    with graph.producer() as producer:
        producer.send(graph.topic("rejected"), b"\xff\n", headers=headers).get(60)
        producer.send(graph.topic("embeddings"), None, key=b'["user","ann"]').get(60)
    (rejected,), (removed,) = (watch(graph, k, "--until-end") for k in ("rejected", "embeddings"))
    assert (
        rejected["record"] == "\\xff\n" and LINES["rejected"](rejected) == "t, offset 9: not JSON"
    )
    assert LINES["embeddings"](removed) == "ann (user)  removed"


def test_a_terminal_gets_a_line_for_each_record(shop):
    asked = [{"source": "alice"}, {"target": "tea"}, {"target": "tea", "relation": "x"}]
    forward, back, bad = map(LINES["answers"], shop.ask({"relation": "bought"} | q for q in asked))
    assert "alice bought → tea" in forward and back.endswith("bought → tea") and "error" in bad
    assert "alice bought → tea" in LINES["surprises"](shop.surprises[0])
    assert " bought → " in LINES["forecasts"](shop.published()[0])
    assert "20 events  MRR" in LINES["periods"](shop.summaries[-1])
