"""Files, and feeds from Python: sorted batches that go by the same rule as a partition."""

import math
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from horocast.streams.events.columns import from_texts, to_numpy
from horocast.streams.intake.evidence import RUN
from horocast.streams.intake.log_writer import LogWriter
from horocast.streams.intake.partitions import PartitionState, ReadPosition
from horocast.streams.intake.rows import NO_ROWS, TEXT_FIELDS, TICK, Line, Rejection, Rows
from horocast.streams.intake.sequencer import Cut, Sequencer
from horocast.streams.intake.tables import table_rows
from horocast.streams.log.entries import Traffic

_SAVED_FACTS = ("op", "has_id", "scope", "line", "weight", "time", "due")


class Feeding:
    def __init__(self, partition: PartitionState, sequencer: Sequencer, writer: LogWriter) -> None:
        self._partition, self._sequencer, self._writer = partition, sequencer, writer
        self.position = 0  # rows so far, which stand in for offsets

    def rows_of(
        self, batch: pa.RecordBatch, wanted: Any, last_tick: float, rejections: list[Rejection]
    ) -> Rows:
        """The sound rows of the next batch, or of those that the mask `wanted` marks."""
        first, self.position = self.position, self.position + len(batch)
        offsets = np.arange(first, self.position)
        if wanted is not None:
            batch, offsets = batch.filter(wanted), offsets[to_numpy(wanted)]
        rows = table_rows(batch, last_tick, rejections)
        facts, index, origin = rows.facts, rows.facts["index"], batch["origin"]
        files = [self._writer.origin(name, -1) for name in origin.dictionary.to_pylist()]
        facts["origin"] = (
            files[0] if len(files) == 1 else np.take(files, to_numpy(origin.indices)[index])
        )
        facts["offset"] = facts["address"] = offsets[index]
        facts["line"] = to_numpy(batch["line"])[index]
        return rows

    def take(self, rows: Rows, now: float) -> list[Cut]:
        if (cut := self._sequencer.pass_through(self._partition, rows, now)) is not None:
            self._partition.progress.read_to(self.position)
            return [cut]
        read = ReadPosition(self.position, True, True, now)
        self._sequencer.receive([(self._partition, rows, read)], now)
        return self._sequencer.advance(now)

    def tick(self, time: float, now: float) -> list[Cut]:
        rows = Rows.of(1, {})
        rows.facts["op"], rows.facts["time"] = TICK, time
        rows.facts["offset"] = rows.facts["address"] = self._partition.progress.position
        return self.take(rows, now)

    def take_held(self, now: float) -> list[Cut]:
        """Believe the rows that wait beyond a gap, as far as the clock allows."""
        sequencer = self._sequencer
        last = sequencer.queue.latest(sequencer.clock_limit(now), 1).max(initial=-math.inf)
        return sequencer.take_until(float(last), now) if last > -math.inf else []

    def end(self, now: float) -> list[Cut]:
        """More may be long in coming, so no retraction waits, and nor does a sparse graph."""
        sequencer, queue = self._sequencer, self._sequencer.queue
        self._partition.ordering.start_again()
        if not queue.count:
            return []
        sparse = sequencer.position.after_gap and sequencer.position.events < RUN
        cuts = self.take_held(now) if sparse or self._writer.counts["events"] < RUN else []
        if queue.rows().retractions().any():
            sequencer.arrivals.bring_forward(self._partition, queue.pop(math.inf))
            self._partition.ordering.start_again()
            cuts += sequencer.advance(now)
        return cuts

    def close(self, now: float) -> list[Cut]:
        """Take in what is held and close the last period, in a way that a run can take back."""
        sequencer = self._sequencer
        position, last = sequencer.position, sequencer.queue.last()
        cuts = sequencer.take_until(last, now) if last > -math.inf else []
        tentative = position.tentative if len(cuts) > 1 else None
        if position.open is not None and (position.events or sequencer.queue.count):
            cuts += self.tick(sequencer.calendar.start(position.open + 1), now)
            position.tentative = tentative
        return cuts

    def export(self) -> dict[str, Any]:
        """The rows that wait, which no topic has."""
        rows = self._sequencer.queue.rows().in_order()
        origins = self._writer.origins_of(rows)
        return {
            "text": rows.text.to_pydict(),
            "facts": {name: rows.facts[name].copy() for name in _SAVED_FACTS},
            "files": [origins.names[name] for name in origins.name],
            "position": self.position,
            "traffic": msgspec.to_builtins(self._partition.evidence.export()),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._partition.evidence.restore(msgspec.convert(state["traffic"], Traffic))
        self._partition.progress.position = self.position = state["position"]
        text, files, rows = state["text"], state["files"], NO_ROWS
        if files:
            rows = Rows.of(len(files), {name: from_texts(text[name]) for name in TEXT_FIELDS})
            for name, column in state["facts"].items():
                rows.facts[name] = column
            rows.facts["origin"] = [self._writer.origin(name, -1) for name in files]
            rows.batches.fill(list(map(Line, files, rows.facts["line"].tolist())))
            self._sequencer.arrivals.number(self._partition, rows)
        self._sequencer.queue.push(rows)
