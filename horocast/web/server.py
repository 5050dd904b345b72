"""The HTTP server. It has a thread of its own, so probes answer while the stages are busy."""

import asyncio
import ipaddress
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.aiohttp import make_aiohttp_handler

from horocast.streams.errors import HorocastError
from horocast.streams.metrics import Metrics
from horocast.streams.settings import Settings
from horocast.web import DEFAULT_ADDRESS
from horocast.web.guard import Guard
from horocast.web.page import Page
from horocast.web.status import Watched

# A name of the longest length, percent-encoded, must fit in a request's first line.
_LONGEST_LINE = 1 << 17


def application(watched: Watched, settings: Settings, guard: Guard) -> web.Application:
    registry = CollectorRegistry()
    registry.register(Metrics(watched.readings, calendar=not settings.calendar.steps))
    ProcessCollector(namespace="horocast", registry=registry)

    async def healthz(_: web.Request) -> web.Response:
        faults = watched.faults()
        return web.Response(text="\n".join(faults or ["ok"]) + "\n", status=503 if faults else 200)

    async def readyz(_: web.Request) -> web.Response:
        ready = watched.ready()
        return web.Response(text="ok\n" if ready else "restoring\n", status=200 if ready else 503)

    app = web.Application()
    app.router.add_get("/metrics", make_aiohttp_handler(registry))
    app.router.add_get("/healthz", healthz)
    app.router.add_get("/readyz", readyz)
    Page(watched, settings, guard).mount(app)
    return app


@contextmanager
def serving(
    watched: Watched, settings: Settings, address: str | None, token: str | None = None
) -> Iterator[str]:
    """Serve for the length of the block, and yield the URL."""
    listener = _listen(address)
    host, port = listener.getsockname()[:2]
    app = application(watched, settings, Guard(token, ipaddress.ip_address(host).is_loopback))
    loop = asyncio.new_event_loop()
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5, max_line_size=_LONGEST_LINE)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.SockSite(runner, listener).start())
    thread = Thread(target=loop.run_forever, name="http", daemon=True)
    thread.start()
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{port}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def _listen(address: str | None) -> socket.socket:
    host, _, port = (address or DEFAULT_ADDRESS).rpartition(":")
    if not host or not port.isdecimal() or int(port) >= 2**16:
        raise HorocastError(f"--http is HOST:PORT, not {address!r}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), int(port)), family=family)
    except OSError as error:
        if address is None:
            return _listen(f"{host}:0")  # several roles may share a machine
        raise HorocastError(f"cannot listen on --http {address}: {error.strerror}") from None
