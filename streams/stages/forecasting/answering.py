"""Answers to queries. They bypass the log, and see every event that the forecaster has read."""

from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from horocast.streams.events.messages import (
    DEFAULT_RELATION,
    DEFAULT_TYPE,
    Answer,
    Candidate,
    Name,
    Problem,
    Query,
)
from horocast.streams.events.names import as_name
from horocast.streams.stages.forecasting.shared import Shared
from horocast.streams.stages.rendering import candidates, period_of, reasons, significant

if TYPE_CHECKING:
    from horocast.forecaster.history.history import Moment
    from horocast.forecaster.reader import Ranked, Reader

MOST_AMONG = 10_000
AT_ONCE = 64  # queries for each hold of the lock, which the stage waits on


class _Rejected(Exception):
    """A query that cannot be answered: a code, and a message."""


class _Wanted(NamedTuple):
    """What the queries that are ranked together share."""

    top: int
    only_new: bool
    exclude_linked: bool
    exclude: tuple[int, ...]
    among: tuple[int, ...] | None


class _Question(NamedTuple):
    query: Query
    answer: Answer
    node: int
    directed: int
    other: int


def answer(shared: Shared, queries: list[Query], period: int | None) -> list[Answer]:
    if shared.model is None:
        problem = Problem("no_model", "there are no forecasts with --model none")
        return [Answer(query.id, error=problem) for query in queries]
    answers = []
    for start in range(0, len(queries), AT_ONCE):
        with shared.lock:
            answerer = _Answerer(shared, shared.model, shared.model.moment(period))
            answers += answerer.answer(queries[start : start + AT_ONCE])
    return answers


class _Answerer:
    def __init__(self, shared: Shared, model: "Reader", moment: "Moment") -> None:
        self._shared, self._model, self._moment = shared, model, moment
        self._directory, calendar = shared.directory, shared.settings.calendar
        begun = moment.as_of > -np.inf
        self._as_of = calendar.label(moment.as_of) if begun else None
        self._period = (
            period_of(calendar, moment.view.period) if begun or shared.summaries else None
        )

    def answer(self, queries: list[Query]) -> list[Answer]:
        answers = []
        groups: dict[_Wanted | None, list[_Question]] = defaultdict(list)
        for query in queries:
            try:
                question = self._resolve(query)
                groups[self._wanted(question)].append(question)
                answers.append(question.answer)
            except _Rejected as rejected:
                answers.append(Answer(query.id, error=Problem(*rejected.args)))
        for wanted, questions in groups.items():
            self._fill(questions, wanted)
        return answers

    def _resolve(self, query: Query) -> _Question:
        if query.source is None and query.target is None:
            raise _Rejected("missing_field", "a query needs a source, a target or both")
        name = DEFAULT_RELATION if query.relation is None else _text(query.relation)
        relation = self._directory.relations.get(name, -1)
        if relation < 0 and self._shared.summaries:
            raise _Rejected("unknown_relation", f"no event has had the relation {name!r}")
        reply, nodes = Answer(query.id, self._period, self._as_of, relation=name), []
        if query.source is not None:
            found = self._find("source", query.source, query.source_type, 2 * relation + 1)
            nodes.append(found[0])
            reply.source, reply.source_type = found[1:]
        if query.target is not None:
            found = self._find("target", query.target, query.target_type, 2 * relation)
            nodes.append(found[0])
            reply.target, reply.target_type = found[1:]
        if nodes[0] < 0:
            reply.cold_start = True
        directed = -1 if relation < 0 else 2 * relation + (query.source is None)
        return _Question(query, reply, nodes[0], directed, nodes[-1])

    def _find(self, end: str, name: Name, kind: Name | None, reaching: int) -> tuple[int, str, str]:
        """A node, or -1, with its name and type. `reaching` is the relation that leads to it."""
        directory = self._directory
        name, kind = _text(name), None if kind is None else _text(kind)
        nodes = directory.find(name, kind)
        if kind is None:
            seen = self._model.types_reached(self._moment, reaching)
            usual = [node for node in nodes if directory.node_types[node] in seen]
            if usual or len(seen) == 1:
                nodes, kind = usual, directory.type_names[seen[0]]
        types = [directory.type_names[directory.node_types[node]] for node in nodes]
        if len(nodes) > 1:
            raise _Rejected(
                "ambiguous", f"{name!r} has the types {', '.join(types)}: give {end}_type"
            )
        if not nodes:
            return -1, name, kind or DEFAULT_TYPE
        return nodes[0] if self._model.knows(self._moment, nodes[0]) else -1, name, types[0]

    def _wanted(self, question: _Question) -> _Wanted | None:
        """None for a query about one link."""
        query = question.query
        if query.source is not None and query.target is not None:
            return None
        if len(query.among or ()) > MOST_AMONG:
            raise _Rejected("too_many", f"among is past the limit of {MOST_AMONG} names")
        kind = query.source_type if query.source is None else query.target_type
        kind = None if kind is None else _text(kind)

        def nodes(names: list[Name]) -> tuple[int, ...]:
            return tuple(node for name in names for node in self._directory.find(_text(name), kind))

        top, among = query.top or self._shared.settings.forecast.top, query.among
        exclude = nodes(query.exclude or [])
        return _Wanted(
            top,
            query.only_new,
            query.exclude_linked,
            exclude,
            None if among is None else nodes(among),
        )

    def _fill(self, questions: list[_Question], wanted: _Wanted | None) -> None:
        model, moment = self._model, self._moment
        nodes, directed, others = np.array([each[2:] for each in questions], np.int32).T.copy()
        if wanted is None:
            ranked = self._fill_links(questions, nodes, directed, others)
        else:
            ranked = model.rank(moment, nodes, directed, wanted.top, model.filter(*wanted[1:]))
            described = self._directory.describe(ranked.nodes[ranked.nodes >= 0])
            for question, best in zip(questions, candidates(*described, ranked), strict=True):
                question.answer.candidates = best
        for (query, reply, node, relation, _), row in zip(questions, ranked.nodes, strict=True):
            for candidate, other in zip(
                reply.candidates or () if query.explain else (), row, strict=False
            ):
                past = model.explain(moment, node, relation, int(other)) if node >= 0 else []
                candidate.because = reasons(self._directory, self._shared.settings.calendar, past)

    def _fill_links(self, questions: list[_Question], *links: np.ndarray) -> "Ranked":
        ranked, judged = self._model.link(self._moment, *links)
        names, types = (
            [str(getattr(each.answer, key)) for each in questions]
            for key in ("target", "target_type")
        )
        lists = candidates(names, types, ranked._replace(nodes=np.zeros_like(ranked.nodes)))
        odd = significant(np.nan_to_num(judged[1:]))
        for question, best, rank, surprise, rarity in zip(
            questions, lists, judged.rank.tolist(), *odd, strict=True
        ):
            candidate: Candidate = best[0]
            candidate.rank = None if np.isinf(rank) else int(rank) if rank.is_integer() else rank
            if rarity:
                candidate.surprise, candidate.rarity = surprise, rarity
            question.answer.candidates = best
        return ranked


def _text(name: Name) -> str:
    try:
        return as_name(name)
    except ValueError as error:
        raise _Rejected("bad_name", str(error)) from None
