"""Entries and shares as bytes: MessagePack, `{"format": 2, "message": ...}`.

An array is `[dtype, shape, data]`. Edges, and arrays of records, are maps of such columns by name.
"""

from typing import Any

import msgspec
import numpy as np
from msgspec.structs import asdict, fields, replace

from horocast.streams.arrays import Array
from horocast.streams.log.entries import LOG, Edges, Entry, Share
from horocast.streams.state.migrations import FORMAT, check_format, upgraded


class _Envelope(msgspec.Struct):
    # Format 1 is the message alone.
    format: int = 1
    message: msgspec.Raw = msgspec.Raw()


# msgspec would store a named tuple by position.
_EDGES = [field.name for field in fields(Entry) if field.type == Edges | None]
_StoredEntry = msgspec.defstruct(
    "Entry", [(name, dict[str, Array] | None, None) for name in _EDGES], bases=(Entry,)
)


def pack(message: Entry | Share) -> bytes:
    if isinstance(message, Entry):
        named = {name: edges._asdict() for name in _EDGES if (edges := getattr(message, name))}
        message = replace(message, **named)
    return msgspec.msgpack.encode({"format": FORMAT, "message": message}, enc_hook=_pack_array)


def unpack(topic: str, data: bytes) -> Entry | Share:
    envelope = msgspec.msgpack.decode(data, type=_Envelope)
    check_format(envelope.format, f"a record of {topic}")
    shape: Any = _StoredEntry if topic == LOG else Share
    if envelope.format == FORMAT:
        message = msgspec.msgpack.decode(envelope.message, type=shape, dec_hook=_unpack_array)
    else:
        stored = _with_arrays(msgspec.msgpack.decode(envelope.message or data))
        stored = upgraded("entry" if topic == LOG else "share", stored, envelope.format)
        message = msgspec.convert(stored, shape)
    if isinstance(message, Share):
        return message
    parts = asdict(message)
    parts.update({name: Edges(**parts[name]) for name in _EDGES if parts[name]})
    return Entry(**parts)


def _pack_array(array: Array) -> Any:
    if names := array.dtype.names:
        return {name: array[name] for name in names}
    return array.dtype.str, array.shape, np.ascontiguousarray(array).reshape(-1).view("u1").data


def _unpack_array(kind: type, packed: Any) -> Array:
    if isinstance(packed, dict):
        layout = [(name, dtype) for name, (dtype, _, _) in packed.items()]
        columns = [_unpack_array(kind, column) for column in packed.values()]
        return np.rec.fromarrays(columns, np.dtype(layout)).view(layout, np.ndarray)
    dtype, shape, data = packed
    # A writable copy, since numba would compile each kernel again for read-only arrays.
    return np.frombuffer(bytearray(data), dtype).reshape(shape)


def _with_arrays(node: Any) -> Any:
    """A decoded message with its arrays made, though its older shape has no class to say where."""
    match node:
        case [str(), list(), bytes()]:
            return _unpack_array(Array, node)
        case list():
            return [_with_arrays(item) for item in node]
        case dict():
            return {key: _with_arrays(value) for key, value in node.items()}
    return node
