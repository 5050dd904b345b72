"""All the stages in one thread, fed from files: what `serve` runs, with no broker."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from horocast.streams.events.messages import Records
from horocast.streams.intake.intake import Intake, IntakeResult
from horocast.streams.intake.rows import Refusal
from horocast.streams.log.entries import LOG
from horocast.streams.settings import Settings
from horocast.streams.stages.embedding import EmbedStage
from horocast.streams.stages.forecasting import ForecastStage
from horocast.streams.stages.stage import Inbox, Received, ShareOutput
from horocast.streams.stages.walking import WalkStage


class Pipeline:
    """Work happens as the results are read: at a summary, the stages stand at its boundary."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.intake = Intake(settings)
        self.walking = WalkStage(settings)
        self.embedding = EmbedStage(settings)
        self.forecasting = ForecastStage(settings)
        self.stages = (self.walking, self.embedding, self.forecasting)

    def feed(self, batch: pa.RecordBatch) -> Iterator[Records | Refusal]:
        """Take the next batch of `EventFile.batches`."""
        return self.follow(self.intake.take_table(batch))

    def close(self) -> Iterator[Records | Refusal]:
        """Close the period of the latest event."""
        return self.follow(self.intake.close_files())

    def follow(self, taken: IntakeResult) -> Iterator[Records | Refusal]:
        yield from taken.refusals
        for entry in taken.entries:
            posts: list[ShareOutput] = []
            for stage in self.stages:
                inbox = Inbox()
                inbox.queues[LOG, 0].append(Received(entry))
                for post in posts:
                    inbox.queues[post.topic, post.shard].append(Received(post.share))
                outputs = stage.step(inbox)
                assert outputs is not None
                posts = [output for output in outputs if isinstance(output, ShareOutput)]
                yield from (output for output in outputs if isinstance(output, Records))

    def export(self) -> dict[str, Any]:
        return {"intake": self.intake.export()} | {s.role: s.export() for s in self.stages}

    def restore(self, state: dict[str, Any]) -> None:
        self.intake.restore(state["intake"])
        for stage in self.stages:
            stage.restore(state[stage.role])
