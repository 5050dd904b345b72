import gc
import random
import sys

import pytest

from tests.streams.intake.driver import DAY, HOUR, TODAY, Stream, at, edge, hours, tick

YEAR = 365 * 24 * HOUR


def test_a_period_closes_once_a_run_has_passed_its_end_and_the_lateness():
    stream = Stream(lateness="1m").put(*hours(at("10:00"), 1))
    for second in range(20):
        stream.put(edge(at("11:00:50") + second), edge("10:59")).wait(1)
        assert bool(stream.closed()) == (second >= 17)
    assert stream.closed() == [(10, 21, 0, 11)]


def test_once_all_is_idle_one_event_in_the_very_next_period_closes_the_open_one():
    stream = Stream(3, interval="1d").put(edge(DAY)).wait()
    for day in range(1, 4):
        assert (
            len(stream.put(edge(DAY + 24 * HOUR * day), partition=day % 3).wait().closed()) == day
        )


def test_silence_serves_for_the_lateness():
    stream = Stream(lateness="1m").put(edge("10:05"), edge("11:00:10")).wait(40)
    assert stream.put(edge("10:59:50")).wait(40).closed() == []
    assert stream.wait(15).closed() == [(10, 2, 0, 11)]


@pytest.mark.parametrize("evidence", [hours(DAY - 1e6, 1, 7), [tick(DAY - 1e6)]])
def test_a_gap_is_crossed_on_a_run_or_a_tick_with_no_empty_periods(evidence):
    stream = Stream().put(edge(DAY - YEAR)).wait().put(edge(DAY - 1e6)).wait(20)
    assert (stream.closed(), stream.intake.held) == ([], 1)
    assert stream.put(*evidence).wait().closed() == [(-365 * 24, 1, 0, -278)]


def test_max_jump_lets_single_events_cross_gaps():
    stream = Stream(max_jump=5).put(edge("10:00"), edge("15:00"), edge("21:00")).wait()
    assert stream.closed() == [(10, 1, 0, 15)]


def test_a_live_event_reaches_the_log_with_the_fetch_that_brings_it():
    stream = Stream(4).wait(1)
    for number in range(20):
        stream.now += 0.5 * number
        assert stream.put(edge(stream.now), partition=number % 4).fetch().learned() == number + 1


def test_one_event_dated_now_follows_a_history_that_a_tick_closed():
    stream = Stream().put(*hours(DAY, 3), tick("03:00")).wait().put(edge(TODAY)).wait()
    assert (stream.learned(), stream.intake.gauges()["closes_at"]) == (10, TODAY + HOUR / 2 + 5)


def test_an_event_after_a_tick_that_has_passed_it_is_late():
    stream = Stream().put(edge("10:00"), tick("11:00"), edge("10:30"), tick("12:00")).fetch()
    assert stream.closed() == [(10, 1, 0, 11), (11, 1, 1, 12)]


def test_partitions_that_are_never_written_do_not_hold_periods_open():
    stream = Stream(3).put(*hours(at("10:00"), 4)).fetch()
    assert stream.closed() == []
    assert stream.wait().closed() == [(10, 3, 0, 11), (11, 3, 0, 12), (12, 3, 0, 13)]


def test_a_partition_of_bad_records_does_not_hold_periods_open():
    stream = Stream(2).put(*hours(at("10:00"), 4))
    for _ in range(7):
        stream.put(b"{oops", partition=1).wait(1)
    assert len(stream.closed()) == 3


def test_a_backlogged_partition_is_never_taken_for_idle():
    stream = Stream(2).put(*hours(DAY, 40)).put(*hours(DAY + 39 * HOUR, 2), partition=1)
    for _ in range(130):
        stream.now += 10
        stream.fetch(1, 100)
    assert (stream.wait().learned(), stream.late(), stream.causes()) == (126, 0, [])


@pytest.mark.parametrize("transaction", [False, True])
def test_after_idling_the_first_partition_to_be_read_closes_nothing_alone(transaction):
    stream = Stream(4).put(edge(DAY - YEAR)).wait(60)
    year = hours(DAY - YEAR, 400)
    stream.in_transaction = {1, 2, 3} if transaction else set()
    stream.put(*year[::4]).wait(30 if transaction else 3)
    stream.in_transaction = set()
    for number in (1, 2, 3):
        stream.put(*year[number::4], partition=number).fetch()
    assert (stream.wait().learned(), stream.late(), len(stream.closed())) == (1201, 0, 399)


@pytest.mark.parametrize("pause", [2, 4.4, 4.7, 4.9, 5.2, 5.5, 9])
@pytest.mark.parametrize("polling", [0.1, 10])
def test_bursts_that_reach_the_partitions_one_by_one_are_never_late(pause, polling):
    stream = Stream(4)
    for burst in range(3):
        events = hours(DAY + 20 * burst * HOUR, 20, 4)
        for number in range(4):
            stream.put(*events[number::4], partition=number).fetch()
            stream.now += 0.2
        for _ in range(int(pause / polling)):
            stream.now += polling
            stream.fetch()
        stream.now += pause % polling
    assert (stream.wait().learned(), stream.late()) == (240, 0)


def test_a_trickle_on_one_partition_does_not_keep_the_others_awake():
    stream = Stream(2)
    for event in hours(DAY, 20, 1):
        stream.put(event).wait(2)
    assert len(stream.closed()) == 11


def test_one_event_from_today_beside_a_backlog_spoils_nothing():
    stream = Stream(2).put(edge(TODAY - 10)).put(*hours(TODAY - YEAR, 300), partition=1)
    for _ in range(100):
        stream.now += 1
        stream.fetch(1, 10)
    assert (stream.wait().learned(), stream.late(), stream.causes()) == (900, 0, [])


def test_a_stray_alone_in_its_partition_is_held_until_the_rest_catch_up():
    stream = Stream(2).put(*hours(at("10:00"), 2)).put(edge(DAY + 40 * HOUR), partition=1)
    stream.put(tick("12:00"), partition=1).wait(20)
    assert (stream.learned(), stream.causes(), stream.intake.held) == (6, [], 1)
    stream.put(*hours(at("12:00"), 30)).wait()
    assert (stream.learned(), stream.late(), stream.causes()) == (97, 0, [])


def test_a_silent_live_stream_closes_by_the_wall_clock_and_reports_empty_periods():
    stream = Stream(interval="30s").put(edge(TODAY + 1)).wait(34)
    assert stream.closed() == []
    assert [period[1] for period in stream.wait(1).closed()] == [1]
    assert [period[1] for period in stream.wait(60).closed()] == [1, 0, 0]


def test_a_paused_backfill_does_not_jump_to_today():
    stream = Stream().put(*hours(at("10:00"), 2)).wait(60).put(*hours(at("11:30"), 2)).wait()
    assert stream.closed() == [(10, 3, 0, 11), (11, 6, 0, 12)]


def test_no_event_moves_the_watermark_past_the_wall_clock():
    stream = Stream().put(edge(TODAY), edge(TODAY + 3 * HOUR)).wait().put(edge(TODAY + 7)).wait()
    assert (stream.closed(), stream.learned()) == ([], 2)
    stream.now += 3 * HOUR
    assert (stream.wait().learned(), stream.late()) == (3, 0)


def test_equal_times_split_across_batches_are_all_kept():
    stream = Stream().put(*[edge("10:00")] * 40, tick("11:00"))
    assert stream.fetch(15).fetch(15).fetch(15).closed() == [(10, 40, 0, 11)]


def test_a_straggler_is_on_time_while_another_partition_keeps_its_period_open():
    stream = Stream(2).put(*hours(at("10:00"), 1, 10), partition=1)
    stream.put(*hours(at("10:00"), 4), edge("10:30")).fetch().wait()
    assert stream.closed()[0] == (10, 14, 0, 11)


def test_a_tick_waits_for_the_other_partitions():
    stream = Stream(2).put(edge("10:05"), tick("11:00")).put(edge("10:10"), partition=1).fetch()
    assert stream.closed() == []
    assert stream.put(tick("11:00"), partition=1).fetch().closed() == [(10, 2, 0, 11)]


def test_a_period_that_a_tick_opened_is_closed_empty():
    stream = Stream().put(edge("10:05"), tick("11:00"), edge("15:10"), tick("16:00")).fetch()
    assert stream.closed() == [(10, 1, 0, 11), (11, 0, 0, 15), (15, 1, 0, 16)]


def test_a_tick_far_past_the_wall_clock_is_rejected():
    stream = Stream().put(edge(TODAY), tick(TODAY + 2 * HOUR), tick(TODAY + HOUR / 2)).fetch()
    assert (stream.causes(), len(stream.closed())) == (["future_tick"], 1)


def test_seconds_and_milliseconds_name_the_same_instant():
    stream = Stream().put(edge(1700000000), edge(1700000000000), edge("1700000000")).wait()
    assert [t for e in stream.entries if e.edges for t in e.edges.time] == [1700000000] * 3


def test_days_follow_the_time_zone_across_a_clock_change():
    spring = at("00:00") + 26 * 24 * HOUR
    stream = (
        Stream(interval="1d", timezone="Europe/Berlin").put(*hours(spring - HOUR, 73, 1)).wait()
    )
    assert [period[1] for period in stream.closed()] == [24, 23, 24]


def test_plain_steps_start_at_zero_and_close_with_no_lateness():
    stream = Stream(interval="1").put(*(edge(step) for step in (0, 0, 1, 2))).wait()
    boundaries = [(e.period, e.boundary.next_period) for e in stream.entries if e.boundary]
    assert boundaries == [(0, 1), (1, 2)]


def test_hours_of_idling_leave_nothing_behind():
    stream = Stream(4).put(edge("10:00"), edge("11:00")).wait()

    def held_after(fetches):
        for _ in range(fetches):
            stream.now += 60
            stream.fetch().entries.clear()
        gc.collect()
        return sys.getallocatedblocks()

    before = held_after(100)
    assert held_after(600) - before < 200


@pytest.mark.parametrize("seed", range(25))
def test_any_fetching_and_any_restarts_give_the_same_periods(seed):
    rng = random.Random(seed)
    partitions, time, expected = rng.randint(1, 4), DAY, {}
    stream = Stream(partitions, lateness="2m")
    for number in range(150):
        time += rng.choice([0, 30, 30, 600, 3 * HOUR])
        shaken = time - rng.uniform(0, 120)
        stream.put(edge(shaken, f"n{number}"), partition=rng.randrange(partitions))
        hour = (shaken - DAY) // HOUR
        expected[hour] = expected.get(hour, 0) + 1
        if rng.random() < 0.05:
            stream.put(b"[]", partition=rng.randrange(partitions))
    for number in range(partitions):
        stream.put(tick(DAY + (max(expected) + 1) * HOUR), partition=number)

    checkpoint = None
    while stream.positions != list(map(len, stream.logs)):
        stream.now += rng.choice([0, 1, 7])
        stream.fetch(*(rng.randrange(25) for _ in range(partitions)))
        if rng.random() < 0.2:
            checkpoint = stream.intake.export()
        if rng.random() < 0.15:
            stream.restart(checkpoint)
            checkpoint = None  # a restore takes the arrays over

    periods = stream.wait().closed()
    assert {start: events for start, events, _, _ in periods if events} == expected
    assert [period[3] for period in periods[:-1]] == [period[0] for period in periods[1:]]
    assert stream.late() == 0
    assert [name for name, _, _ in stream.graph()] == sorted(f"n{i}" for i in range(150))
    assert len(stream.rejections) == sum(map(len, stream.logs)) - 150 - partitions
