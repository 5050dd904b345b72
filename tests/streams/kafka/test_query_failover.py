"""Several forecasters share the queries. With no model and no events, they do nothing else."""

from itertools import count

from horocast.streams.kafka.progress import Progress, Split
from horocast.streams.kafka.query_shares import QueryShare, share_of
from horocast.streams.kafka.records import Record
from tests.streams.kafka.running import COUNTS, Running


def test_each_query_is_answered_once_as_forecasters_come_and_go(graph):
    ids, asked = count(), []

    def forecaster(shard):
        return Running(graph, *COUNTS, "--role=forecaster", f"--shard={shard}")

    def ask(service):
        asked.extend(new := [next(ids) for _ in range(20)])
        graph.produce([{"id": number, "source": "a"} for number in new], "queries")
        assert sorted(answer["id"] for answer in service.values("answers", len(asked))) == asked

    with forecaster("0/1") as only:
        ask(only)
    with forecaster("0/2") as first:
        with forecaster("1/2").until_ready() as second:
            ask(first)
            assert second.until(lambda: second.gauge("queries", "answers"))
        ask(first)  # all by itself
        with forecaster("1/2").until_ready() as second:
            ask(first)
            assert second.until(lambda: second.gauge("queries", "answers"))
    with forecaster("0/1") as only:
        ask(only)


def test_new_shares_skip_just_what_the_old_ones_had_answered():
    stopped = [[("q", 0, 10)], [("q", 0, 30)]]
    split = Split("new", 3, stopped[0], [stopped])
    shares = [QueryShare(number, split, Progress()) for number in range(3)]
    for offset in range(10, 40):
        owed = sum(share.owes(Record("q", 0, offset, 0, None, None)) for share in shares)
        assert owed == (offset >= 30 or share_of(offset, 2) == 0)
    shares[1].offsets["q", 0] = 30
    assert shares[0].progress().earlier and not shares[1].progress().earlier
