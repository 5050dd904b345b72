"""The JSON API's replies that read the graph. None of them changes anything."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
from aiohttp import web
from multidict import MultiMapping

from horocast.streams.errors import HorocastError
from horocast.streams.events import limits
from horocast.streams.events.messages import Query
from horocast.streams.stages.forecasting.exploring import Unknown
from horocast.streams.stages.forecasting.queries import near_miss
from horocast.streams.stages.forecasting.reading import GraphReader
from horocast.streams.stages.forecasting.shared import RECENT_SUMMARIES, RECENT_SURPRISES
from horocast.web.disk import project

Asked = MultiMapping[str]

FORECASTS_SHOWN = 6
MOST_LISTED = 100
EVENTS_SHOWN = 6


def periods(reader: GraphReader, asked: Asked) -> Any:
    limit = _number(asked, "limit", 200, RECENT_SUMMARIES)
    return {"periods": reader.summaries(limit)}


def surprises(reader: GraphReader, asked: Asked) -> Any:
    return {"surprises": reader.surprises(_number(asked, "limit", 20, RECENT_SURPRISES))}


def overview(reader: GraphReader, _: Asked) -> Any:
    """The stream's own words, and a busy source to begin with."""
    start, example = next(iter(reader.nodes.busiest(1)), None), None
    for event in reader.recent_events(start["node"], start["type"], MOST_LISTED) if start else ():
        with suppress(Unknown):
            source = reader.nodes.find(event.source, event.source_type)
            if not (example and start) or source["events"] > start["events"]:
                start, example = source, event
    return {
        "relations": reader.relations(),
        "types": reader.types(),
        "start": start and _brief(start),
        "example": example,
    }


def search(reader: GraphReader, asked: Asked) -> Any:
    found = reader.nodes.search(_text(asked, "q"), _number(asked, "limit", 10, MOST_LISTED))
    return {"nodes": [_brief(node) for node in found]}


def disk(reader: GraphReader, asked: Asked) -> Any:
    explorer = reader.nodes
    nodes = explorer.busiest(_number(asked, "limit", 1000, 5000))
    with suppress(HorocastError):
        extra = explorer.find(asked.get("name", ""), asked.get("type"))
        if all((n["node"], n["type"]) != (extra["node"], extra["type"]) for n in nodes):
            nodes.append(extra)
    nodes = [node for node in nodes if node["vector"] is not None]
    if not nodes:
        return {"nodes": []}
    hyperbolic = reader.settings.train.geometry == "poincare"
    points = project(np.stack([node["vector"] for node in nodes]), hyperbolic).round(4).tolist()
    return {
        "nodes": [_brief(n) | {"x": x, "y": y} for n, (x, y) in zip(nodes, points, strict=True)]
    }


def node(reader: GraphReader, asked: Asked) -> Any:
    top, near = _number(asked, "top", 5, 20), _number(asked, "neighbours", 10, MOST_LISTED, 0)
    found = reader.nodes.find(_text(asked, "name"), asked.get("type"))
    name, kind, vector = found["node"], found["type"], found["vector"]
    questions: list[dict[str, Any]] = [
        {end: name, f"{end}_type": kind, "relation": relation}
        for end, relation in reader.roles(name, kind)
    ]
    placed = vector is not None
    return found | {
        "vector": vector.tolist() if placed else None,
        "neighbours": reader.nodes.neighbours(found, near, asked.get("of_type"))
        if placed and near
        else [],
        # One at a time, since each holds the lock that Kafka's queries wait on.
        "forecasts": [
            reader.answer([Query(**question, top=top, explain=True)])[0]
            for question in questions[:FORECASTS_SHOWN]
        ],
        "more_queries": questions[FORECASTS_SHOWN:],
        "recent_events": reader.recent_events(name, kind, EVENTS_SHOWN),
    }


def query(reader: GraphReader, asked: Asked) -> Any:
    given: dict[str, Any] = {
        **asked,
        "top": _number(asked, "top", min(reader.settings.forecast.top, 100), 100),
    }
    given |= {name: asked.getall(name) for name in ("among", "exclude") if name in asked}
    if slip := near_miss(set(asked)):
        raise web.HTTPBadRequest(text=slip)
    try:
        question = msgspec.convert(given, Query, strict=False)
    except msgspec.ValidationError as error:
        raise web.HTTPBadRequest(text=str(error)) from None
    (reply,) = reader.answer([question])
    if reply.error:
        raise web.HTTPBadRequest(text=reply.error.message)
    return reply


VIEWS: dict[str, Callable[[GraphReader, Asked], Any]] = {
    view.__name__: view for view in (overview, periods, surprises, search, disk, node, query)
}


def _brief(node: dict[str, Any]) -> dict[str, Any]:
    return {key: node[key] for key in ("node", "type", "events")}


def _text(asked: Asked, name: str) -> str:
    if not 0 < len(text := asked.get(name, "")) <= limits.NAME_LENGTH:
        raise web.HTTPBadRequest(text=f"{name} takes 1 to {limits.NAME_LENGTH} characters")
    return text


def _number(asked: Asked, name: str, default: int, most: int, least: int = 1) -> int:
    text = asked.get(name, str(default))
    if not (text.isdecimal() and len(text) < 10 and least <= int(text) <= most):
        raise web.HTTPBadRequest(text=f"{name} is a whole number from {least} to {most}")
    return int(text)
