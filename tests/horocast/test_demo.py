"""`horocast demo`, on two days of the real flights."""

import re

import pytest

from benchmarks.harness.graphs import Graph
from horocast import HorocastError
from tests.horocast.pages import run

DEMO = ("demo", "--days=2", "--max-forecasts=50", "--threads=1", "--http=127.0.0.1:0")
FLIGHTS = [838, 935]  # those that took off on 1 and 2 January 2013


def check(output):
    days = re.findall(r"^2013-01-0\dT05.* (\d+) events  MRR (\S+) \(\w+ (\S+)\)", output, re.M)
    assert [int(day[0]) for day in days] == FLIGHTS
    assert float(days[1][1]) > 0.1 and float(days[1][2]) > 0.1
    assert len(re.findall(r"tomorrow: N\w+ from_(?:EWR|JFK|LGA) → [A-Z]{3} \d+%", output)) == 4
    assert "The page is at http://127.0.0.1:" in output and "1,773 flights" in output
    assert "\x1b" not in output


def test_it_shows_forecasts_and_accuracy_and_ends_when_piped():
    check(run(*DEMO).stdout)


def test_the_planted_flight_is_labelled_and_found():
    planted = re.findall(r"odd: N\w+ from_LGA → (\w+) .*\[(.*)\]", run(*DEMO, "--days=7").stdout)
    assert planted == [("HNL", "planted-1")]


def test_it_does_the_same_through_kafka(kafka_installed):
    check(run(*DEMO, "--kafka").stdout)


def test_a_missing_java_is_named(tmp_path):
    with pytest.raises(HorocastError, match="needs Java"):
        run(*DEMO, "--kafka", env={"JAVA_HOME": str(tmp_path)})


def test_it_feeds_a_broker_that_is_named_on_the_command_line_alone(broker, prefix, tmp_path):
    with Graph(broker.address, prefix, tmp_path) as graph:
        assert "MRR" in run(*DEMO, "--days=1", env={"HOROCAST_BROKER": broker.address}).stdout
        assert "MRR" not in run(*DEMO, *graph.flags, "--pace=0").stdout
        events = graph.values("events")
    assert len(events) == sum(FLIGHTS)
    assert events[0] == {
        **{"source": "N14228", "relation": "from_EWR", "target": "IAH"},
        **{"source_type": "aircraft", "target_type": "airport", "time": "2013-01-01T10:15:00Z"},
    }
    assert {event["relation"] for event in events} == {"from_EWR", "from_JFK", "from_LGA"}
