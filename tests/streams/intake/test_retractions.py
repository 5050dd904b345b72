import random

import pytest

from tests.streams.intake.driver import HOUR, TODAY, Stream, at, edge, tick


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
    assert stream.intake.export()["scribe"]["registrar"]["directory"]["names"].count(None) == 2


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


@pytest.mark.parametrize("seed", range(20))
def test_any_mix_of_ops_matches_a_plain_reading_of_the_rules(seed):
    rng = random.Random(seed)
    stream, standing, latest = Stream().put(tick("10:00")), [], {}
    for number in range(200):
        source, target, name = rng.choice("abcd"), rng.choice("abcd"), rng.choice([None, *"xyz"])
        key, kind = (name, source, target), rng.choice(["add"] * 6 + ["delete"] * 3 + ["forget"])
        if kind == "forget":
            stream.put(forget(source))
            standing = [each for each in standing if source not in each[1:]]
            continue
        time = {"time": at("10:00") + 100 * number} if kind == "add" else {}
        stream.put({"op": kind, "source": source, "target": target, "id": name} | time)
        if not name or latest.get(key) != kind:
            if kind == "add":
                standing.append(key)
            else:
                standing = [e for e in standing if e[1:] != key[1:] or name not in (None, e[0])]
        latest[key] = kind
        if rng.random() < 0.1:
            stream.fetch()
            if rng.random() < 0.5:
                stream.restart(stream.intake.export() if rng.random() < 0.5 else None)
    stream.put(tick("20:00")).wait()
    assert stream.graph() == sorted((source, "link", target) for _, source, target in standing)
