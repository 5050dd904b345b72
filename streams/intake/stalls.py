"""Finding what keeps the open period from closing."""

import math

from horocast.streams.events.periods import Calendar
from horocast.streams.intake.evidence import RUN
from horocast.streams.intake.partitions import PartitionState
from horocast.streams.intake.sequencer import Sequencer


def find_stall(sequencer: Sequencer, calendar: Calendar, now: float) -> tuple[str | None, str]:
    """One of `health.REASONS` if the open period should have closed, and where to look."""
    position, watermark, queue = sequencer.position, sequencer.watermark, sequencer.queue
    partitions, clock = watermark.partitions.values(), math.inf if calendar.steps else now
    end = -math.inf if position.open is None else calendar.start(position.open + 1)
    for each in partitions:
        if each.early_streak >= (1 if position.open is None else RUN) and queue.last() > now:
            return "future", _name(each)
    if watermark.busy:
        passed = any(each.evidence.reached() >= end for each in partitions if queue.count)
        if passed or (position.live and now > end):
            slowest = min(watermark.busy, key=lambda each: each.passed(clock, position.live))
            if slowest.read.drained and not slowest.read.settled:
                return "transaction", _name(slowest)
            if slowest.unsorted:
                return "unsorted", _name(slowest)
            if passed and len(partitions) > 1:
                return "partition", _name(slowest)
    elif queue.count and not position.live:
        for each in partitions:
            if len(recent := each.evidence.recent) and recent[-1] >= end:
                return "gap", f"{_name(each)} has one dated {calendar.label(recent[-1])}"
    if position.open is None:
        return None, "no period is open"
    return None, f"the open period began at {calendar.label(calendar.start(position.open))}"


def _name(partition: PartitionState) -> str:
    topic, number = partition.progress.key
    return f"partition {number} of {topic}"
