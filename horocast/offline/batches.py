"""Sorted files through intake, with a pause before each of some times."""

from collections.abc import Iterator, Sequence

import numpy as np

from horocast.streams.events.columns import to_numpy
from horocast.streams.files.reader import EventFile
from horocast.streams.intake.intake import Intake, IntakeResult
from horocast.streams.settings import Settings


def taken_until(
    intake: Intake, events: EventFile, times: Sequence[float]
) -> Iterator[tuple[int, IntakeResult]]:
    """Each part of the log, after how many of the sorted `times` its rows are at or past."""
    reached, pauses = -np.inf, np.asarray(times, float)
    for batch in events.batches():
        # A row with no time stands where the one before it does.
        time = np.fmax.accumulate(np.fmax(to_numpy(batch["time"]), reached))
        passed, reached = np.searchsorted(pauses, time, side="right"), time.max(initial=reached)
        starts = np.flatnonzero(np.diff(passed, prepend=-1)).tolist()
        for start, end in zip(starts, [*starts[1:], len(batch)], strict=False):
            yield int(passed[start]), intake.take_table(batch[start:end], only_input=True)
    yield len(pauses), intake.close_files()


def whole_log(settings: Settings, events: EventFile) -> IntakeResult:
    parts = [taken for _, taken in taken_until(Intake(settings), events, ())]
    return IntakeResult(
        [entry for part in parts for entry in part.entries],
        [rejection for part in parts for rejection in part.rejections],
    )
