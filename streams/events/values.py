"""Following a path through many records at once, be they Python objects or an Arrow array."""

from functools import lru_cache
from itertools import chain, repeat
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from horocast.streams.arrays import Array
from horocast.streams.events.columns import blank, holds_text, to_arrow, to_numpy, valid
from horocast.streams.events.jsontext import Parser, parse_within
from horocast.streams.events.logical import PLAIN, Shape
from horocast.streams.events.paths import find_column, split_head, split_index

_find_column = lru_cache(4096)(find_column)


class Values:
    """What each of `size` records has at one place. `data` is None where none has anything."""

    __slots__ = ("_opened", "data", "members", "shape", "size")

    def __init__(self, data: list[Any] | pa.Array | None, size: int, shape: Shape = PLAIN) -> None:
        if isinstance(data, list) and (not size or (data[0] is None and data.count(None) == size)):
            data = None
        self.data: Any = data
        self.size, self.shape = size, shape
        # Those looked up so far, and those that a reader put here in place of `data`.
        self.members: dict[str, Values] = {}
        self._opened: Any = None

    @classmethod
    def of(cls, members: dict[str, "Values"], size: int) -> Self:
        values = cls(None, size)
        values.members = members
        return values

    def at(self, path: str) -> "Values":
        """Follow a path that has no `[]`. A key that itself holds dots comes first."""
        if not path:
            return self
        if index := path[0] == "[" and split_index(path):
            return self._element(index[0]).at(index[1])
        whole = self.member(path)
        if "." not in path and "[" not in path:
            return whole
        head, rest = split_head(path)
        return whole.otherwise(self.member(head).at(rest)) if rest else whole

    def member(self, key: str) -> "Values":
        if (found := self.members.get(key)) is None:
            found = self.members[key] = self._member(key)
        return found

    def otherwise(self, other: "Values") -> "Values":
        """These values, and the other's where these are null."""
        if self.data is None or other.data is None:
            return other if self.data is None else self
        pairs = zip(self.objects(), other.objects(), strict=True)
        return Values([b if a is None else a for a, b in pairs], self.size, self.shape)

    def elements(self) -> tuple["Values", Array, Array]:
        """Every element, the row that each came from, and a mask of those from empty arrays.

        A row with no element gives one null, since a retraction or a tick needs none.
        """
        data = self._open()
        if _is_list(data):
            lengths, arrays = to_numpy(pc.list_value_length(data)), valid(data)
        else:
            data = [v if type(v) is list else None for v in self._objects(data)]
            lengths = np.array([len(value) if value else 0 for value in data], np.int64)
            arrays = np.array([value is not None for value in data], bool)
        rows = np.repeat(np.arange(self.size), np.maximum(lengths, 1))
        stand_in = (lengths == 0)[rows]
        if isinstance(data, list):
            flat = list(chain.from_iterable(value or (None,) for value in data))
        else:
            flat = data.flatten().take(blank(to_arrow(np.cumsum(~stand_in) - 1), stand_in))
        return Values(flat, len(rows), self.shape.element()), rows, stand_in & arrays[rows]

    def take(self, index: Array) -> "Values":
        data = self.data
        if isinstance(data, list):
            data = list(map(data.__getitem__, index.tolist()))
        elif data is not None:
            data = data.take(to_arrow(index))
        taken = Values(data, len(index), self.shape)
        taken.members = {key: member.take(index) for key, member in self.members.items()}
        return taken

    def given(self) -> Array:
        if isinstance(self.data, list):
            return np.array([value is not None for value in self.data], bool)
        return np.zeros(self.size, bool) if self.data is None else valid(self.data)

    def holds(self, key: str) -> Array:
        """Which rows have this key, even if its value is null."""
        data = self._open()
        if isinstance(data, list):
            return np.array([type(value) is dict and key in value for value in data], bool)
        return self.given() & (self.member(key).data is not None)

    def objects(self) -> list[Any]:
        return self._objects(self.data)

    def _objects(self, data: Any) -> list[Any]:
        if data is None or isinstance(data, list):
            return data or [None] * self.size
        try:
            return list(data.to_pylist())
        except (OverflowError, ValueError):
            return list(map(_as_python, data))

    def _open(self) -> Any:
        """The data, with the JSON that any string holds in the string's place."""
        if self._opened is None:
            data = self.data
            if isinstance(data, pa.Array) and pa.types.is_dictionary(data.type):
                data = data.dictionary_decode()
            if isinstance(data, pa.Array) and not pa.types.is_nested(data.type):
                data = data.to_pylist() if holds_text(data.type) else None
            if isinstance(data, list) and not {str, bytes}.isdisjoint(map(type, data)):
                data = list(map(parse_within, data))
            self._opened = data
        return self._opened

    def _member(self, key: str) -> "Values":
        data, found = self._open(), None
        if isinstance(data, list):
            found = _get(data, key)
        elif data is not None and pa.types.is_struct(data.type):
            if (at := _find_column(key, names := tuple(data.type.names))) is not None:
                found, key = pc.struct_field(data, [at]), names[at]
        elif data is not None and pa.types.is_map(data.type) and holds_text(data.type.key_type):
            found = pc.map_lookup(data, pa.scalar(key).cast(data.type.key_type), "last")
        return Values(found, self.size, self.shape.member(key))

    def _element(self, at: int) -> "Values":
        elements, rows, _ = self.elements()
        firsts = np.searchsorted(rows, np.arange(self.size + 1))
        there = firsts[:-1] + at < firsts[1:]
        data = elements.take(np.where(there, firsts[:-1] + at, 0)).data
        if isinstance(data, list):
            data = [value if ok else None for value, ok in zip(data, there.tolist(), strict=True)]
        elif data is not None:
            data = data.take(blank(to_arrow(np.arange(self.size)), ~there))
        return Values(data, self.size, elements.shape)


def json_values(parser: Parser, objects: list[Any], shape: Shape = PLAIN) -> Values:
    """What the parser made of some records."""
    size, members = len(objects), {}
    for key, attribute in parser.attributes.items():
        below = PLAIN if shape is PLAIN else shape.member(key)
        members[key] = Values(list(map(attrgetter(attribute), objects)), size, below)
    return Values.of(members, size)


def _as_python(value: pa.Scalar) -> Any:
    try:
        return value.as_py()
    except (OverflowError, ValueError):  # Python's datetime cannot hold every timestamp
        return {}


def _get(objects: list[Any], key: str) -> list[Any]:
    try:
        return list(map(dict.get, objects, repeat(key)))
    except TypeError:
        return [value.get(key) if type(value) is dict else None for value in objects]


def _is_list(data: Any) -> bool:
    return isinstance(data, pa.Array) and hasattr(data.type, "value_field")
