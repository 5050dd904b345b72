"""Horocast inside a Faust app of your own."""

import asyncio
from collections.abc import Iterator
from typing import Any

import click
import mode
from faust.types import AppT, TopicT

from horocast import cli
from horocast.commands import serve
from horocast.commands.http_flags import token_of
from horocast.streams.errors import HorocastError
from horocast.streams.events import messages
from horocast.streams.events.messages import (
    Answer,
    Embedding,
    Event,
    Forecast,
    Query,
    Summary,
    Surprise,
)
from horocast.streams.kafka.asking import Asker
from horocast.streams.kafka.service import Service
from horocast.streams.kafka.settings import ROLES
from horocast.streams.kafka.typed_topics import Rejected, read_committed, typed_topic
from horocast.streams.settings import flag
from horocast.web.server import serving

__all__ = [
    *("attach", "Attached", "Event", "Query"),
    *("Answer", "Embedding", "Forecast", "Rejected", "Summary", "Surprise"),
]


def attach(app: AppT, **settings: Any) -> "Attached":
    """Add Horocast's roles to `app`. The settings are the flags of `horocast serve`.

    `broker` defaults to the app's, and `state` to a folder in its data directory. With `role=[]`
    nothing runs here, and the topics and `ask` reach a graph that runs elsewhere.
    """
    roles_elsewhere = "role" in settings and not settings["role"]
    brokers = ",".join(f"{url.host or 'localhost'}:{url.port or 9092}" for url in app.conf.broker)
    defaults = {"broker": brokers, "state": app.conf.appdir / settings.get("prefix", "horocast")}
    if roles_elsewhere:
        defaults["interval"] = "1d"  # which nothing here uses
    with _parsed(settings, defaults) as context:
        values = context.params
        service = serve.service_of(values, () if roles_elsewhere else values["role"] or ROLES)
    return Attached(app, service, values)


class Attached:
    """One graph, as seen from a Faust app."""

    def __init__(self, app: AppT, service: Service, values: dict[str, Any]) -> None:
        cluster = service.context.cluster

        def topic(kind: str, shape: type) -> TopicT:
            return typed_topic(app, cluster.topic(kind), shape)

        self.events = topic(messages.EVENTS, Event)
        self.queries = topic(messages.QUERIES, Query)
        self.forecasts = topic(messages.FORECASTS, Forecast)
        self.answers = topic(messages.ANSWERS, Answer)
        self.periods = topic(messages.PERIODS, Summary)
        self.surprises = topic(messages.SURPRISES, Surprise)
        self.embeddings = topic(messages.EMBEDDINGS, Embedding)
        self.rejected = topic(messages.REJECTED, Rejected)
        self._asker = Asker(cluster, self._send)
        self._service = service
        # As a dependency, it starts before the app's consumer could create topics of its own.
        app.add_dependency(_Setup(app, service, self._asker, values))
        service.add_to(app, app.crash)

    async def ask(
        self, source: Any = None, relation: Any = None, *, timeout: float = 30, **fields: Any
    ) -> Answer:
        """The answer to a query with these fields. Its error, if it has one, is raised."""
        return await self._asker.ask(Query(source=source, relation=relation, **fields), timeout)

    def ready(self) -> bool:
        """Whether the roles that run here have restored their state."""
        return self._service.ready()

    async def _send(self, query: Query) -> None:
        await (await self.queries.send(value=query))


class _Setup(mode.Service):
    mundane_level = "debug"

    def __init__(self, app: AppT, service: Service, asker: Asker, values: dict[str, Any]) -> None:
        super().__init__()
        self._app, self._service, self._asker = app, service, asker
        self._http, self._token = values["http"], token_of(values)

    async def on_start(self) -> None:
        context = self._service.context
        if not self._app.producer_only:
            read_committed(self._app)
        await asyncio.to_thread(self.add_context, context.cluster)
        await asyncio.to_thread(self._service.prepare_topics)
        if self._http:
            page = serving(self._service, context.settings, self._http, self._token)
            await asyncio.to_thread(self.add_context, page)

    async def on_stop(self) -> None:
        await self._asker.close()


def _parsed(settings: dict[str, Any], defaults: dict[str, Any]) -> click.Context:
    """Through the command's own parser, so that the names, checks and variables are the same."""
    known = {parameter.name for parameter in serve.command.params}
    if strange := settings.keys() - known:
        raise HorocastError(f"no setting is called {min(strange)}")
    root = click.Context(cli.horocast)
    try:
        # The defaults come last: after the variables, and after a config file's keys.
        arguments = list(_arguments(settings))
        first = serve.command.make_context("serve", arguments[:], root, resilient_parsing=True)
        missing = {
            name: value
            for name, value in defaults.items()
            if first.get_parameter_source(name) in (None, click.core.ParameterSource.DEFAULT)
        }
        return serve.command.make_context("serve", [*_arguments(missing), *arguments], root)
    except click.ClickException as error:
        raise HorocastError(error.format_message()) from None


def _arguments(settings: dict[str, Any]) -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(value, dict):
            value = [f"{key}={item}" for key, item in value.items()]
        for item in value if isinstance(value, list | tuple) else [value]:
            if item is True:
                yield flag(name)
            elif item is not False and item is not None:
                yield f"{flag(name)}={item}"
