"""What the forecasting stage shares with the threads that answer and explore."""

from collections import deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from horocast.forecaster.lock import FairLock
from horocast.streams.events.messages import Summary, Surprise
from horocast.streams.log.directory import Directory
from horocast.streams.settings import Settings
from horocast.streams.stages.forecasting.node_vectors import NodeVectors

if TYPE_CHECKING:
    from horocast.forecaster.reader import Reader

RECENT_SUMMARIES, RECENT_SURPRISES = 1000, 100


@dataclass
class Shared:
    """The stage changes it under `lock`, so that no reader takes an id for the wrong node."""

    settings: Settings
    directory: Directory
    vectors: NodeVectors
    lock: FairLock = field(default_factory=FairLock)
    model: "Reader | None" = None
    summaries: deque[Summary] = field(default_factory=lambda: deque(maxlen=RECENT_SUMMARIES))
    surprises: deque[Surprise] = field(default_factory=lambda: deque(maxlen=RECENT_SURPRISES))
