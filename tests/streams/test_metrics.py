import math
import re
from pathlib import Path

from horocast.streams.metrics import ANY_ROLE, BY_ROLE, CAUSES, Metrics, Reading
from tests.streams.intake.driver import Stream, edge

ROOT = Path(__file__).parents[2]
NOON = 1_700_049_600


def scrape(*readings, calendar=True, now=NOON):
    samples = {}
    for family in Metrics(lambda: list(readings), calendar, lambda: now).collect():
        for sample in family.samples:
            samples.setdefault(sample.name.removeprefix("horocast_"), []).append(sample)
    return samples


def after_events(time, interval="1h", later=0):
    """The metrics some seconds after intake read events at noon, if nothing moved since."""
    stream = Stream(interval=interval)
    stream.now = NOON - 6
    reading = Reading("intake", 0, stream.put(*[edge(time)] * 20).wait(6).intake.gauges())
    scraped = scrape(reading, calendar=not stream.intake.calendar.steps, now=NOON + later)
    return {name: sum(sample.value for sample in samples) for name, samples in scraped.items()}


def test_a_live_period_is_overdue_once_its_end_and_the_lateness_have_passed():
    assert after_events(NOON - 10, later=4)["boundary_overdue_seconds"] == 0
    assert after_events(NOON - 10, later=905)["boundary_overdue_seconds"] == 900


def test_a_backfill_is_old_but_never_overdue():
    metrics = after_events(NOON - 10**7, later=905)
    assert metrics["watermark_age_seconds"] > 10**7
    assert metrics["boundary_overdue_seconds"] == 0


def test_plain_steps_have_no_age():
    metrics = after_events(17, interval="1")
    assert metrics["watermark"] == 17
    assert not {"watermark_age_seconds", "boundary_overdue_seconds"} & metrics.keys()


def test_counters_start_from_zero_and_a_watermark_not_yet_set_is_left_out():
    scraped = scrape(Reading("intake", 0, {"nodes": 0, "watermark": -math.inf}))
    assert {s.labels["cause"]: s.value for s in scraped["rejected_total"]} == dict.fromkeys(
        CAUSES, 0
    )
    assert not {"watermark", "watermark_age_seconds"} & scraped.keys()


def test_a_role_that_is_restoring_claims_no_counts():
    readings = [Reading(role, 0, {"checkpoint_age": 1}) for role in BY_ROLE]
    assert list(scrape(*readings)) == ["checkpoint_age_seconds"]


def test_a_restart_begins_a_new_series_for_counters_but_not_for_gauges():
    reading = Reading("walker", 1, {"hops": 7, "edges": 3})
    before, after = scrape(reading), scrape(reading, now=NOON + 9)
    assert before["hops_total"][0].labels != after["hops_total"][0].labels
    assert [sample.labels for sample in after["edges"]] == [{"role": "walker", "shard": "1"}]


def test_every_cause_that_intake_can_give_has_a_series():
    paths = [*(ROOT / "streams/intake").rglob("*.py"), *(ROOT / "streams/events").glob("*.py")]
    sources = "".join(path.read_text() for path in paths)
    causes = re.findall(r'(?:Fault\(\s*|blame\([^"]*)"([a-z_]+)",', sources)
    assert set(causes) == set(CAUSES)


def test_every_metric_is_documented():
    page = (ROOT / "docs/monitoring.md").read_text()
    for spec in (*ANY_ROLE, *(spec for specs in BY_ROLE.values() for spec in specs)):
        assert f"`{spec.name}`" in page
