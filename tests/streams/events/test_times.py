from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pytest

from horocast.streams.errors import HorocastError
from horocast.streams.events.periods import Calendar
from horocast.streams.events.times import parse_time, parse_time_flag, parse_times

DAYS, BERLIN, STEPS = Calendar("1d"), Calendar("1d", "Europe/Berlin"), Calendar("1")
INSTANT = 1_700_000_000
SPELLINGS = [
    "2023-11-14T22:13:20Z",
    "2023-11-14t22:13:20z",
    "2023-11-14 22:13:20",
    "2023-11-14T23:13:20+01:00",
    "2023-11-14T17:13:20.000-0500",
    "2023-11-14T22:13:20.000000999Z",
    "20231114T221320Z",
    " 1700000000 ",
    "1700000000",
    "1700000000.0",
    "1.7e9",
    "1700000000000",
    "1700000000000000",
    "1700000000000000999",
]
BAD = ["soon", "", "nan", "inf", "1e999", "-5", "9" * 30, "2026-02-30", "2100-02-29", "0001-01-01"]


def test_spellings_agree_alone_and_mixed():
    assert {parse_time(text, DAYS) for text in SPELLINGS} == {INSTANT}
    times, errors = parse_times(pa.array(SPELLINGS), DAYS)
    assert (set(times), errors) == ({INSTANT}, {})


@pytest.mark.parametrize("good", SPELLINGS)
def test_bad_values_spare_their_neighbours(good):
    times, errors = parse_times(pa.array([good, None, *BAD, good]), DAYS)
    assert times[0] == times[-1] == INSTANT
    assert np.isnan(times[1:-1]).all()
    assert list(errors) == list(range(2, 2 + len(BAD)))
    assert "'soon'" in errors[2]


@pytest.mark.parametrize(
    "values",
    [
        pa.array([INSTANT, INSTANT * 10**3, INSTANT * 10**6, INSTANT * 10**9]),
        pa.array([float(INSTANT), INSTANT * 1e3]),
        pa.array([INSTANT], pa.int32()),
        pa.array([INSTANT * 10**9], pa.timestamp("ns", "Asia/Tokyo")),
        pa.array([datetime(2023, 11, 14, 23, 13, 20)]),
    ],
)
def test_typed_columns(values):
    assert set(parse_times(values, BERLIN)[0]) == {INSTANT}


def test_no_offset_means_the_timezone():
    texts = [
        "2026-01-01",
        "2026-07-01T12:00",
        "2026-10-25T02:30",
        "2026-07-01T12:00Z",
        "2026-W02-1",
    ]
    assert [BERLIN.label(time) for time in parse_times(pa.array(texts), BERLIN)[0]] == [
        "2025-12-31T23:00:00Z",
        "2026-07-01T10:00:00Z",
        "2026-10-25T00:30:00Z",
        "2026-07-01T12:00:00Z",
        "2026-01-04T23:00:00Z",
    ]
    assert parse_times(pa.array([date(2026, 1, 1)]), BERLIN)[0] == parse_time(texts[0], BERLIN)


@pytest.mark.parametrize(
    "text", ["2023-11-14T23:59:59.999999999Z", "1700006399.999999999", "1700006399999999999"]
)
def test_rounding_never_crosses_a_period_end(text):
    assert DAYS.label(parse_time(text, DAYS)) == "2023-11-14T23:59:59.999999Z"


def test_fractions_survive():
    times, _ = parse_times(pa.array([1700000000.123, 1700000000123.0]), DAYS)
    assert {DAYS.label(time) for time in times} == {"2023-11-14T22:13:20.123000Z"}


@pytest.mark.parametrize(
    ("number", "flag"),
    [
        (2014, "--date-format %Y "),
        (20140131, "--date-format %Y%m%d "),
        (201401311200, "--date-format %Y%m%d%H%M "),
        (17, "--interval 1 "),
        (0, "--time-unit"),
    ],
)
def test_a_number_that_is_no_unix_time_names_the_flag(number, flag):
    for value in (number, str(number)):
        times, errors = parse_times(pa.array([value]), DAYS)
        assert np.isnan(times[0])
        assert flag in errors[0]


def test_the_unit_can_be_given():
    assert parse_times(pa.array([0, -1500, 17]), DAYS, "ms")[0].tolist() == [0, -1.5, 0.017]
    with pytest.raises(HorocastError, match="years 1000 to 2499"):
        parse_time("1700000000000", DAYS, "s")
    with pytest.raises(HorocastError, match="--time-unit"):
        parse_time("1", DAYS, "days")


def test_a_bad_time_in_a_flag_names_the_flag():
    assert parse_time_flag("--cutover", SPELLINGS[0], DAYS, None) == INSTANT
    with pytest.raises(HorocastError, match=r"^--cutover takes a time like .*, not '1/2/26'$"):
        parse_time_flag("--cutover", "1/2/26", DAYS, None)


def test_a_date_format_is_strict():
    texts = [
        "03/04/2026",
        "2/3/2026",
        "30/02/2026",
        "31/04/2026",
        "2026-04-03",
        "2026-04-03T00:00Z",
    ]
    times, errors = parse_times(pa.array(texts), DAYS, date_format="%d/%m/%Y")
    labels = [DAYS.label(time)[:10] for time in times[[0, 1, 5]]]
    assert labels == ["2026-04-03", "2026-03-02", "2026-04-03"]
    assert list(errors) == [2, 3, 4]
    for number, spelling, day in [(20140131, "%Y%m%d", "2014-01-31"), (2014, "%Y", "2014-01-01")]:
        times, _ = parse_times(pa.array([number]), BERLIN, date_format=spelling)
        assert times[0] == parse_time(day, BERLIN)


def test_plain_steps_pass_through():
    times, errors = parse_times(pa.array(["0", "-3", "2014", "2.5", "2026-01-01", "1e30"]), STEPS)
    assert times[:4].tolist() == [0, -3, 2014, 2.5]
    assert list(errors) == [4, 5]
    assert "--interval 1d" in errors[4]
