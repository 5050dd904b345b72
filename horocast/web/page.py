"""The page and its JSON API, behind the guard."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web

from horocast.streams.errors import HorocastError
from horocast.streams.settings import Settings
from horocast.streams.stages.forecasting.exploring import Unknown
from horocast.web.guard import Guard
from horocast.web.status import Status, Watched
from horocast.web.views import VIEWS, Asked

Handler = Callable[[web.Request], Awaitable[web.Response]]

STATIC = Path(__file__).with_name("static")
MOST_WAITING = 32
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    # With trusted types and no policy, the browser refuses to parse any string as markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_CODES = {
    400: "bad_request",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    503: "unavailable",
}


class Page:
    def __init__(self, watched: Watched, settings: Settings, guard: Guard) -> None:
        self._watched, self._guard = watched, guard
        self._status = Status(watched, settings)
        # One thread: probes never wait for a search, and visitors never take more than a core.
        self._worker = ThreadPoolExecutor(1, "page")
        self._waiting = 0

    def mount(self, app: web.Application) -> None:
        routes = {"/": _file(STATIC / "index.html"), "/api/status": self._report}
        routes |= {f"/static/{p.name}": _file(p) for p in STATIC.iterdir() if p.suffix in _TYPES}
        routes["/api/{view}"] = self._view
        app.add_routes(web.get(path, self._guarded(handler)) for path, handler in routes.items())
        app.cleanup_ctx.append(self._running)

    async def _running(self, _: web.Application) -> AsyncIterator[None]:
        sampling = asyncio.create_task(self._status.keep_sampling())
        yield
        sampling.cancel()
        await asyncio.wait([sampling])
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _guarded(self, handler: Handler) -> Handler:
        async def guarded(request: web.Request) -> web.Response:
            try:
                self._guard.check(request)
                response = await handler(request)
            except web.HTTPError as error:
                problem = {"code": _CODES[error.status], "message": error.text}
                response = _json({"error": problem}, error.status)
                if challenge := error.headers.get("WWW-Authenticate"):
                    response.headers["WWW-Authenticate"] = challenge
            response.headers.update(_HEADERS)
            return response

        return guarded

    async def _report(self, _: web.Request) -> web.Response:
        return _json(self._status.report())

    async def _view(self, request: web.Request) -> web.Response:
        if (name := request.match_info["view"]) not in VIEWS:
            raise web.HTTPNotFound(text=f"the API has status, {', '.join(VIEWS)}")
        if self._waiting >= MOST_WAITING:
            raise web.HTTPServiceUnavailable(text="too many requests are waiting")
        self._waiting += 1
        try:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._worker, self._reply, name, request.query)
        finally:
            self._waiting -= 1

    def _reply(self, name: str, asked: Asked) -> web.Response:
        if (reader := self._watched.reader) is None:
            here = any(reading.role == "forecaster" for reading in self._watched.readings())
            raise web.HTTPServiceUnavailable(
                text="the forecaster is still starting"
                if here
                else "ask the process that has --role forecaster"
            )
        try:
            return _json(VIEWS[name](reader, asked))
        except Unknown as error:
            raise web.HTTPNotFound(text=str(error)) from None
        except HorocastError as error:
            raise web.HTTPBadRequest(text=str(error)) from None


def _json(value: Any, status: int = 200) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type="application/json")


def _file(path: Path) -> Handler:
    body = path.read_bytes()

    async def handler(_: web.Request) -> web.Response:
        return web.Response(body=body, content_type=_TYPES[path.suffix], charset="utf-8")

    return handler
