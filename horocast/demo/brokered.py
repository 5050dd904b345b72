"""The flights through a real broker: `send`'s producer, `serve`'s roles and a plain consumer."""

import json
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from horocast.api.frames import opened
from horocast.demo.local import SHOWN, Day
from horocast.streams.errors import HorocastError
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.messages import EVENTS, FORECASTS, PERIODS
from horocast.streams.events.periods import Calendar
from horocast.streams.kafka.cluster import Cluster
from horocast.streams.kafka.connection import Connection
from horocast.streams.kafka.sender import Sender
from horocast.streams.kafka.service import Service
from horocast.streams.kafka.settings import ROLES, ServiceSettings, TopicSettings
from horocast.streams.kafka.sources import Sources
from horocast.streams.kafka.standalone import Standalone
from horocast.streams.settings import Settings


def send(flights: pa.Table, cluster: Cluster, calendar: Calendar, close: bool) -> None:
    with opened(flights, Mapping(), calendar) as (events, _):
        Sender(events, lambda _: None).send(cluster, close)


class Brokered:
    def __init__(
        self, cluster: Cluster, calendar: Calendar, consumer: Any, running: Future[None]
    ) -> None:
        self._cluster, self._calendar = cluster, calendar
        self._consumer, self._running = consumer, running

    def learn(self, flights: pa.Table) -> Day:
        """Send a day and a tick, then read its summary and as many forecasts as that announces."""
        send(flights, self._cluster, self._calendar, close=True)
        summary: dict[str, Any] = {}
        forecasts: list[bytes] = []
        while not summary or len(forecasts) < summary["next_forecasts"]:
            if self._running.done():
                raise self._running.exception() or HorocastError("the service stopped")
            for partition, records in self._consumer.poll(100, max_records=10_000).items():
                if partition.topic == self._cluster.topic(PERIODS):
                    summary = json.loads(records[-1].value)
                else:
                    forecasts += (record.value for record in records)
        return Day(summary, [json.loads(value) for value in forecasts[:SHOWN]])


@contextmanager
def brokered(address: str, settings: Settings, state: Path) -> Iterator[tuple[Service, Brokered]]:
    with Cluster(Connection(address), TopicSettings()) as cluster, ThreadPoolExecutor(1) as thread:
        cluster.create([EVENTS])
        sources = Sources({cluster.topic(EVENTS): Mapping()})
        service = Service(settings, ServiceSettings(), cluster, str(state), sources, ROLES)
        with closing(cluster.subscriber([FORECASTS, PERIODS], from_start=True)) as consumer:
            standalone = Standalone(service)
            running = thread.submit(standalone.run, signals=False)
            try:
                yield service, Brokered(cluster, settings.calendar, consumer, running)
            finally:
                standalone.stop()
            running.result()
