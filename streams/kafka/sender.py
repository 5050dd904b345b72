"""Producing files' events to a topic, in time order."""

import asyncio
import math
from collections.abc import Callable, Iterator
from itertools import cycle, repeat

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from horocast.streams.arrays import Array
from horocast.streams.errors import HorocastError
from horocast.streams.events.columns import blank, from_texts, rewrite, to_arrow
from horocast.streams.events.messages import Event
from horocast.streams.events.periods import Calendar
from horocast.streams.files.reader import EventFile
from horocast.streams.intake.rows import TEXT_FIELDS, TICK, Refusal
from horocast.streams.intake.tables import table_rows
from horocast.streams.kafka.connection import Connection
from horocast.streams.kafka.publisher import Outgoing, batches

_BATCH_BYTES = 256 << 10
_encode = msgspec.json.Encoder().encode


class Sender:
    def __init__(self, files: EventFile, progress: Callable[[int], None]) -> None:
        self._files, self._progress = files, progress
        self.sent = 0
        self.refusals: list[Refusal] = []
        self._latest = -math.inf

    def send(self, connection: Connection, topic: str, close: bool) -> None:
        try:
            asyncio.run(self._send(connection, topic, close))
        except KafkaError as error:
            raise HorocastError(
                f"sending failed after about {self.sent} events: {error!r}"
            ) from None

    async def _send(self, connection: Connection, topic: str, close: bool) -> None:
        options = {"enable_idempotence": True, "max_batch_size": _BATCH_BYTES}
        async with AIOKafkaProducer(**connection.aiokafka(), **options) as producer:
            partitions = sorted(await producer.partitions_for(topic))
            # Only within one partition is a retraction sure to follow what it retracts.
            turns = cycle(partitions[:1] if self._files.has_ops else partitions)
            made = batches(producer, Outgoing(topic, zip(repeat(None), self._values())), 1)
            sends = []
            while ready := await asyncio.to_thread(next, made, None):
                sends.append(await producer.send_batch(ready[1], topic, partition=next(turns)))
                if len(sends) > 16:
                    await sends.pop(0)
            await asyncio.gather(*sends)
            if close and self._latest > -math.inf:
                calendar = self._files.calendar
                end = calendar.label(calendar.start(calendar.index(self._latest) + 1))
                tick = _encode(Event(op="tick", time=end))
                await asyncio.gather(
                    *(producer.send_and_wait(topic, tick, partition=n) for n in partitions)
                )

    def _values(self) -> Iterator[bytes]:
        for batch in self._files.batches():
            rows = table_rows(batch, math.inf, self.refusals)
            time = rows.facts["time"]
            self._latest = np.fmax.reduce(time[rows.facts["op"] != TICK], initial=self._latest)
            sound = batch.take(to_arrow(rows.facts["index"])) if len(rows) < len(batch) else batch
            fields = {"time": _times(time, self._files.calendar)}
            fields |= {name: _quoted(sound[name]) for name in (*TEXT_FIELDS, "op")}
            fields["weight"] = _numbers(rows.facts["weight"])
            yield from _objects(fields).cast(pa.binary()).to_pylist()
            self.sent += len(rows)
            self._progress(len(batch))


def _glued(*parts: pa.Array | str, **options: str) -> pa.Array:
    columns = [from_texts([part])[0] if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*columns, **options)


def _objects(fields: dict[str, pa.Array]) -> pa.Array:
    """JSON objects from columns of JSON values. Nulls are left out."""
    members = [_glued(f',"{name}":', values) for name, values in fields.items()]
    body = _glued(*members, null_handling="replace").cast(pa.binary())
    return _glued(pc.binary_replace_slice(body, 0, 1, b"{").cast(pa.string()), "}")


def _quoted(texts: pa.Array) -> pa.Array:
    # One look at all the bytes, as few columns have anything to escape.
    data = np.frombuffer(texts.buffers()[2] or b"", np.uint8)
    if ((data < 0x20) | (data == ord('"')) | (data == ord("\\"))).any():
        return rewrite(texts, lambda text: _encode(text).decode())
    return _glued('"', texts, '"')


def _numbers(values: Array) -> pa.Array:
    absent = np.isnan(values)
    if absent.all():
        return pa.nulls(len(values), pa.string())
    return blank(to_arrow(np.where(absent, 0, values)).cast(pa.string()), absent)


def _times(time: Array, calendar: Calendar) -> pa.Array:
    """With a calendar, as ISO 8601, which is never misread."""
    absent = np.isnan(time)
    distinct, index = np.unique(np.where(absent, 0, time), return_inverse=True)
    if calendar.steps:
        whole = (distinct == np.floor(distinct)).all() and np.abs(distinct).max(initial=0) < 2**63
        spelled = to_arrow(distinct.astype(np.int64) if whole else distinct).cast(pa.string())
    else:
        moments = to_arrow(np.rint(distinct * 1e6).astype(np.int64)).cast(pa.timestamp("us"))
        text = pc.replace_substring(moments.cast(pa.string()), " ", "T")
        spelled = _glued('"', pc.replace_substring(text, ".000000", ""), 'Z"')
    return blank(spelled.take(to_arrow(index)), absent)
