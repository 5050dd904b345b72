"""User 1 and film 1 are one node unless they have types, and nothing else would show it."""

import logging
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

log = logging.getLogger(__name__)

_EVENTS, _BATCHES = 200_000, 1000  # after either, the stream is taken to be as it has been


class SharedNumbers:
    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._seen: tuple[set[str], set[str]] = set(), set()
        self._events = self._batches = 0
        self.done = False

    def look(self, column: Callable[[str], pa.Array]) -> None:
        """Warn, once, if a number has been both a source and a target with no type."""
        if self.done:
            return
        self._events, self._batches = self._events + len(column("source")), self._batches + 1
        self.done = self._events >= _EVENTS or self._batches >= _BATCHES
        for seen, end in zip(self._seen, ("source", "target"), strict=True):
            names, kinds = column(end), column(f"{end}_type")
            if kinds.null_count:
                numbers = pc.and_(pc.ascii_is_decimal(names), kinds.is_null())
                seen.update(names.filter(numbers).unique().to_pylist())
        if shared := self._seen[0] & self._seen[1]:
            self.done = True
            log.warning(
                "%s: sources and targets share numbers, such as %.40s, and have no types, so each"
                " number is one node. If they are different things, as users and films are, give"
                " --set source_type=user --set target_type=item; if not, give both the same type",
                self._origin,
                min(shared, key=lambda name: (len(name), name)),
            )
        if self.done:
            self._seen = set(), set()
