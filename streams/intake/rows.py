"""Events as columns, between decoding and the log."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from horocast.streams.arrays import Array
from horocast.streams.events.columns import to_arrow, to_numpy

# UPDATE is Debezium's: replace the edge that has this id, if it changed.
# TRUNCATE is too: retract every edge of the scope.
ADD, DELETE, FORGET, TICK, UPDATE, TRUNCATE = range(6)
TEXT_FIELDS = ("source", "relation", "target", "source_type", "target_type", "id")
_TEXT = pa.schema([(name, pa.string()) for name in TEXT_FIELDS])

FACTS = np.dtype(
    [
        ("op", np.int8),
        ("has_id", np.bool_),
        ("lane", np.int32),
        ("scope", np.uint32),  # ids match only within one; 0 but for a table's rows
        ("size", np.int32),  # bytes held in memory
        ("index", np.int32),  # in the batch of records that it came with
        ("origin", np.int32),  # a place in the log writer's list of partitions and files
        ("offset", np.int64),
        ("line", np.int64),  # in a file
        ("weight", np.float64),  # NaN for none
        ("time", np.float64),  # NaN in a retraction that has none
        ("order", np.float64),  # the latest time so far in its partition, which the merge sorts by
        ("earliest", np.int64),  # the first period that may learn it
        ("due", np.int64),  # the period in which it stands in its partition
    ],
    align=True,
)


class Fault(NamedTuple):
    cause: str
    message: str


class Refusal(NamedTuple):
    record: Any  # a Kafka record, or a `Line` of a file
    fault: Fault


class Line(NamedTuple):
    origin: str
    number: int


class Rows:
    __slots__ = ("batches", "facts", "text")

    def __init__(self, facts: Array, text: pa.RecordBatch, batches: Array) -> None:
        self.facts, self.text = facts, text
        # For a refusal that comes later. A column of the records themselves would cost a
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
        return Rows(self.facts[span], self.text[span], self.batches[span])

    def take(self, index: Array) -> "Rows":
        if not len(index):
            return NO_ROWS
        text = self.text.take(to_arrow(index))
        return Rows(self.facts.take(index), text, self.batches.take(index))

    def where(self, mask: Array) -> "Rows":
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def adds(self) -> Array:
        adds: Array = (self.facts["op"] == ADD) | (self.facts["op"] == UPDATE)
        return adds

    def record(self, row: int) -> Any:
        return self.batches[row][int(self.facts["index"][row])]

    def detach(self, mask: Array) -> None:
        """Let go of the other records in these rows' batches, as the rows may wait for long."""
        for row in np.flatnonzero(mask).tolist():
            self.batches[row], self.facts["index"][row] = [self.record(row)], 0

    def refuse(self, faults: dict[int, Fault], refusals: list[Refusal]) -> "Rows":
        """Move the rows with a fault to `refusals`, and return the others."""
        if not faults:
            return self
        refusals += [Refusal(self.record(row), faults[row]) for row in sorted(faults)]
        sound = np.ones(len(self), bool)
        sound[list(faults)] = False
        return self.where(sound)


NO_ROWS = Rows.of(0, {})


def retracts(rows: Rows, row: int, events: Rows) -> Array:
    """Which of these events the delete, forget or update in this row takes back."""
    op, matches = rows.facts["op"][row], events.adds()

    def same(theirs: str, ours: str) -> Any:
        value = rows.text[ours][row]
        return not value.is_valid or to_numpy(pc.equal(events.text[theirs], value))

    if op == FORGET:
        as_source = same("source", "source") & same("source_type", "source_type")
        matches &= as_source | (same("target", "source") & same("target_type", "source_type"))
    else:
        types = () if rows.facts["has_id"][row] else ("source_type", "target_type")
        for name in ("id",) if op == UPDATE else ("id", "source", "relation", "target", *types):
            matches &= same(name, name)
    return matches
