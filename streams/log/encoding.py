"""Moved to `horocast.streams.state.encoding`."""

from horocast.streams.state.encoding import pack, unpack

__all__ = ["pack", "unpack"]
