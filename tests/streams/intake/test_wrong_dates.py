import random
from datetime import UTC, datetime

import numpy as np
import pytest

from horocast.streams.events.mapping import Mapping
from horocast.streams.state.migrations import intake_1
from tests.streams.intake.driver import DAY, HOUR, TODAY, Stream, edge, hours, tick

YEAR = 365 * 24 * HOUR


def run_live(stream, seconds, behind=0, every=1):
    """Events as they happen, or so many seconds after. Returns them."""
    events = []
    for second in range(seconds):
        if second % every == 0:
            events.append(edge(stream.now - behind))
            stream.put(events[-1], partition=len(events) % len(stream.logs))
        stream.wait(1)
    return events


def test_a_first_event_from_the_future_leaves_a_live_stream_to_the_clock():
    stream = Stream(interval="10s").put(edge(TODAY + 46 * YEAR)).wait(8)
    events = run_live(stream, 30)
    assert len(stream.wait(40).closed()) == 7
    assert (stream.counts(), stream.intake.gauges()["future"]) == (stream.own_periods(events), 1)


@pytest.mark.parametrize("interval", ["10s", "1h", "1d"])
@pytest.mark.parametrize("restart", [False, True])
def test_history_is_on_time_after_a_trial_event_dated_now(interval, restart):
    stream, trial = Stream(2, interval=interval), edge(TODAY)
    assert stream.put(trial).wait(40).learned() == 1
    history = [edge(TODAY - 6 * HOUR * n) for n in range(240, 0, -1)]
    for start in range(0, 240, 80):
        stream.put(*history[start : start + 80 : 2]).put(
            *history[start + 1 : start + 80 : 2], partition=1
        )
        stream.wait(7)
        if restart:
            stream.restart()
    stream.put(tick(stream.now)).wait()
    assert (stream.counts(), stream.late()) == (stream.own_periods([trial, *history]), 0)


@pytest.mark.parametrize("pause", [0, 7])
@pytest.mark.parametrize(("interval", "length"), [("1mo", 31 * 24 * HOUR), ("1h", HOUR)])
def test_an_event_nine_periods_ahead_waits_for_its_own(interval, length, pause):
    start = datetime(2024, 1, 1, tzinfo=UTC).timestamp()
    events = [edge(start + length * n / 4) for n in range(48)]
    events.insert(2, edge(start + 9.1 * length))
    stream = Stream(interval=interval)
    for event in events:
        stream.put(event).wait(pause)
    assert (stream.wait().counts(), stream.late()) == (stream.own_periods(events), 0)


def test_a_backfill_with_two_events_from_the_future_may_pause():
    first, second = hours(DAY, 3), hours(DAY + 2.5 * HOUR, 3)
    stream = Stream().put(*first, *[edge(DAY + 26 * YEAR)] * 2).wait(7).put(*second).wait()
    assert stream.counts() == stream.own_periods(first + second)


def test_an_event_hours_ahead_closes_nothing_when_the_service_has_been_down():
    stream = Stream()
    events = run_live(stream, 3)
    stream.put(edge(TODAY + 8 * HOUR)).wait(1)
    for _ in range(240):
        stream.now += 60
        stream.put(event := edge(stream.now))
        events.append(event)
    assert len(stream.restart().wait().closed()) == 4
    assert (stream.counts(), stream.intake.held) == (stream.own_periods(events), 1)


def test_events_from_next_year_stop_no_partition_and_leave_it_after_an_hour(monkeypatch):
    stream = Stream()
    stream.put(*(edge(TODAY + YEAR + n) for n in range(3000))).drain(1000)
    run_live(stream, 10)
    stream.restart().wait(1)
    gauges = stream.intake.gauges()
    assert (stream.learned(), gauges["held"], gauges["future"], stream.causes()) == (
        10,
        3000,
        3000,
        [],
    )
    stream.now += HOUR
    assert stream.wait(1).causes() == ["future_time"] * 3000
    assert stream.intake.bookmarks["t", 0].first_unread == 3010


@pytest.mark.parametrize("behind", [70, 30, 9])
def test_a_feed_that_is_always_behind_is_not_hurried_by_one_event_dated_now(behind):
    stream = Stream(interval="10s")
    events = run_live(stream, 30, behind)
    stream.put(stray := edge(stream.now))
    events += run_live(stream, 120, behind)
    assert (stream.wait(20).counts(), stream.late()) == (stream.own_periods([stray, *events]), 0)


def test_a_stopped_process_makes_no_event_late():
    stream = Stream(2, interval="5s")
    events = run_live(stream, 20)
    for _ in range(20):
        stream.now += 1
        events.append(edge(stream.now))
    # The first answers after the stop are stale: they show nothing new.
    stream.fetch().put(*events[20:]).fetch()
    events += run_live(stream, 20)
    assert (stream.wait(15).counts(), stream.late()) == (stream.own_periods(events), 0)


def test_a_producer_whose_clock_is_hours_fast_is_followed_as_the_clock_catches_up():
    stream = Stream(interval="10s")
    events = run_live(stream, 120, behind=-60)
    assert (stream.wait(80).counts(), stream.late()) == (stream.own_periods(events), 0)


def test_wrong_dates_that_have_piled_up_make_no_run_when_they_are_read_again():
    stream, events = Stream(), hours(DAY, 60, 10)
    for start in range(0, 500, 40):
        stream.put(*events[start : start + 40], edge(DAY + 500 * HOUR + start)).wait(2)
    stream.wait().restart().wait(10).put(*events[520:]).wait()
    assert (stream.counts(), stream.intake.held) == (stream.own_periods(events), 13)


def test_a_graph_that_was_left_in_the_future_goes_back_to_the_present():
    stuck = Stream(interval="10s")
    stuck.now += 46 * YEAR
    run_live(stuck, 10)
    stuck.now, before = TODAY, stuck.counts()
    events = run_live(stuck.restart(), 30)
    assert stuck.wait(20).counts() == before + stuck.own_periods(events)
    assert stuck.intake.gauges()["closes_at"] < stuck.now + 20


def test_so_does_one_that_the_first_release_saved():
    fresh, period = Stream(), int(TODAY + 46 * YEAR) // HOUR
    writer = fresh.intake.export()["writer"]
    writer["ids"] = {"count": 0, "slots": np.zeros(0, np.uint8), "released": np.zeros(0, int)}
    memo = {"bookmarks": [], "open": period, "live": True, "counts": {}, "topic_ids": {}}
    memo |= {"cutover": None, "history_done": False}
    events = run_live(fresh.restart(intake_1.upgrade({"scribe": writer, "memo": memo}, {})), 3)
    assert (fresh.counts(), fresh.late()) == (fresh.own_periods(events), 0)


def test_a_record_of_several_events_is_learned_once_wherever_a_crash_falls():
    orders = [
        {"source": f"u{n}", "items": [edge(DAY + n * HOUR), edge(TODAY + HOUR)]} for n in range(12)
    ]
    stream = Stream(mapping=Mapping({"time": "items[].time", "target": "items[].target"}))
    for order in orders:
        stream.put(order).wait().restart()
    stream.put({"source": "z", "items": [edge("13:00"), edge(TODAY + YEAR)]}).wait()
    stream.now += HOUR
    stream.restart().wait()
    assert stream.counts() == stream.own_periods(e for order in orders for e in order["items"])
    assert stream.causes() == ["future_time"]


@pytest.mark.parametrize("seed", range(30))
def test_wrong_dates_pauses_restarts_and_partitions_change_no_clean_event_s_period(seed):
    rng = random.Random(seed)
    interval, length = rng.choice([("10s", 10), ("1h", HOUR), ("1d", 24 * HOUR), ("7", 7)])
    time, clean = DAY - 400 * length, []
    for number in range(160):
        time += length * rng.choice([0, 0.05, 0.1, 0.1, 0.3] * 8 + [4])
        clean.append(edge(time, f"n{number}"))
    records = list(clean)
    for place in rng.sample(range(160), rng.randint(1, 5)):
        # One in the very next period is no different from a sparse stream's event.
        ahead = clean[place]["time"] + length * rng.uniform(8, 20)
        wrong = rng.choice([ahead, ahead, TODAY, TODAY + 40 * YEAR, DAY - 20 * YEAR])
        records.insert(rng.choice([0, place, place]), edge(wrong, "wrong"))

    stream, checkpoint = Stream(rng.randint(1, 4), interval=interval), None
    for record in records:
        stream.put(record, partition=rng.randrange(len(stream.logs)))
        if rng.random() < 0.3:
            stream.now += rng.choice([0.1, 0.1, 1, 30])
            stream.fetch(*(rng.randrange(6) for _ in stream.logs))
        if rng.random() < 0.05:
            stream.wait(rng.choice([1, 7]))
            checkpoint = stream.intake.export()
        if rng.random() < 0.03:
            stream.restart(checkpoint)
            checkpoint = None  # a restore takes the arrays over
    for number in range(len(stream.logs)):
        stream.put(tick(time + length), partition=number)

    assert stream.wait().causes() == []
    calendar = stream.settings.calendar
    expected = {event["source"]: [calendar.index(event["time"])] for event in clean}
    assert {
        name: at for name, at in stream.periods_by_source().items() if name != "wrong"
    } == expected
    closed = [entry.period for entry in stream.entries if entry.boundary]
    assert all(closed.count(period) == 1 for (period,) in expected.values())


@pytest.mark.parametrize("seed", range(10))
def test_nor_do_they_on_a_live_stream(seed):
    rng, clean = random.Random(seed), {}
    stream = Stream(rng.randint(1, 3), interval=rng.choice(["5s", "10s", "1m"]))
    behind, rate, down = rng.choice([0, 2, 2, 40]), rng.choice([0.1, 0.5, 3]), 0
    for _ in range(150):
        stream.now += 1
        for _ in range(int(rate + rng.random())):
            clean[name := f"n{len(clean)}"] = time = stream.now - behind
            stream.put(edge(time, name), partition=rng.randrange(len(stream.logs)))
        if rng.random() < 0.02:
            wrong = stream.now + rng.choice([-YEAR, 90, 9 * HOUR, 40 * YEAR])
            stream.put(edge(wrong, "wrong"), partition=rng.randrange(len(stream.logs)))
        down = down - 1 if down else 20 * (rng.random() < 0.02)
        if down == 1 and rng.random() < 0.5:
            stream.restart()
        if not down:
            stream.fetch()
    stream.wait().put(tick(stream.now - behind)).wait()
    periods, index = stream.periods_by_source(), stream.settings.calendar.index
    assert {name: periods[name] for name in clean} == {n: [index(t)] for n, t in clean.items()}
