"""All the stages in one thread, fed from files: what `serve` runs, with no broker."""

from collections.abc import Iterator
from typing import Any

from horocast.forecaster.settings import Mode
from horocast.streams.events.messages import Records
from horocast.streams.intake.intake import Intake, IntakeResult
from horocast.streams.intake.rows import Rejection
from horocast.streams.log.entries import LOG, Entry
from horocast.streams.settings import Settings
from horocast.streams.stages.embedding import EmbedStage
from horocast.streams.stages.forecasting.stage import ForecastStage, Graded
from horocast.streams.stages.stage import Inbox, Received, ShareOutput
from horocast.streams.stages.walking import WalkStage

Result = Records | Rejection | Graded
_SERVICE = Mode()


class Pipeline:
    """Work happens as the results are read: at a summary, the stages stand at its boundary."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.intake = Intake(settings)
        self.walking = WalkStage(settings)
        self.embedding = EmbedStage(settings)
        self.forecasting = ForecastStage(settings)
        self.reader = self.forecasting.reader
        self.stages = (self.walking, self.embedding, self.forecasting)

    def follow(self, taken: IntakeResult, mode: Mode = _SERVICE) -> Iterator[Result]:
        yield from taken.rejections
        for entry in taken.entries:
            yield from self.follow_entry(entry, mode)

    def follow_entry(self, entry: Entry, mode: Mode = _SERVICE) -> Iterator[Records | Graded]:
        shares: list[ShareOutput] = []
        for stage in (self.walking, self.embedding):
            inbox = Inbox()
            inbox.queues[LOG, 0].append(Received(entry))
            for output in shares:
                inbox.queues[output.topic, output.shard].append(Received(output.share))
            outputs = stage.step(inbox)
            assert outputs is not None
            shares = [output for output in outputs if isinstance(output, ShareOutput)]
            yield from (output for output in outputs if isinstance(output, Records))
        records, graded = self.forecasting.apply(entry, [output.share for output in shares], mode)
        yield from records
        yield graded

    def export(self) -> dict[str, Any]:
        return {"intake": self.intake.export()} | {s.role: s.export() for s in self.stages}

    def restore(self, state: dict[str, Any]) -> None:
        self.intake.restore(state["intake"])
        for stage in self.stages:
            stage.restore(state[stage.role])
