"""The public topics as Faust topics whose values are Horocast's own types."""

from collections.abc import Callable
from typing import Any

import faust
import msgspec
from faust.exceptions import ValueDecodeError
from faust.types import AppT, Message, TopicT

from horocast.streams.kafka.rejects import ERRORS


class Rejected(msgspec.Struct):
    """A record that was not learned, and why."""

    cause: str
    message: str
    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None


class _Json(faust.Schema[Any, Any]):
    def __init__(self, shape: type) -> None:
        super().__init__(allow_empty=True)  # or Faust would drop tombstones
        self._decode: Callable[[bytes], Any] = msgspec.json.Decoder(shape).decode

    def loads_key(self, app: AppT, message: Message, **_: Any) -> Any:
        return message.key

    def loads_value(self, app: AppT, message: Message, **_: Any) -> Any:
        try:
            return None if message.value is None else self._decode(message.value)
        except ValueError as error:
            raise ValueDecodeError(str(error)) from None

    def dumps_value(self, app: AppT, value: Any, *, headers: Any, **_: Any) -> tuple[bytes, Any]:
        return msgspec.json.encode(value), headers


class _RejectedHeaders(_Json):
    def loads_value(self, app: AppT, message: Message, **_: Any) -> Rejected:
        headers = dict(message.headers or ())
        names = ("exception.class.name", "exception.message", "topic", "partition", "offset")
        cause, reason, topic, partition, offset = (headers[ERRORS + n].decode() for n in names)
        place = topic, int(partition), int(offset)
        return Rejected(cause, reason, *place, message.key, message.value)


def typed_topic(app: AppT, name: str, shape: type) -> TopicT:
    schema = _RejectedHeaders(shape) if shape is Rejected else _Json(shape)
    # Horocast's --prefix names the topic, and the app's own topic_prefix must not.
    return app.topic(name, schema=schema, has_prefix=True)


def read_committed(app: AppT) -> None:
    """Keep the app's consumer, which has yet to start, from records that a crash aborted.

    Faust has no setting for this, short of making all of the app's own work transactional.
    """
    thread: Any = app.consumer._thread  # type: ignore[attr-defined]
    create = thread._create_consumer

    def create_read_committed(**options: Any) -> Any:
        consumer = create(**options)
        consumer._isolation_level = "read_committed"
        return consumer

    thread._create_consumer = create_read_committed
