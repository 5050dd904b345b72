"""Answers to queries, from the last finished boundary. They bypass the log."""

from collections import defaultdict
from typing import Any, NamedTuple

import msgspec
import numpy as np

from horocast.streams.events import limits
from horocast.streams.events.messages import (
    ANSWERS,
    DEFAULT_RELATION,
    DEFAULT_TYPE,
    Answer,
    Candidate,
    Name,
    Problem,
    Query,
    Reason,
    Records,
)
from horocast.streams.intake.parsing import parse_all
from horocast.streams.intake.validation import as_name
from horocast.streams.stages.forecasting import ForecastStage
from horocast.streams.stages.rendering import candidates, encode, period_of

_decode = msgspec.json.Decoder(Query).decode


class _Identified(msgspec.Struct):
    id: str | int | float | None = None


class _Refused(Exception):
    """A query that cannot be answered: a code, and a message."""


class _Question(NamedTuple):
    query: Query
    answer: Answer
    node: int
    directed: int
    other: int


def answer_records(stage: ForecastStage, values: list[bytes | None]) -> Records:
    """One answer for each JSON query, good or bad."""
    sizes = np.array([len(value or b"") for value in values])
    queries, faults = parse_all(list(values), sizes, _decode, None)
    sound = iter(answer(stage, [query for query in queries if query is not None]))
    answers = [
        Answer(_identity(value), error=Problem(*faults[row])) if row in faults else next(sound)
        for row, value in enumerate(values)
    ]
    return Records(ANSWERS, [(encode(answer.id), _fitted(answer)) for answer in answers])


def _fitted(answer: Answer) -> bytes:
    if len(value := encode(answer)) <= limits.OUTPUT_BYTES:
        return value
    message = f"the answer is past the limit of {limits.OUTPUT_BYTES} bytes: lower top"
    return encode(Answer(answer.id, error=Problem("too_large", message)))


def _identity(value: bytes | None) -> Name | None:
    """The id of a bad query, so that whoever asked still finds the error."""
    try:
        identity = msgspec.json.decode(value or b"", type=_Identified).id
    except (ValueError, RecursionError):
        return None
    return identity if len(str(identity)) <= limits.NAME_LENGTH else None


def answer(stage: ForecastStage, queries: list[Query]) -> list[Answer]:
    answers = []
    groups: dict[tuple[int, bool] | None, list[_Question]] = defaultdict(list)
    with stage.lock:
        for query in queries:
            try:
                question = _resolve(stage, query)
            except _Refused as refused:
                answers.append(Answer(query.id, error=Problem(*refused.args)))
                continue
            answers.append(question.answer)
            one_link = query.source is not None and query.target is not None
            top = query.top or stage.settings.forecast.top
            groups[None if one_link else (top, query.only_new)].append(question)
        for kind, questions in groups.items():
            _fill(stage, questions, kind)
    return answers


def _resolve(stage: ForecastStage, query: Query) -> _Question:
    if stage.forecaster is None:
        raise _Refused("no_model", "there are no forecasts with --model none")
    if query.source is None and query.target is None:
        raise _Refused("missing_field", "a query needs a source, a target or both")
    relation_name = DEFAULT_RELATION if query.relation is None else _text(query.relation)
    relation = stage.directory.relations.get(relation_name, -1)
    if relation < 0 and stage.summaries:
        raise _Refused("unknown_relation", f"no event has had the relation {relation_name!r}")
    reply = Answer(query.id, relation=relation_name)
    nodes = []
    if query.source is not None:
        node, reply.source, reply.source_type = _find(
            stage, "source", query.source, query.source_type
        )
        nodes.append(node)
    if query.target is not None:
        node, reply.target, reply.target_type = _find(
            stage, "target", query.target, query.target_type
        )
        nodes.append(node)
    directed = -1 if relation < 0 else 2 * relation + (query.source is None)
    return _Question(query, reply, nodes[0], directed, nodes[-1])


def _text(name: Name) -> str:
    try:
        return as_name(name)
    except ValueError as error:
        raise _Refused("bad_name", str(error)) from None


def _find(stage: ForecastStage, end: str, name: Name, kind: Name | None) -> tuple[int, str, str]:
    name, kind = _text(name), None if kind is None else _text(kind)
    nodes = stage.directory.find(name, kind)
    _, types = stage.directory.describe(np.array(nodes, np.int32))
    if len(nodes) > 1:
        raise _Refused("ambiguous", f"{name!r} has the types {', '.join(types)}: give {end}_type")
    return (nodes[0], name, types[0]) if nodes else (-1, name, kind or DEFAULT_TYPE)


def _fill(stage: ForecastStage, questions: list[_Question], kind: tuple[int, bool] | None) -> None:
    assert stage.forecaster
    nodes, directed, others = np.array([question[2:] for question in questions], np.int32).T.copy()
    if kind is None:
        ranked, ranks = stage.forecaster.link(nodes, directed, others)
    else:
        ranked = stage.forecaster.rank(nodes, directed, *kind)
    period = None if ranked.period is None else period_of(stage.settings.calendar, ranked.period)
    for row, best in enumerate(candidates(stage.directory, ranked)):
        query, reply, node, relation, _ = questions[row]
        reply.period, reply.candidates = period, best
        if ranked.cold[row]:
            reply.cold_start = True
        if query.explain:
            for candidate, other in zip(best, ranked.nodes[row].tolist(), strict=False):
                past = [] if ranked.cold[row] else stage.forecaster.explain(node, relation, other)
                candidate.because = [_reason(stage, event) for event in past]
        if kind is None:
            if not best:
                best.append(Candidate(str(reply.target), str(reply.target_type), 0.0, 0.0, True))
            rank = float(ranks[row])
            best[0].rank = None if np.isinf(rank) else int(rank) if rank.is_integer() else rank


def _reason(stage: ForecastStage, event: Any) -> Reason:
    names, types = stage.directory.describe(np.array([event.source, event.target]))
    relation = stage.directory.relation_names[event.relation]
    period = period_of(stage.settings.calendar, int(event.period))
    count, weight = round(event.count), round(float(event.weight), 6)
    return Reason(names[0], types[0], relation, names[1], types[1], period, count, weight)
