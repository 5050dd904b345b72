"""Each rebuild begins a new generation of the internal topics, at their ends."""

import msgspec

from horocast.streams.errors import HorocastError
from horocast.streams.kafka.rebuild.position import Position
from horocast.streams.state.checkpoints import State


class Generation(msgspec.Struct, omit_defaults=True):
    number: int = 0
    starts: list[tuple[str, int, int]] = []  # its first offset in each internal partition
    seq: int = 0  # the last entry of the copy that it began from; 0 for none
    copied_from: int = 0  # that copy's generation
    forgotten_from: int = 0  # the offset of the first forget that the copy may lack
    # What the generations before it have published.
    published: dict[str, Position] = {}  # by "role-shard"
    read: dict[str, int] = {}  # the offset before which rejections are out, by `input_key`
    history_done: bool = False

    def published_by(self, role: str, shard: int = 0) -> Position:
        return self.published.get(f"{role}-{shard}") or self.published.get(f"{role}-0", Position())

    def adopt(self, saved: State | None) -> State | None:
        """The checkpoint as one to go on from, or None if this generation began from nothing."""
        if not saved or generation_of(saved) == self.number:
            return saved
        if not self.seq:
            return None
        if generation_of(saved) != self.copied_from:
            raise _other_copy()
        return saved | {"offsets": self.starts}

    def check_copy(self, saved: State | None, seq: int) -> None:
        """Stop if a role has restored more than the copy had, or nothing."""
        is_copy = not saved or generation_of(saved) != self.number
        if is_copy and (seq > self.seq or (self.seq and not saved)):
            raise _other_copy()


def generation_of(saved: State) -> int:
    return int(saved.get("generation", 0))


def input_key(topic: str, topic_id: str | None, partition: int) -> str:
    """A topic that is recreated starts its offsets again, so its id is part of the key."""
    return f"{topic}/{topic_id}/{partition}"


def _other_copy() -> HorocastError:
    return HorocastError(
        "this graph has been rebuilt from another copy of its state: give every role the --state "
        "that it has run with since, or that same copy, or add --rebuild to rebuild it again"
    )
