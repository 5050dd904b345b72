"""A service with a process to itself: its own Faust app, loop, signals and interpreter tuning."""

import asyncio
import gc
import logging
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import aiokafka.producer.sender
import faust
import faust.app

from horocast.streams.kafka.failures import KAFKA_ERRORS
from horocast.streams.kafka.query_role import QueryRole
from horocast.streams.kafka.service import Service

# Seconds that a thread may keep the GIL. An answer waits for it many times, but short turns
# cost throughput, so they last only while queries come.
_USUAL_TURN, _ANSWERING_TURN, _ANSWERING_FOR = 0.003, 0.0002, 2.0
# aiokafka would wait 20 ms whenever the transaction before is still being completed.
_NEXT_TRANSACTION_AFTER = 0.002

log = logging.getLogger(__name__)


class _App(faust.App):
    """It has no topics or tables of its own, so it needs no consumer, producer or folder."""

    logger = logging.getLogger("faust.app")  # whose routine messages are not shown

    class BootStrategy(faust.app.BootStrategy):
        enable_kafka = False

    async def on_first_start(self) -> None:
        pass


class Standalone:
    def __init__(self, service: Service) -> None:
        self._service = service
        # Not asyncio.run: after a failure it would wait for threads that are mid-step.
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()

    def stop(self) -> None:
        """Finish the batch, checkpoint, and return from `run`. Any thread may call it."""
        self._loop.call_soon_threadsafe(self._stop.set)

    def run(self, signals: bool = True) -> None:
        # Batches make many short-lived objects and no cycles, so the collector can mostly rest.
        gc.freeze()
        gc.set_threshold(200_000, 50, 100)
        aiokafka.producer.sender.BACKOFF_OVERRIDE = _NEXT_TRANSACTION_AFTER
        loop = self._loop
        loop.set_default_executor(ThreadPoolExecutor(4 * len(self._service.roles)))
        loop.set_exception_handler(_report)
        self._service.prepare_topics()
        for number in (signal.SIGTERM, signal.SIGINT) if signals else ():
            loop.add_signal_handler(number, self._signalled, number)
        loop.run_until_complete(self._run())

    def _signalled(self, number: int) -> None:
        log.info("stopping; another signal ends the process at once, which also loses nothing")
        signal.signal(number, signal.SIG_DFL)
        self._stop.set()

    async def _run(self) -> None:
        failure: asyncio.Future[None] = self._loop.create_future()

        async def fail(error: Exception) -> None:
            if not failure.done():
                failure.set_exception(error)

        app = _App(self._service.context.cluster.settings.prefix, web_enabled=False)
        self._service.add_to(app, fail)
        running = asyncio.create_task(self._run_app(app))
        await asyncio.wait([running, failure], return_when=asyncio.FIRST_COMPLETED)
        (failure if failure.done() else running).result()

    async def _run_app(self, app: faust.App) -> None:
        answering = [role for role in self._service.roles if isinstance(role, QueryRole)]
        await app.start()
        while not self._stop.is_set():
            asked = any(time.monotonic() - role.asked_at < _ANSWERING_FOR for role in answering)
            sys.setswitchinterval(_ANSWERING_TURN if asked else _USUAL_TURN)
            await asyncio.sleep(0.05)
        await app.stop()


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # A failed transaction fails each of its sends, and the role has already said why.
    if not isinstance(context.get("exception"), KAFKA_ERRORS):
        loop.default_exception_handler(context)
