"""Which of a partition's rows the log has, so that a restart reads each of the others once."""

from array import array
from collections.abc import Callable, Iterator

import numpy as np
from msgspec.structs import replace
from pyroaring import BitMap64

from horocast.streams.arrays import Array
from horocast.streams.intake.rows import OFFSET, OFFSET_BITS
from horocast.streams.log.entries import Bookmark, Partition, Traffic

_SMALL = 4096  # bytes of a bitmap that the log may as well repeat


def addresses(offsets: Array) -> Array:
    """An address for each row: its offset, and above that its place among the record's rows."""
    if not np.count_nonzero(offsets[1:] == offsets[:-1]):
        return offsets
    place = np.arange(len(offsets)) - offsets.searchsorted(offsets)
    packed: Array = place << OFFSET_BITS | offsets
    return packed


class Progress:
    """The log has every row before `position`, but for those that wait."""

    def __init__(self, key: Partition, number: int) -> None:
        self.key, self.number = key, number
        self.tracked = True  # false for rows that cannot be read again
        self.position = 0
        self.traffic: Traffic | None = None  # from before a restart, until rereading is done
        self._waiting = BitMap64()  # in this process
        self._owed = BitMap64()  # still to be read again
        self._logged = BitMap64()  # both, as the latest bookmark has them
        self._logged_position = -1

    @property
    def moved(self) -> bool:
        return self.position != self._logged_position or self._logged != self._waiting | self._owed

    @property
    def rereading(self) -> bool:
        return bool(self._owed)

    def next_needed(self) -> int:
        return _first_offset(self._owed, self.position)

    def needs(self, offsets: Array) -> Array:
        """Which of these ascending offsets have a row that the log lacks."""
        owed = self._owed_between(int(offsets[0]), int(offsets[-1]) + 1) & OFFSET
        needed: Array = (offsets >= self.position) | np.isin(offsets, owed)
        return needed

    def owes(self, address: Array) -> Array:
        """Which of these rows, all from before `position`, the log lacks."""
        first, last = address[[0, -1]] & OFFSET
        return np.isin(address, self._owed_between(int(first), int(last) + 1))

    def read_to(self, position: int) -> None:
        """What was owed before here has come again, unless Kafka has compacted it away."""
        for base in list(_bases(self._owed)) if self._owed else ():
            self._owed.remove_range(base, base + position)
        self.position = max(self.position, position)

    def hold(self, address: Array) -> None:
        if self.tracked:
            self._waiting |= _bitmap(address)

    def release(self, address: Array) -> None:
        self._waiting -= _bitmap(address)

    def bookmark(self, traffic: Traffic | None) -> tuple[Bookmark, Bookmark]:
        """The bookmark of this moment: whole, and as the log should have it."""
        waiting = self._waiting | self._owed
        first = _first_offset(waiting, self.position)
        place = *self.key, self.number, self.position, first
        whole = brief = Bookmark(*place, _packed(waiting), False, traffic if waiting else None)
        if len(whole.waiting) > _SMALL and self._logged_position >= 0:
            brief = Bookmark(*place, _packed(waiting ^ self._logged), True, traffic)
        self._logged, self._logged_position = waiting, self.position
        return whole, brief

    def resume(self, bookmark: Bookmark) -> Bookmark:
        """Follow a bookmark of the log, and return it whole."""
        waiting = BitMap64.deserialize(bookmark.waiting) if bookmark.waiting else BitMap64()
        self._owed = waiting ^ self._logged if bookmark.as_change else waiting
        self._logged, self.traffic = self._owed.copy(), bookmark.traffic
        self.number = bookmark.number
        self.position = self._logged_position = bookmark.position
        return replace(bookmark, waiting=_packed(self._owed), as_change=False)

    def skip_to(self, position: int, number: int | None) -> Bookmark:
        """Give up on the rows before `position`, or with a new number on all that there were."""
        if number is not None:
            self.number, self.position, self._owed = number, 0, BitMap64()
        self.read_to(position)
        whole, _ = self.bookmark(self.traffic)
        self._logged_position = -1  # the log has yet to hear of it
        return whole

    def _owed_between(self, start: int, end: int) -> Array:
        span = BitMap64()
        for base in _bases(self._owed):
            span.add_range(base + start, base + end)
        return np.array((span & self._owed).to_array(), np.int64)


class Bookmarks:
    """Every partition's progress, with its bookmark as the log last had it."""

    def __init__(self) -> None:
        self.progress: dict[Partition, Progress] = {}
        self.logged: dict[Partition, Bookmark] = {}

    def of(self, key: Partition) -> Progress:
        if key not in self.progress:
            self.progress[key] = Progress(key, self._new_number())
        return self.progress[key]

    def seal(self, traffic: Callable[[Partition], Traffic | None]) -> list[Bookmark]:
        """The bookmarks for the log. `traffic` gives the evidence of a partition being read."""
        brief = []
        for key, progress in self.progress.items():
            self.logged[key], bookmark = progress.bookmark(progress.traffic or traffic(key))
            brief.append(bookmark)
        return brief

    def resume(self, bookmarks: list[Bookmark]) -> None:
        before, self.progress, self.logged = self.progress, {}, {}
        for bookmark in bookmarks:
            key = bookmark.topic, bookmark.partition
            self.progress[key] = progress = before.get(key) or Progress(key, bookmark.number)
            self.logged[key] = progress.resume(bookmark)

    def skip_to(self, key: Partition, position: int, recreated: bool) -> None:
        number = self._new_number() if recreated else None
        self.logged[key] = self.progress[key].skip_to(position, number)

    def drop(self, key: Partition) -> None:
        self.progress.pop(key, None)
        self.logged.pop(key, None)

    def _new_number(self) -> int:
        return 1 + max((each.number for each in self.progress.values()), default=0)


def _bitmap(address: Array) -> BitMap64:
    return BitMap64(array("Q", address.tobytes()), optimize=False)


def _packed(bitmap: BitMap64) -> bytes:
    bitmap.run_optimize()
    return bitmap.serialize() if bitmap else b""


def _bases(bitmap: BitMap64) -> Iterator[int]:
    """The address of offset 0, for each place within a record that occurs."""
    base = 0
    while bitmap and base <= bitmap.max():
        base = bitmap.next_set_bit(base) & ~OFFSET
        yield base
        base += OFFSET + 1


def _first_offset(bitmap: BitMap64, default: int) -> int:
    return min((bitmap.next_set_bit(base) - base for base in _bases(bitmap)), default=default)
