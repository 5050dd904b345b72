"""Producing files' events to a topic, in time order."""

import asyncio
import math
from collections.abc import Callable, Iterator
from itertools import cycle, repeat
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from streams.connection import Connection
from streams.errors import HorocastError
from streams.files.reader import EventFile
from streams.intake.rows import TICK, Refusal
from streams.intake.tables import table_rows
from streams.kafka.publisher import Parcel, batches
from streams.messages import Event
from streams.periods import Calendar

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
            made = batches(producer, Parcel(topic, zip(repeat(None), self._values())), 1)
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
            sound = batch if len(rows) == len(batch) else batch.take(rows.facts["offset"])
            columns = {
                name: _listed(sound[name]) for name in Event.__struct_fields__ if name != "time"
            }
            columns["time"] = _times(time, self._files.calendar)
            yield from map(
                _encode, map(Event, *(columns[name] for name in Event.__struct_fields__))
            )
            self.sent += len(rows)
            self._progress(len(batch))


def _listed(column: pa.Array) -> Any:
    absent = column.null_count == len(column)
    return repeat(None) if absent else column.to_numpy(zero_copy_only=False).tolist()


def _times(time: Any, calendar: Calendar) -> Any:
    """With a calendar, as ISO 8601, which is never misread. Each distinct one is spelled once."""
    distinct, index = np.unique(time, return_inverse=True)
    dated = distinct[~np.isnan(distinct)]
    if calendar.steps:
        whole = (dated == np.floor(dated)).all() and np.abs(dated).max(initial=0) < 2**63
        spelled = (dated.astype(np.int64) if whole else dated).tolist()
    else:
        moments = pa.array(np.rint(dated * 1e6).astype(np.int64), pa.timestamp("us"))
        text = pc.replace_substring(moments.cast(pa.string()), " ", "T")
        text = pc.binary_join_element_wise(pc.replace_substring(text, ".000000", ""), "Z", "")
        spelled = _listed(text) if len(text) else []
    return np.array([*spelled, None], object)[index].tolist()
