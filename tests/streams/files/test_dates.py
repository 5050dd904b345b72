import re

import pytest

from horocast.streams.errors import HorocastError
from horocast.streams.events.periods import Calendar
from horocast.streams.files import text
from tests.streams.files.reading import DAYS, causes, read


def table(*times):
    return "source;target;time\n" + "".join(f"a;b;{time}\n" for time in times)


def labels(rows):
    return [DAYS.label(row["time"]) for row in rows]


@pytest.mark.parametrize(
    "time",
    [
        "2026/03/14 21:05",
        "2026-3-14 21:05:00",
        "2026-03-14 21:05:00 UTC",
        "2026-03-14 22:05:00 +0100",
        "14.03.2026 21:05",
        "14/03/2026, 21:05:00,000",
        "3/14/2026 9:05 PM",
        "3/14/26 21:05",
        "14-Mar-26 21:05",
        "March 14th, 2026 at 9:05 p.m.",
        "Sat, 14 Mar 2026 21:05:00 GMT",
        "Sat Mar 14 16:05:00 -0500 2026",
        "14/Mar/2026:14:05:00 -0700",
    ],
)
def test_common_spellings(tmp_path, time):
    assert labels(read(tmp_path / "f", table(time))) == ["2026-03-14T21:05:00Z"]


def test_no_offset_means_the_timezone(tmp_path):
    rows = read(tmp_path / "f", table("14 Mar 2026 12:30 AM"), Calendar("1d", "Europe/Berlin"))
    assert labels(rows) == ["2026-03-13T23:30:00Z"]


@pytest.mark.parametrize(("last", "first"), [("13/05/2026", "04-03"), ("05/13/2026", "03-04")])
def test_a_late_row_settles_the_order(tmp_path, monkeypatch, last, first):
    monkeypatch.setattr(text, "BLOCK", 100)
    rows = read(tmp_path / "f", table(*["03/04/2026"] * 50, last))
    assert labels(rows) == [f"2026-{first}T00:00:00Z"] * 50 + ["2026-05-13T00:00:00Z"]


@pytest.mark.parametrize(
    ("times", "day_first"),
    [
        (["03/04/2026"], "2026-04-03T00:00:00Z"),
        (["3.4.2026 21:05:09.5"], "2026-04-03T21:05:09.500000Z"),
        (["03/04/2026 9:05 PM +01:00"], "2026-04-03T20:05:00Z"),
        (["14/03/26"], "2026-03-14T00:00:00Z"),
        (["14/03/2026", "03/14/2026"], "2026-03-14T00:00:00Z"),
    ],
)
def test_an_unsettled_order_gets_a_flag_that_works(tmp_path, times, day_first):
    with pytest.raises(HorocastError, match=re.escape(times[0])) as rejection:
        read(tmp_path / "f", table(*times))
    suggested = re.search("--date-format '(.*?)'", str(rejection.value))[1]
    assert labels(read(tmp_path / "f", date_format=suggested)[:1]) == [day_first]


def test_impossible_dates_and_named_zones_are_bad_rows(tmp_path):
    content = table("14/03/2026", "30/02/2026", "14/03/2026 25:00", "14/03/2026 09:00 CST", "?")
    assert causes(read(tmp_path / "f", content)) == dict.fromkeys([3, 4, 5, 6], "bad_time")
