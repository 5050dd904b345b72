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
from horocast.streams.events.messages import Answer, Query
from horocast.streams.stages.queries import near_miss
from horocast.streams.stages.reading import GraphReader
from horocast.streams.stages.shared import RECENT_SUMMARIES
from horocast.web.disk import project

Asked = MultiMapping[str]

RELATIONS_TRIED = 512
FORECASTS_SHOWN = 6
MOST_LISTED = 100
# Queries for each hold of the graph's lock, which Kafka's queries wait on.
_AT_ONCE = 16


def periods(reader: GraphReader, asked: Asked) -> Any:
    limit = _number(asked, "limit", 200, RECENT_SUMMARIES)
    return {"periods": reader.summaries(limit)}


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
    if not nodes:
        return {"nodes": []}
    hyperbolic = reader.settings.train.geometry == "poincare"
    points = project(np.stack([node["vector"] for node in nodes]), hyperbolic).round(4).tolist()
    return {
        "nodes": [_brief(n) | {"x": x, "y": y} for n, (x, y) in zip(nodes, points, strict=True)]
    }


def node(reader: GraphReader, asked: Asked) -> Any:
    explorer, top = reader.nodes, _number(asked, "top", 5, 20)
    found = explorer.find(_text(asked, "name"), asked.get("type"))
    return found | {
        "vector": found["vector"].tolist(),
        "neighbours": explorer.neighbours(found, _number(asked, "neighbours", 10, MOST_LISTED)),
        "forecasts": _forecasts(reader, found["node"], found["type"], top),
    }


def query(reader: GraphReader, asked: Asked) -> Any:
    given: dict[str, Any] = {
        **asked,
        "top": _number(asked, "top", min(reader.settings.forecast.top, 100), 100),
    }
    given |= {name: asked.getall(name) for name in ("among", "exclude") if name in asked}
    if slip := near_miss(given):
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
    view.__name__: view for view in (periods, search, disk, node, query)
}


def _forecasts(reader: GraphReader, name: str, kind: str, top: int) -> list[Answer]:
    """In the relations and directions where the node has a past, the likeliest first."""
    if reader.settings.forecast.model == "none":
        return []
    ends: list[dict[str, Any]] = [{end: name, f"{end}_type": kind} for end in ("source", "target")]
    queries = [
        Query(relation=relation, top=top, **end)
        for relation in reader.relations()[:RELATIONS_TRIED]
        for end in ends
    ]
    chances: list[tuple[float, Query]] = []
    for start in range(0, len(queries), _AT_ONCE):
        part = queries[start : start + _AT_ONCE]
        for question, reply in zip(part, reader.answer(part), strict=True):
            if known := [c.probability for c in reply.candidates or () if not c.new]:
                chances.append((max(known), question))
    chances.sort(key=lambda pair: -pair[0])
    return [
        reader.answer([msgspec.structs.replace(question, explain=True)])[0]
        for _, question in chances[:FORECASTS_SHOWN]
    ]


def _brief(node: dict[str, Any]) -> dict[str, Any]:
    return {key: node[key] for key in ("node", "type", "events")}


def _text(asked: Asked, name: str) -> str:
    if not 0 < len(text := asked.get(name, "")) <= limits.NAME_LENGTH:
        raise web.HTTPBadRequest(text=f"{name} takes 1 to {limits.NAME_LENGTH} characters")
    return text


def _number(asked: Asked, name: str, default: int, most: int) -> int:
    text = asked.get(name, str(default))
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= most):
        raise web.HTTPBadRequest(text=f"{name} is a whole number from 1 to {most}")
    return int(text)
