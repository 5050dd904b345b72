"""Events as columns, between decoding and the log."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streams.arrays import Array

# UPDATE is Debezium's: replace the edge that has this id, if it changed.
ADD, DELETE, FORGET, TICK, UPDATE = range(5)
TEXT_FIELDS = ("source", "relation", "target", "source_type", "target_type", "id")
SOURCE, RELATION, TARGET, SOURCE_TYPE, TARGET_TYPE, ID = range(len(TEXT_FIELDS))

FACTS = np.dtype(
    [
        ("op", np.int8),
        ("has_id", np.bool_),
        ("lane", np.int32),
        ("size", np.int32),  # bytes held in memory
        ("offset", np.int64),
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
    __slots__ = ("facts", "records", "text")

    def __init__(self, facts: Array, text: Array, records: Array) -> None:
        self.facts = facts
        self.text = text  # (rows, TEXT_FIELDS) of str or None
        self.records = records  # kept for a refusal that comes later

    @classmethod
    def blank(cls, size: int) -> "Rows":
        text = np.empty((size, len(TEXT_FIELDS)), object)
        return cls(np.zeros(size, FACTS), text, np.empty(size, object))

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        # As bytes, since numpy copies a structured array one field at a time.
        facts = np.concatenate([part.facts.view(np.uint8) for part in parts]).view(FACTS)
        text = np.concatenate([part.text for part in parts])
        return cls(facts, text, np.concatenate([part.records for part in parts]))

    def __len__(self) -> int:
        return len(self.facts)

    def __getitem__(self, span: slice) -> "Rows":
        return Rows(self.facts[span], self.text[span], self.records[span])

    def take(self, index: Array) -> "Rows":
        return Rows(self.facts.take(index), self.text.take(index, 0), self.records.take(index))

    def where(self, mask: Array) -> "Rows":
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def refuse(self, faults: dict[int, Fault], refusals: list[Refusal]) -> "Rows":
        """Move the rows with a fault to `refusals`, and return the others."""
        if not faults:
            return self
        refusals += [Refusal(self.records[row], faults[row]) for row in sorted(faults)]
        sound = np.ones(len(self), bool)
        sound[list(faults)] = False
        return self.where(sound)


def retracts(rows: Rows, row: int, events: Rows) -> Array:
    """Which of these events the delete, forget or update in this row takes back."""
    op, text = rows.facts["op"][row], rows.text[row]
    matches: Array = (events.facts["op"] == ADD) | (events.facts["op"] == UPDATE)

    def same(theirs: int, ours: int) -> Array:
        equal: Array = (events.text[:, theirs] == text[ours]) | (text[ours] is None)
        return equal

    if op == FORGET:
        as_source = same(SOURCE, SOURCE) & same(SOURCE_TYPE, SOURCE_TYPE)
        matches &= as_source | (same(TARGET, SOURCE) & same(TARGET_TYPE, SOURCE_TYPE))
    else:
        types = () if rows.facts["has_id"][row] else (SOURCE_TYPE, TARGET_TYPE)
        for column in (ID,) if op == UPDATE else (ID, SOURCE, RELATION, TARGET, *types):
            matches &= same(column, column)
    return matches
