import random

import pytest

from horocast.streams.intake.health import explain
from tests.streams.intake.driver import DAY, HOUR, TODAY, Stream, edge, hours, tick


def open_transaction(stream, second):
    stream.in_transaction = {1}
    stream.put(edge(DAY + 600 * second))


def lagging_partition(stream, second):
    stream.put(edge(DAY + 600 * second)).put(edge(DAY + 1), partition=1)


def unsorted(stream, second):
    rng = random.Random(second)
    stream.put(*(edge(DAY + rng.uniform(0, 99) * HOUR) for _ in range(40)))


def gap(stream, second):
    stream.put(*[edge(DAY + 50 * HOUR)] * (second == 0))


def fast_clock(stream, second):
    stream.put(edge(stream.now + 3 * HOUR))


@pytest.mark.parametrize(
    ("traffic", "reason", "words"),
    [
        (open_transaction, "transaction", "partition 1 of t"),
        (lagging_partition, "partition", "partition 1 of t"),
        (unsorted, "unsorted", "out of time order"),
        (gap, "gap", "2026-03-04T02:00:00Z"),
        (fast_clock, "future", "--timezone"),
    ],
)
def test_a_stalled_stream_says_why_once_in_the_log_and_in_a_gauge(traffic, reason, words, caplog):
    stream = Stream(2).put(*hours(DAY, 1)).wait()
    for second in range(60):
        traffic(stream, second)
        stream.wait(1)
    gauges = stream.intake.gauges()
    assert [key for key in gauges if key.startswith("stalled") and gauges[key]] == [
        f"stalled:{reason}"
    ]
    (line,) = caplog.messages
    assert words in line
    assert line.startswith(explain(gauges))


def test_a_stream_that_is_mostly_late_says_so_until_it_is_not(caplog):
    stream = Stream().put(edge("10:00"), tick("20:00")).wait()
    stream.put(*hours(DAY, 10), *hours(DAY + 20 * HOUR, 1, 10)).wait()
    assert stream.intake.gauges()["late_ratio"] == 30 / 41
    assert "most events are late (73%)" in caplog.text
    for _ in range(3):
        stream.put(*[edge("20:30")] * 20).wait(60)
    assert explain(stream.intake.gauges()) is None


@pytest.mark.parametrize("behind", [0, 900])
def test_periods_go_on_closing_meanwhile(behind):
    stream = Stream(interval="10s").put(*[edge(TODAY - behind)] * 8).wait(20)
    for _ in range(60):
        stream.put(edge(stream.now - behind), *[edge(stream.now - HOUR)] * 9).wait(1)
    assert len(stream.closed()) >= 5
    assert "most events are late" in explain(stream.intake.gauges())


def test_time_waits_for_a_live_stream_that_suddenly_falls_behind():
    stream = Stream(interval="10s").put(*[edge(TODAY)] * 8).wait(20)
    for _ in range(120):
        stream.put(edge(stream.now - 40)).wait(1)
    assert stream.late() <= 40


def test_healthy_streams_say_nothing(caplog):
    paused = (
        Stream(2).put(*hours(DAY, 9), edge(DAY + 900 * HOUR), *hours(DAY + 9 * HOUR, 1)).wait(90)
    )
    live = Stream(2, interval="1m")
    for second in range(150):
        live.put(edge(live.now), *[edge(TODAY + 900 * HOUR)] * (second % 40 == 0)).wait(1)
    assert (explain(paused.intake.gauges()), explain(live.wait(90).intake.gauges())) == (None, None)
    assert caplog.messages == []
