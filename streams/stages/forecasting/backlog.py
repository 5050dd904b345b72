"""Whether to forecast a period. While catching up, most are over before anyone could read it."""

import time
from collections.abc import Callable
from itertools import islice

from horocast.streams.log.entries import LOG
from horocast.streams.stages.stage import Inbox

PATIENCE = 60.0  # seconds that a forecaster which is behind may go without publishing


class Backlog:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._skipping_since: float | None = None

    def worth_forecasting(self, inbox: Inbox) -> bool | None:
        """For the boundary at the front of the log. None until more of the log has come."""
        log, now = inbox.queues[LOG, 0], self._clock()
        closed = any(received.message.boundary for received in islice(log, 1, None))
        caught_up = inbox.drained and not log[-1].message.behind
        since = now if self._skipping_since is None else self._skipping_since
        # A period too large to see the end of has events enough to be worth its forecasts.
        worth = now - since >= PATIENCE or (not closed and (caught_up or inbox.full))
        # The minute runs from the last forecasts only while it stays behind.
        self._skipping_since = (now if closed else None) if worth else since
        return worth if worth or closed else None
