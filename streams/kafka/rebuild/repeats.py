"""Leaving out what a generation before has published."""

import math
from collections.abc import Iterable

import msgspec

from horocast.streams.events.messages import EMBEDDINGS, FORECASTS, SURPRISES, Origin, Records
from horocast.streams.intake.rows import Rejection
from horocast.streams.kafka.progress import Progress
from horocast.streams.kafka.rebuild.generation import Generation, input_key
from horocast.streams.kafka.rebuild.position import Position
from horocast.streams.log.entries import Entry
from horocast.streams.stages.stage import Output, ShareOutput

Pairs = Iterable[tuple[bytes, bytes | None]]


class _Located(msgspec.Struct):
    origin: Origin = msgspec.field(default_factory=Origin)


class Repeats:
    """Follows one shard's published steps."""

    def __init__(self, generation: Generation, role: str, shard: int, progress: Progress) -> None:
        self._generation, self._role = generation, role
        self._published = generation.published_by(role, shard)
        self.position, self.rebuilding = progress.position, progress.rebuilding

    def wants(self, entry: Entry) -> bool:
        """Whether to tell the stage that this entry's step is published.

        After steps that were not, the embedder sends every vector. It begins a boundary early, so
        that subscribers need not wait a period for the rebuilt ones.
        """
        if self._role != "embedder" or not self._published.is_after(entry.period):
            return True
        latest = entry.boundary and not self._published.is_after(entry.boundary.next_period)
        return bool(latest) and entry.seq > self._generation.seq

    def without_repeats(self, entry: Entry, outputs: list[Output], midway: bool) -> list[Output]:
        if not midway and (self._role == "forecaster" or entry.boundary):
            self.position = self.position.after(entry)
        elif midway and any(output.topic == FORECASTS for output in outputs):
            self.position = self.position.joined(Position(entry.period, forecast=True))
        passed = self._published.is_before(entry.period)
        if entry.seq > self._generation.seq and (passed or not entry.behind):
            self.rebuilding = False
        if passed or self._published.period is None:
            return outputs
        return [new for output in outputs if (new := self._new_part(entry, output))]

    def _new_part(self, entry: Entry, output: Output) -> Output | None:
        if isinstance(output, ShareOutput):
            return output
        if output.topic == EMBEDDINGS and not self.wants(entry):
            # A second tombstone is harmless, whereas a missing one would keep a name.
            tombstones = (pair for pair in output.pairs if pair[1] is None)
            return None if entry.released is None else Records(EMBEDDINGS, tombstones)
        if output.topic != EMBEDDINGS and self._published.is_after(entry.period):
            return None
        if output.topic == FORECASTS and self._published.forecast:
            return None
        if output.topic == SURPRISES:
            return Records(SURPRISES, _unseen(output.pairs, self._published))
        return output


def _unseen(surprises: Pairs, published: Position) -> Pairs:
    """Of the period that was open. The history from files came before all else in it."""
    for key, value in surprises:
        origin = msgspec.json.decode(value or b"", type=_Located).origin
        if origin.offset is None:
            seen = published.time is not None
        else:
            seen = origin.offset <= published.offsets.get(
                f"{origin.topic}/{origin.partition}", -math.inf
            )
        if not seen:
            yield key, value


def new_rejections(
    rejections: list[Rejection], generation: Generation, topic_ids: dict[str, str]
) -> list[Rejection]:
    def is_new(topic: str, partition: int, offset: int) -> bool:
        if topic not in topic_ids:  # a line of the history
            return not generation.history_done
        return offset >= generation.read.get(input_key(topic, topic_ids[topic], partition), 0)

    return [r for r in rejections if is_new(r.record.topic, r.record.partition, r.record.offset)]
