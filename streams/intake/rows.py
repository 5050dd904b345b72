"""Events as columns, between decoding and the log."""

from collections.abc import Sequence
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from horocast.streams.arrays import Array
from horocast.streams.events.columns import to_arrow
from horocast.streams.events.faults import Fault as Fault
from horocast.streams.events.mapping import NAME_FIELDS
from horocast.streams.events.ops import ADD as ADD
from horocast.streams.events.ops import DELETE as DELETE
from horocast.streams.events.ops import FORGET as FORGET
from horocast.streams.events.ops import TICK as TICK

# Debezium's ops: replace the edges that have this id, and retract every edge of the scope.
UPDATE, TRUNCATE = TICK + 1, TICK + 2
TEXT_FIELDS = NAME_FIELDS
_TEXT = pa.schema([(name, pa.string()) for name in TEXT_FIELDS])

FACTS = np.dtype(
    [
        ("op", np.int8),
        ("has_id", np.bool_),
        ("found", np.bool_),  # a retraction that has met an event on its way to the log
        ("scope", np.uint32),  # ids match only within one; 0 but for a table's rows
        ("size", np.int32),  # bytes held in memory
        ("index", np.int32),  # in the batch of records that it came with
        ("origin", np.int32),  # a place in the log writer's list of partitions and files
        ("partition", np.int32),  # the number in its partition's bookmark
        ("address", np.int64),  # its offset, and above that its place among the record's rows
        ("offset", np.int64),
        ("line", np.int64),  # in a file
        ("weight", np.float64),  # NaN for none
        ("time", np.float64),  # NaN in a retraction that has none
        ("due", np.float64),  # the event time at which it goes to the log
        ("serial", np.int64),  # the order of arrival, which settles ties
    ],
    align=True,
)
OFFSET_BITS = 44
OFFSET = (1 << OFFSET_BITS) - 1  # the mask


class Rejection(NamedTuple):
    record: Any  # a Kafka record, or a `Line` of a file
    fault: Fault


class Line(NamedTuple):
    origin: str
    number: int


class Rows:
    __slots__ = ("batches", "facts", "text")

    def __init__(self, facts: Array, text: pa.RecordBatch, batches: Array) -> None:
        self.facts, self.text = facts, text
        # For a rejection that comes later. A column of the records themselves would cost a
        # cache miss a row, for the reference count, at every copy.
        self.batches = batches

    @classmethod
    def of(cls, size: int, text: dict[str, pa.Array]) -> "Rows":
        columns = [text[n] if n in text else pa.nulls(size, pa.string()) for n in TEXT_FIELDS]
        facts, batches = np.zeros(size, FACTS), np.empty(size, object)
        facts["index"], facts["weight"] = np.arange(size), np.nan
        return cls(facts, pa.RecordBatch.from_arrays(columns, schema=_TEXT), batches)

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        # As bytes, since numpy copies a structured array one field at a time.
        facts = np.concatenate([part.facts.view(np.uint8) for part in parts]).view(FACTS)
        text = pa.concat_batches([part.text for part in parts])
        return cls(facts, text, np.concatenate([part.batches for part in parts]))

    def __len__(self) -> int:
        return len(self.facts)

    def __getitem__(self, span: slice) -> "Rows":
        if not span.start and (span.stop is None or span.stop >= len(self.facts)):
            return self
        return Rows(self.facts[span], self.text[span], self.batches[span])

    def take(self, index: Array) -> "Rows":
        if not len(index):
            return NO_ROWS
        text = self.text.take(to_arrow(index))
        return Rows(self.facts.take(index), text, self.batches.take(index))

    def where(self, mask: Array) -> "Rows":
        return self if np.count_nonzero(mask) == len(mask) else self.take(mask.nonzero()[0])

    def in_order(self) -> "Rows":
        """Sorted by when they are due, and then by arrival."""
        due, serial = self.facts["due"], self.facts["serial"]
        if len(due) < 2:
            return self
        order = np.lexsort((serial, due))
        return self.take(order) if np.count_nonzero(order[1:] < order[:-1]) else self

    def only_adds(self) -> bool:
        """The usual case, in which no row bears on another."""
        return not np.count_nonzero(self.facts["op"])

    def adds(self) -> Array:
        adds: Array = (self.facts["op"] == ADD) | (self.facts["op"] == UPDATE)
        return adds

    def retractions(self) -> Array:
        retractions: Array = ~self.adds() & (self.facts["op"] != TICK)
        return retractions

    def record(self, row: int) -> Any:
        return self.batches[row][int(self.facts["index"][row])]

    def records(self) -> list[Any]:
        return list(map(getitem, self.batches, self.facts["index"].tolist()))

    def with_records(self, records: Sequence[Any]) -> "Rows":
        """A copy that holds on to these records alone, one for each row."""
        rows = self.take(np.arange(len(self)))
        rows.batches.fill(records)
        rows.facts["index"] = np.arange(len(rows))
        return rows

    def reject(self, faults: dict[int, Fault], rejections: list[Rejection]) -> "Rows":
        """Move the rows with a fault to `rejections`, and return the others."""
        if not faults:
            return self
        rejections += [Rejection(self.record(row), faults[row]) for row in sorted(faults)]
        sound = np.ones(len(self), bool)
        sound[list(faults)] = False
        return self.where(sound)


NO_ROWS = Rows.of(0, {})
