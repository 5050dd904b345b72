"""Files and Python go by the same rule as topics."""

import random
from datetime import UTC, datetime

import pytest

from horocast.api.frames import opened
from horocast.streams.events.mapping import Mapping
from horocast.streams.state import checkpoints
from tests.streams.intake.driver import DAY, HOUR, TODAY, Stream, edge, hours

YEAR = 365 * 24 * HOUR


class Fed(Stream):
    def feed(self, *events):
        with opened(list(events), Mapping(), self.settings.calendar) as (files, _):
            for batch in files.batches(16):
                self.follow(self.intake.take_table(batch))
        return self.follow(self.intake.end_feed())

    def close(self):
        return self.follow(self.intake.close_open())

    def follow(self, taken):
        self.entries += taken.entries
        self.rejections += taken.rejections
        return self

    def reload(self, path):
        checkpoints.save(path, self.intake.export())
        return self.restart(checkpoints.load(path))


def test_a_row_from_far_in_the_future_is_rejected_and_later_feeds_are_on_time():
    first, second = hours(DAY, 3), hours(DAY + 3 * HOUR, 2)
    graph = Fed().feed(*first, edge(DAY + 36 * YEAR)).feed(*second).close()
    assert (graph.counts(), graph.causes()) == (graph.own_periods(first + second), ["future_time"])
    assert len(graph.closed()) == 5


def test_a_row_just_ahead_of_the_clock_waits_for_it():
    graph = Fed(interval="10s").feed(edge(TODAY + 1), edge(TODAY + 12))
    assert (graph.learned(), graph.closed(), graph.causes()) == (1, [], [])
    graph.now += 15
    assert graph.feed(edge(graph.now)).learned() == 3


@pytest.mark.parametrize("closing", [False, True])
def test_a_january_event_dated_october_makes_no_other_late(closing, tmp_path):
    def month(number):
        return [edge(datetime(2024, number, day, tzinfo=UTC).timestamp()) for day in range(1, 20)]

    graph = Fed(interval="1mo").feed(*month(1), month(10)[0])
    assert (graph.intake.held, graph.closed()) == (1, [])
    for number in range(2, 13):
        graph = (
            (graph.close() if closing else graph).reload(tmp_path / "saved").feed(*month(number))
        )
    events = [month(10)[0], *(event for number in range(1, 13) for event in month(number))]
    assert (graph.counts(), graph.late()) == (graph.own_periods(events), 0)


def test_history_is_on_time_after_a_trial_event():
    history = [edge(TODAY - 24 * HOUR * n) for n in range(60, 0, -1)]
    graph = Fed(interval="1d").feed(edge(TODAY)).feed(*history)
    assert [period[1:3] for period in graph.close().closed()] == [(1, 0)] * 61


def test_a_small_or_sparse_graph_takes_each_feed_whole():
    graph = Fed(interval="1")
    for step in range(0, 100, 5):
        assert graph.feed(edge(step)).learned() == step // 5 + 1


def test_an_event_dated_now_is_taken_at_once_by_a_live_graph():
    graph = Fed(interval="10s").feed(*[edge(TODAY)] * 10)
    graph.now += HOUR
    assert graph.feed(edge(graph.now)).learned() == 11


def test_files_that_are_the_only_input_hold_nothing_back():
    graph, events = Fed(), [*hours(DAY, 2, 10), edge("09:00"), edge("09:30"), edge("20:00")]
    with opened(events, Mapping(), graph.settings.calendar) as (files, _):
        for count, batch in enumerate(files.batches(1), 1):
            assert graph.follow(graph.intake.take_table(batch, only_input=True)).learned() == count
    assert graph.counts() == graph.own_periods(events)


def test_closing_takes_in_what_is_held_and_closing_again_does_nothing():
    graph = Fed().feed(*hours(DAY, 2, 10), edge("09:00")).close().close()
    assert graph.closed() == [(0, 10, 0, 1), (1, 10, 0, 9), (9, 1, 0, 10)]


def test_a_forget_does_not_wait_behind_a_wrong_date():
    forget = {"op": "forget", "source": "a"}
    graph = Fed().feed(*hours(DAY, 2, 10), edge("09:00"), edge("09:01", "c"), forget)
    assert (graph.graph(), graph.intake.held) == ([], 1)
    assert graph.close().graph() == [("c", "link", "b")]


def test_feeds_that_are_mostly_late_are_reported(caplog):
    Fed().feed(*hours(DAY + 9 * HOUR, 3)).feed(*hours(DAY, 9))
    assert "most events are late (75%)" in caplog.text


@pytest.mark.parametrize("seed", range(10))
def test_wrong_dates_in_any_feeds_change_no_clean_event_s_period(seed, tmp_path):
    rng = random.Random(seed)
    clean = [edge(DAY + 600 * number, f"n{number}") for number in range(200)]
    records = list(clean)
    for place in rng.sample(range(8, 200), 4):
        ahead = clean[place]["time"] + HOUR * rng.uniform(12, 30)
        records.insert(place, edge(rng.choice([ahead, TODAY, TODAY + YEAR]), "wrong"))
    graph = Fed()
    while records:
        size = rng.choice([1, 3, 40])
        graph.feed(*rng.sample(records[:size], len(records[:size])))
        records = records[size:]
        if rng.random() < 0.2:
            graph.reload(tmp_path / "saved")
    periods, index = graph.periods_by_source(), graph.settings.calendar.index
    assert [periods[event["source"]] for event in clean] == [[index(e["time"])] for e in clean]
