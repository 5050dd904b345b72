"""Entries and shares as bytes."""

from typing import Any

import msgspec
import numpy as np

from horocast.streams.arrays import Array
from horocast.streams.log.entries import LOG, Entry, Share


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
