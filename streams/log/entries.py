"""What the stages say to each other: the ordered log, and the shares made from its entries."""

from typing import NamedTuple

import msgspec
import numpy as np

from horocast.streams.arrays import Array
from horocast.streams.errors import HorocastError

LOG, WALKS, DELTAS, VECTORS = "_log", "_walks", "_deltas", "_vectors"
SUMMARY_PARTS = "_summary_parts"

Partition = tuple[str, int]


class Edges(NamedTuple):
    source: Array
    relation: Array
    target: Array
    time: Array  # NaN in a retraction stands for every edge of the triple
    period: Array


class Names(msgspec.Struct):
    """Ids given out since the entry before. Relations and types are numbered as they come."""

    nodes: Array
    node_types: Array
    node_names: list[str]
    types: list[str]
    relations: list[str]


class Merged(msgspec.Struct):
    """Nodes and relations whose edges pass to others. The same entry releases those nodes."""

    nodes: Array
    into: Array
    relations: Array
    into_relations: Array

    def apply(self, source: Array, relation: Array, target: Array) -> tuple[Array, Array, Array]:
        nodes, relations = (self.nodes, self.into), (self.relations, self.into_relations)
        return _moved(source, *nodes), _moved(relation, *relations), _moved(target, *nodes)


def _moved(ids: Array, old: Array, new: Array) -> Array:
    table = np.arange(max(ids.max(initial=0), old.max(initial=0)) + 1, dtype=ids.dtype)
    table[old] = new
    moved: Array = table[ids]
    return moved


class Origins(msgspec.Struct):
    """Where each edge was read."""

    names: list[str]  # topics, or files
    name: Array  # a place in `names`
    partition: Array  # -1 in a file
    offset: Array  # or the line of a file


class Boundary(msgspec.Struct):
    next_period: int
    forecast: bool  # false while the next period is still part of the backfill from files
    stamp: float  # by the wall clock


class Traffic(msgspec.Struct):
    """What a partition's records have shown of event time. `intake/evidence.py` has the terms."""

    recent: list[float]
    run: int
    highest_run: int
    stepped: int
    seen: int
    behind: int
    early: int


class Bookmark(msgspec.Struct, omit_defaults=True):
    """How far one partition has been read, and which rows before that are still waiting."""

    topic: str
    partition: int
    number: int  # unique within the graph; a topic that is made again gets new ones
    position: int
    first_unread: int
    waiting: bytes = b""  # a 64-bit Roaring bitmap of their addresses
    as_change: bool = False  # `waiting` has only the bits that differ from the bookmark before
    traffic: Traffic | None = None


class Tentative(msgspec.Struct):
    """Time has moved on the word of a few events, and earlier traffic may yet take it back."""

    floor: int  # the earliest period that it may go back to
    events: int  # learned since
    since: float  # by the wall clock


class Position(msgspec.Struct, omit_defaults=True):
    """Where the graph stands in event time."""

    open: int | None = None
    events: int = 0  # learned in the open period
    after_gap: bool = False  # the period before it was never open
    live: bool = False
    tentative: Tentative | None = None
    left: int | None = None  # a later period, with events, from which time went back
    future_since: float | None = None  # since when rows far past the clock have waited


class ResumePoint(msgspec.Struct):
    """What intake needs to resume, beyond the entries themselves."""

    bookmarks: list[Bookmark]
    position: Position
    counts: dict[str, int]
    topic_ids: dict[str, str]
    cutover: float | None
    history_done: bool


class Entry(msgspec.Struct, omit_defaults=True):
    """One step of the graph. Its parts apply in the order of the fields."""

    seq: int
    calendar: str
    period: int | None  # it falls, with no boundary, where a tentative move is taken back
    # These two come once, after an upgrade. `renamed` has all types and relations, not new ones.
    renamed: Names | None = None
    merged: Merged | None = None
    names: Names | None = None
    edges: Edges | None = None
    # These three have a row for each edge. They are None where no edge has one.
    weights: Array | None = None  # NaN for an edge with none
    ids: list[str | None] | None = None
    origins: Origins | None = None
    retracted: Edges | None = None
    retracted_weights: Array | None = None
    released: Array | None = None
    evicted: bool = False  # the released nodes went to make room, and were not forgotten
    reconcile: bool = False
    boundary: Boundary | None = None
    behind: bool = False  # intake had more of a backlog to read when it wrote this
    # Only intake reads these, when it replays its own log.
    marks: Array | None = None
    mark_weights: Array | None = None
    resume: ResumePoint | None = None

    def check(self, role: str, after: int, calendar: str) -> None:
        """Stop a reader that has skipped an entry, or that cuts time differently."""
        if self.calendar != calendar:
            raise HorocastError(f"this graph runs with {self.calendar}, which cannot change")
        if self.seq != after + 1:
            raise HorocastError(
                f"the {role} needs entry {after + 1} of the log but found {self.seq}: "
                "its --state folder is lost or belongs to another graph"
            )


class Share(msgspec.Struct):
    """One shard's part of the work on an entry."""

    seq: int
    shards: int
    arrays: dict[str, Array]
