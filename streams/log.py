"""What the stages say to each other: the ordered log, and the shares made from its entries."""

from typing import Any, NamedTuple

import msgspec
import numpy as np

from streams.arrays import Array
from streams.errors import HorocastError

LOG, WALKS, DELTAS, VECTORS = "_log", "_walks", "_deltas", "_vectors"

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


class Boundary(msgspec.Struct):
    next_period: int
    forecast: bool  # false while the next period is still part of the backfill from files
    stamp: float  # by the wall clock


class Bookmark(msgspec.Struct):
    """How far one partition has been read, and which records before that are still waiting."""

    topic: str
    partition: int
    position: int
    waiting: list[tuple[int, int]]  # ranges of offsets, ends excluded


class Memo(msgspec.Struct):
    """What intake needs to resume, beyond the entries themselves."""

    bookmarks: list[Bookmark]
    open: int | None
    live: bool
    counts: dict[str, int]
    topic_ids: dict[str, str]
    cutover: float | None
    history_done: bool


class Entry(msgspec.Struct, omit_defaults=True):
    """One step of the graph. Its parts apply in the order of the fields."""

    seq: int
    calendar: str
    period: int | None
    names: Names | None = None
    edges: Edges | None = None
    retracted: Edges | None = None
    released: Array | None = None
    reconcile: bool = False
    boundary: Boundary | None = None
    # Only intake reads these, when it replays its own log.
    marks: Array | None = None
    memo: Memo | None = None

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


def _pack_array(array: Array) -> tuple[str, tuple[int, ...], memoryview]:
    return array.dtype.str, array.shape, np.ascontiguousarray(array).reshape(-1).view("u1").data


def _unpack_array(_: type, packed: Any) -> Array:
    dtype, shape, data = packed
    # A writable copy, since numba would compile each kernel again for read-only arrays.
    return np.frombuffer(bytearray(data), dtype).reshape(shape)


def pack(message: msgspec.Struct) -> bytes:
    return msgspec.msgpack.encode(message, enc_hook=_pack_array)


def unpack(topic: str, data: bytes) -> Entry | Share:
    shape: Any = Entry if topic == LOG else Share
    message: Entry | Share = msgspec.msgpack.decode(data, type=shape, dec_hook=_unpack_array)
    return message
