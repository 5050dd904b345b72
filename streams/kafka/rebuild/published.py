"""What a graph has published so far, read once all of its roles have been fenced."""

import time

import msgspec
import pyarrow as pa

from horocast.streams.errors import HorocastError
from horocast.streams.events.messages import PERIODS, Period, Summary
from horocast.streams.events.periods import Calendar
from horocast.streams.events.times import parse_times
from horocast.streams.kafka.cluster import Cluster
from horocast.streams.kafka.progress import Progress, read_last, read_progress
from horocast.streams.kafka.rebuild.generation import Generation, input_key
from horocast.streams.kafka.rebuild.position import Position
from horocast.streams.settings import Settings


async def published_so_far(
    cluster: Cluster, settings: Settings, old: Generation, progress: dict[tuple[str, int], Progress]
) -> Generation:
    """A generation with only the fields that say so."""
    calendar, intake = settings.calendar, progress["intake", 0]
    # A graph that last ran in format 1 has noted no positions, but its summaries say as much.
    summary = await read_last(cluster, (cluster.topic(PERIODS), 0), Summary)
    summarised = Position(_index(calendar, summary.next_period) if summary else None)
    published = {}
    for (role, shard), noted in progress.items():
        position = noted.position.joined(old.published_by(role, shard))
        position = position.joined(summarised)
        if not calendar.steps and position.is_after(now := calendar.index(time.time()) + 1):
            position = Position(now - 1)  # It was stuck in the future, and must be able to go on.
        if noted.process or not shard:
            published[f"{role}-{shard}"] = position
    read = intake.read
    if not intake.process:
        existing = cluster.admin.topics()
        places = (place for place in intake.offsets if place[0] in existing)
        read = {input_key(name, cluster.describe(name).id, n): at for name, n, at in places}
    read = read | {key: max(at, read.get(key, 0)) for key, at in old.read.items()}
    history_done = old.history_done or intake.history_done or not intake.process
    return Generation(published=published, read=read, history_done=history_done)


async def check_calendar(cluster: Cluster, settings: Settings) -> None:
    """What has been published is known by period, so the periods cannot change."""
    flags = (await read_progress(cluster, "intake")).calendar
    if flags not in ("", settings.calendar_flags):
        raise HorocastError(f"this graph runs with {flags}, which cannot change")
    if not flags and (summary := await read_last(cluster, (cluster.topic(PERIODS), 0), Summary)):
        calendar = settings.calendar
        index = _index(calendar, summary.period)
        ends = (calendar.label(calendar.start(number)) for number in (index, index + 1))
        if Period(*ends) != summary.period:
            period = msgspec.json.encode(summary.period).decode()
            raise HorocastError(f"--interval and --timezone cannot change: a period was {period}")


def _index(calendar: Calendar, period: Period) -> int:
    times, errors = parse_times(pa.array([period.start]), calendar, None, None)
    return 0 if errors else calendar.index(times[0])
