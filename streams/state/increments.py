"""A checkpoint as objects, of which only what changed since the one before is new.

Its members are laid end to end, and a manifest says which runs of which objects they are made of.

- Numbers change a row here and a row there. They are cut into small blocks, and the new blocks are
  put together in packs. Packs also hold blocks that have been replaced, so all is written afresh
  once those outweigh the rest, or are old.
- Text may hold a name that must be forgotten. It is cut into large blocks, each an object of its
  own, which goes with the last checkpoint that needs it.
"""

import io
import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np
from crc32c import crc32c
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from horocast.streams.arrays import Array
from horocast.streams.state import blocks
from horocast.streams.state.stores import RENEWAL

TRANSFERS = 4  # objects that travel at once
_MAX_PACKS = 256
_PACK_BYTES = 16 << 20
_NUMBER_BITS, _TEXT_BITS = 8, 17


class Member(msgspec.Struct):
    name: str
    dtype: Any  # as in a .npy file
    shape: list[int]


class Manifest(msgspec.Struct):
    members: list[Member]
    objects: list[str]
    checksum: int


class Stored(NamedTuple):
    """What the objects of a checkpoint hold, for the next to build on."""

    prefix: str  # of the objects' names
    since: float  # when its first pack was written
    keys: Array
    hashes: Array  # [2, blocks], sorted by the first
    places: Array  # [3, blocks]: each block's pack, start and length
    packs: list[str]
    pack_bytes: int
    texts: set[str]

    @classmethod
    def nothing(cls, prefix: str, now: float) -> "Stored":
        keys = np.frombuffer(secrets.token_bytes(16), np.uint64).copy()
        hashes, places = np.zeros((2, 1), np.uint64), np.zeros((3, 1), np.int32)
        return cls(prefix, now, keys, hashes, places, [], 0, set())

    def base(self, now: float) -> "Stored":
        """This, or just its text if the packs are due to be written afresh."""
        wasteful = self.pack_bytes > 2 * self.places[2].sum() or len(self.packs) > _MAX_PACKS
        if wasteful or now - self.since >= RENEWAL:
            return self.nothing(self.prefix, now)._replace(texts=self.texts)
        return self


class Increment:
    """Put each of `objects()`, and then `manifest()`."""

    def __init__(self, members: dict[str, Array], base: Stored, number: int) -> None:
        self._members, self._base, self._number = members, base, number
        self._packs, self._pack_bytes = list(base.packs), base.pack_bytes
        self._pack: list[Array] = []
        self._filled = 0
        self._texts: dict[str, int] = {}
        self._hashes: list[Array] = [np.zeros((2, 1), np.uint64)]
        self._places: list[Array] = [np.zeros((3, 1), np.int32)]
        self._runs: list[Array] = []  # as `places`, with text object i as pack -1 - i
        self._checksum = 0

    def objects(self) -> Iterator[tuple[str, memoryview]]:
        for array in self._members.values():
            data = _bytes_of(array)
            self._checksum = crc32c(data.data, self._checksum)
            is_text = array.dtype == np.uint8 or array.dtype.kind in "SU"
            yield from self._text(data) if is_text else self._numbers(data)
        yield from self._close_pack()

    def manifest(self) -> bytes:
        members = [
            Member(name, dtype_to_descr(array.dtype), list(array.shape))
            for name, array in self._members.items()
        ]
        objects = [*self._packs, *reversed(self._texts)]
        about = msgspec.json.encode(Manifest(members, objects, self._checksum))
        source, start, length = np.concatenate(self._runs, axis=1)
        np.savez_compressed(
            file := io.BytesIO(),
            about=np.frombuffer(about, np.uint8),
            object=source % len(objects),
            start=start,
            length=length,
        )
        return file.getvalue()

    def stored(self) -> Stored:
        hashes, places = np.concatenate(self._hashes, axis=1), np.concatenate(self._places, axis=1)
        order = np.argsort(hashes[0])
        return self._base._replace(
            hashes=hashes[:, order],
            places=places[:, order],
            packs=self._packs,
            pack_bytes=self._pack_bytes,
            texts=set(self._texts),
        )

    def _text(self, data: Array) -> Iterator[tuple[str, memoryview]]:
        for start, end in pairwise(blocks.cut(data, _TEXT_BITS).tolist()):
            block = data[start:end].data
            name = f"{self._base.prefix}{sha256(block).hexdigest()}.text"
            if name not in self._texts and name not in self._base.texts:
                yield name, block
            number = self._texts.setdefault(name, len(self._texts))
            self._runs.append(np.array([[-1 - number], [0], [end - start]], np.int32))

    def _numbers(self, data: Array) -> Iterator[tuple[str, memoryview]]:
        base, every = self._base, blocks.cut(data, _NUMBER_BITS)
        step = _PACK_BYTES >> (_NUMBER_BITS + 1)
        for first in range(0, len(every) - 1, step):
            bounds = every[first : first + step + 1]
            hashes = blocks.hashes(data, bounds, base.keys)
            found = np.searchsorted(base.hashes[0], hashes[0]).clip(max=base.hashes.shape[1] - 1)
            places = base.places[:, found]
            new = (base.hashes[:, found] != hashes).any(axis=0)
            lengths = np.diff(bounds)[new]
            starts = np.cumsum(lengths) - lengths
            part = np.empty(lengths.sum(), np.uint8)
            blocks.copy_runs(data, bounds[:-1][new], lengths, part, starts)
            places[0, new], places[1, new] = len(self._packs), self._filled + starts
            places[2, new] = lengths
            self._hashes.append(hashes)
            self._places.append(places)
            self._runs.append(_joined(places))
            self._pack.append(part)
            self._filled += len(part)
            if self._filled >= _PACK_BYTES:
                yield from self._close_pack()

    def _close_pack(self) -> Iterator[tuple[str, memoryview]]:
        if self._filled:
            self._packs.append(f"{self._base.prefix}{self._number:012}-{len(self._packs)}.pack")
            yield self._packs[-1], np.concatenate(self._pack).data
        self._pack_bytes += self._filled
        self._pack, self._filled = [], 0


def read_manifest(data: memoryview) -> tuple[Manifest, Array]:
    """With its runs: [3, runs], each one's object, start and length."""
    columns = np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False)
    runs = np.stack([columns[name] for name in ("object", "start", "length")]).astype(np.int64)
    return msgspec.json.decode(columns["about"].tobytes(), type=Manifest), runs


def assemble(manifest: Manifest, runs: Array, get: Callable[[str], memoryview]) -> dict[str, Array]:
    """The members, or a ValueError if the objects are not what the manifest expects."""
    sources, starts, lengths = runs
    places = np.cumsum(lengths) - lengths
    whole = np.empty(lengths.sum(), np.uint8)
    order = np.argsort(sources, kind="stable")
    used, firsts = np.unique(sources[order], return_index=True)

    def fill(source: int, own: Array) -> None:
        data = np.frombuffer(get(manifest.objects[source]), np.uint8)
        if min(starts[own].min(), lengths[own].min()) < 0 or (
            (starts[own] + lengths[own]).max() > len(data)
        ):
            raise ValueError(f"{manifest.objects[source]} is cut short")
        blocks.copy_runs(data, starts[own], lengths[own], whole, places[own])

    with ThreadPoolExecutor(TRANSFERS) as pool:
        list(pool.map(fill, used, np.split(order, firsts[1:])))
    if crc32c(whole.data) != manifest.checksum:
        raise ValueError("its checksum does not match")
    members, at = {}, 0
    for member in manifest.members:
        dtype, count = descr_to_dtype(member.dtype), int(np.prod(member.shape))
        # Copies, which are aligned and are freed one by one.
        members[member.name] = np.frombuffer(whole, dtype, count, at).reshape(member.shape).copy()
        at += count * dtype.itemsize
    return members


def _bytes_of(array: Array) -> Array:
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).view()
    data.flags.writeable = False  # so that the kernels are compiled for one kind of array
    return data


def _joined(places: Array) -> Array:
    """Blocks that follow each other in a pack, as one run."""
    pack, start, length = places
    follows = (pack[1:] == pack[:-1]) & (start[1:] == start[:-1] + length[:-1])
    firsts = np.flatnonzero(np.concatenate([[True], ~follows]))
    return np.stack([pack[firsts], start[firsts], np.add.reduceat(length, firsts, dtype=np.int32)])
