import random

import numpy as np
import pytest

from horocast.streams.events.mapping import Mapping
from tests.streams.intake.driver import DAY, HOUR, TODAY, Stream, at, edge, hours, spool_early, tick


def delete(**fields):
    return {"op": "delete"} | fields


def forget(source, **fields):
    return {"op": "forget", "source": source} | fields


def after(*records, **settings):
    return Stream(**settings).put(*records).wait()


def test_a_repeated_id_is_dropped_but_another_edge_may_share_it():
    stream = after(edge("10:00", id=1), edge("10:01", id="1"), edge("10:02", target="c", id=1))
    assert stream.graph() == [("a", "link", "b"), ("a", "link", "c")]
    assert stream.intake.counts["repeats"] == 1


@pytest.mark.parametrize("fields", [{}, {"source": "a", "target": "b"}])
def test_add_delete_and_add_again_leaves_the_edge_once(fields):
    add = edge("10:00", relation="r", id="x")
    stream = after(
        add, edge("10:30", "c"), delete(id="x", **fields), delete(id="x", **fields), add, add
    )
    assert stream.graph() == [("a", "r", "b"), ("c", "link", "b")]


def test_a_delete_by_id_takes_that_event_alone_and_one_without_takes_all_so_far():
    twice = edge("10:00", id="x"), edge("10:00", id="y"), edge("10:01", relation="r")
    assert after(*twice, delete(id="x")).graph() == [("a", "link", "b"), ("a", "r", "b")]
    sweep = delete(source="a", target="b")
    assert after(*twice, sweep).graph() == [("a", "r", "b")]
    assert after(*twice, sweep, edge("10:00")).graph() == [("a", "link", "b"), ("a", "r", "b")]


def test_a_delete_that_the_window_cannot_place_is_rejected_not_ignored():
    assert after(edge("10:00", id=0), delete(id="never")).causes() == []
    stream = after(
        *(edge("10:00", id=i) for i in range(6)), delete(id=0), delete(id=5), id_window=3
    )
    assert (stream.causes(), len(stream.graph())) == (["unknown_id"], 5)


def test_forget_erases_one_type_or_all_and_closes_no_period():
    edges = (
        edge("10:00", 1, 1, source_type="user", target_type="movie"),
        edge("10:01", 2, 1, target_type="movie"),
    )
    assert after(*edges, forget(1, source_type="user")).graph() == [("2", "link", "1")]
    stream = after(*edges, forget(1))
    assert (stream.graph(), stream.closed()) == ([], [])
    assert stream.intake.export()["writer"]["registrar"]["directory"]["names"].count(None) == 2


def test_a_forgotten_node_may_return_but_not_by_a_repeat():
    old = edge("10:00", id="x")
    stream = after(old, forget("a"), old, edge("10:05", target="c"))
    assert stream.graph() == [("a", "link", "c")]


def test_a_delete_does_not_reach_the_node_that_reuses_an_id():
    stream = after(edge("10:00", id="x"), forget("a"))
    stream.put(edge("10:00", "z"), delete(id="x")).wait()
    assert stream.graph() == [("z", "link", "b")]
    assert stream.intake.writer.registrar.directory.size == 2


def test_a_forget_alone_on_its_partition_follows_the_backlog_of_the_others():
    stream = Stream(2).put(*(edge(at("10:00") + 600 * i) for i in range(40)))
    stream.put(forget("a"), partition=1)
    for _ in range(10):
        stream.fetch(5, 1)
    assert (stream.wait().learned(), stream.graph()) == (40, [])


def test_a_forget_reaches_an_event_that_is_still_held():
    stream = after(edge("10:00", "c"), edge("10:01")).put(edge(TODAY - 99 * HOUR), forget("a"))
    assert stream.wait().graph() == [("c", "link", "b")]
    assert stream.put(tick(TODAY)).wait().graph() == [("c", "link", "b")]


def test_a_delete_reaches_an_event_that_is_dated_ahead():
    stream = after(edge(TODAY, "c"), edge(TODAY + HOUR, id="x"), delete(id="x"), edge(TODAY, "d"))
    stream.now += 2 * HOUR
    assert stream.wait().graph() == [("c", "link", "b"), ("d", "link", "b")]


def test_past_max_nodes_the_least_recently_seen_go():
    stream = Stream(max_nodes=4).put(tick("10:00"))
    for source, target in ("ab", "cd", "ac", "ec", "ef"):
        stream.put(edge("10:00", source, target)).fetch()
    assert stream.graph() == [("a", "link", "c"), ("e", "link", "c"), ("e", "link", "f")]
    assert stream.intake.writer.registrar.directory.size == 4


def test_a_delete_with_no_id_frees_the_ids_of_the_edges_that_it_takes():
    one, two = edge("10:00", id=1), edge("10:00", id=2)
    stream = after(one, delete(source="a", target="b"), two, delete(id=1))
    assert stream.graph() == [("a", "link", "b")]
    assert len(stream.restart().put(one).wait().graph()) == 2


def test_a_retraction_by_id_gives_the_weight_of_its_edge_even_after_a_restart():
    stream = after(edge("10:00", id=1), edge("10:00", id=2, weight=-4.5), edge("10:00", "c"))
    stream.restart(stream.intake.export())
    stream.put(delete(id=2), delete(id=1), delete(source="c", target="b")).wait()
    (entry,) = (entry for entry in stream.entries if entry.retracted)
    np.testing.assert_equal(entry.retracted_weights, [-4.5, np.nan, np.nan])


def test_a_forget_after_a_wrong_date_applies_at_once_and_leaves_later_events_alone():
    stream = after(*hours(DAY, 1, 10), edge(DAY + 90 * HOUR, "z"), forget("a"))
    assert stream.graph() == []
    assert (stream.put(edge("00:30")).wait().graph(), stream.late()) == ([("a", "link", "b")], 0)


def test_a_forget_on_a_live_stream_reaches_what_waits_on_another_partition():
    stream = (
        Stream(2, interval="10s").put(edge(TODAY)).wait(9).put(edge(TODAY + 9, "c"), partition=1)
    )
    stream.wait(2).put(edge(TODAY + 11)).fetch().put(forget("a"), partition=1)
    assert stream.wait(10).graph() == [("c", "link", "b")]


def test_a_row_s_last_change_stands_even_if_it_is_dated_earlier():
    def change(op, time, target):
        return {"op": op, "after": edge(time, target=target)}

    stream = Stream(mapping=Mapping(format="debezium"))
    stream.put(change("r", "12:00", "old"), change("u", "10:00", "new"), key=b"7")
    assert stream.put(change("r", "11:00", "other"), key=b"8").wait().graph() == [
        ("a", "link", "new"),
        ("a", "link", "other"),
    ]
    assert (stream.intake.held, stream.late()) == (0, 0)


class Reference:
    """The manual's rules, for records that are read one by one."""

    def __init__(self):
        self.edges, self.known = [], set()

    def take(self, record):
        name, triple = record.get("id"), (record.get("source"), record.get("target"))
        if record.get("op") == "forget":
            self.edges = [edge for edge in self.edges if triple[0] not in edge[1:]]
        elif record.get("op") == "delete":

            def spared(edge):
                return name not in (None, edge[0]) or triple not in (edge[1:], (None, None))

            self.edges, self.known = [*filter(spared, self.edges)], {*filter(spared, self.known)}
        elif not name or (name, *triple) not in self.known:
            self.edges.append((name, *triple))
            self.known.add((name, *triple))

    def graph(self):
        return sorted((source, "link", target) for _, source, target in self.edges)


def random_records(rng, count, shuffled):
    """With `shuffled` times, an id is used for one add only: which is the repeat is up to time."""
    for number in range(count):
        source, target, name = rng.choice("abcd"), rng.choice("abcd"), rng.choice([None, *"xyz"])
        time = at("10:00") + 100 * (rng.randrange(count) if shuffled else number)
        own, old = (f"n{number}", f"n{rng.randrange(count)}") if shuffled else (name, name)
        yield rng.choice(
            [edge(time, source, target, id=name and own)] * 8
            + [delete(source=source, target=target, id=name and old)] * 3
            + [delete(id=old or "x"), forget(source)]
        )


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_any_mix_of_ops_matches_a_plain_reading_of_the_rules(seed, shuffled, monkeypatch):
    if seed % 2:
        spool_early(monkeypatch)
    rng, stream, reference = random.Random(seed), Stream().put(tick("10:00")), Reference()
    for record in random_records(rng, 200, shuffled):
        stream.put(record)
        reference.take(record)
        if rng.random() < 0.1:
            stream.wait(rng.choice([0, 0, 2, 6]))
            if rng.random() < 0.5:
                stream.restart(stream.intake.export() if rng.random() < 0.5 else None)
    assert stream.put(tick("20:00")).drain(1000).graph() == reference.graph()
    assert stream.retracted_twice == 0
