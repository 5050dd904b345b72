from datetime import datetime

import numpy as np
import pytest

from horocast.streams.errors import HorocastError
from horocast.streams.events.periods import NO_PERIOD, Calendar


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("interval", "zone", "time", "start", "end"),
    [
        ("30s", "UTC", "2026-03-01T09:30:45Z", "2026-03-01T09:30:30Z", "2026-03-01T09:31:00Z"),
        ("1d", "UTC", "1969-12-31T23:59:59Z", "1969-12-31T00:00:00Z", "1970-01-01T00:00:00Z"),
        ("1w", "UTC", "2026-03-01T09:30:00Z", "2026-02-23T00:00:00Z", "2026-03-02T00:00:00Z"),
        ("1mo", "UTC", "2024-02-29T23:59:59Z", "2024-02-01T00:00:00Z", "2024-03-01T00:00:00Z"),
        ("3mo", "UTC", "2026-05-10T00:00:00Z", "2026-04-01T00:00:00Z", "2026-07-01T00:00:00Z"),
        ("1y", "Asia/Tokyo", "2025-12-31T15:00Z", "2025-12-31T15:00:00Z", "2026-12-31T15:00:00Z"),
        ("1w", "Asia/Tokyo", "2026-03-01T15:00Z", "2026-03-01T15:00:00Z", "2026-03-08T15:00:00Z"),
        ("1h", "Asia/Kolkata", "2026-03-01T09:00Z", "2026-03-01T08:30:00Z", "2026-03-01T09:30:00Z"),
    ],
)
def test_periods_align_to_the_calendar(interval, zone, time, start, end):
    calendar = Calendar(interval, zone)
    index = calendar.index(at(time))
    assert calendar.label(calendar.start(index)) == start
    assert calendar.label(calendar.start(index + 1)) == end


@pytest.mark.parametrize(
    ("interval", "time", "hours"),
    [
        ("1d", "2026-03-29T12:00Z", 23),
        ("1d", "2026-10-25T12:00Z", 25),
        ("6h", "2026-10-25T01:00Z", 7),
        ("1h", "2026-10-25T00:30Z", 1),
        ("1h", "2026-10-25T01:30Z", 1),
    ],
)
def test_a_clock_change_stretches_only_long_periods(interval, time, hours):
    calendar = Calendar(interval, "Europe/Berlin")
    index = calendar.index(at(time))
    assert calendar.start(index + 1) - calendar.start(index) == hours * 3600


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "America/Sao_Paulo", "Pacific/Apia"])
@pytest.mark.parametrize("interval", ["15m", "90m", "2h", "1d", "2w", "1mo", "1y", "0.1", "7"])
def test_every_time_lies_in_its_period(interval, zone):
    calendar = Calendar(interval, zone)
    changes = [at(f"2011-{day}T00:00Z") for day in ("03-27", "10-16", "10-30", "12-30")]
    times = np.add.outer(changes, np.arange(-48, 48) * 1800.0).ravel()
    times = np.concatenate([times, times - 1e-6, np.random.default_rng(0).uniform(-2e9, 4e9, 200)])
    indices = calendar.indices(times)
    assert indices.tolist() == [calendar.index(time) for time in times]
    for index, time in zip(indices, times, strict=True):
        assert calendar.start(index) <= time < calendar.start(index + 1)


def test_plain_steps():
    calendar = Calendar("0.1")
    assert calendar.steps
    assert calendar.indices(np.array([0.3, -0.05, np.nan])).tolist() == [3, -1, NO_PERIOD]
    assert [repr(calendar.label(calendar.start(i))) for i in (3, 20)] == ["0.3", "2"]


def test_durations():
    calendar = Calendar("1h")
    texts = ["5", "500ms", "1.5h", "2w"]
    assert [calendar.duration(text) for text in texts] == [5, 0.5, 5400, 1_209_600]
    assert Calendar("1").duration("30") == 30
    with pytest.raises(HorocastError, match="plain steps"):
        Calendar("1").duration("30d")
    with pytest.raises(HorocastError, match="not a duration"):
        calendar.duration("-5s")


@pytest.mark.parametrize("interval", ["", "0", "0d", "-1", "1.5d", "1M", "nan", "5ms", "999y"])
def test_a_bad_interval_is_refused(interval):
    with pytest.raises(HorocastError, match="--interval"):
        Calendar(interval)


@pytest.mark.parametrize("zone", ["Mars/Olympus", "Europe", "../UTC", ""])
def test_a_bad_timezone_is_refused(zone):
    with pytest.raises(HorocastError, match="--timezone"):
        Calendar("1d", zone)
