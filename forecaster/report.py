"""How well a period was foreseen, by the model as it stood before that period."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from horocast.forecaster.model import Doubles, Flags, Floats, Ids, Snapshot
from horocast.forecaster.queries import Answers, pack, position
from horocast.forecaster.ranking import Ranked
from horocast.forecaster.tallies import LINK
from horocast.forecaster.view import View

MAX_SCORED = 1000


class Exam(NamedTuple):
    """One line for each on-time event and direction. Rank inf: it could not have been offered."""

    rank: Doubles
    baseline_rank: Doubles
    repeated: Flags


class Published(NamedTuple):
    """Forecasts, kept until their period closes."""

    sources: Ids
    relations: Ids
    targets: Ids  # [forecasts, top]
    score: Floats  # [forecasts, top]


@dataclass
class Report:
    sources: Ids
    relations: Ids
    ranked: Ranked
    omitted: int = 0
    scored: int = 0
    mrr: float | None = None
    hits_at_1: float | None = None
    hits_at_10: float | None = None
    baseline_mrr: float | None = None
    coverage: float | None = None
    published_hit_rate: float | None = None
    hierarchy: float | None = None
    undone: int = 0
    exam: Exam | None = None


def grade(
    report: Report, view: View, on_time: Snapshot, exam: bool, random: np.random.Generator
) -> None:
    """Fill in the accuracy on a sample of the events' targets, and the whole exam if asked."""
    answers = Answers.both_ways(on_time) if exam else Answers.forwards(on_time)
    forward = np.flatnonzero(answers.directed[answers.query] % 2 == 0)
    ends, total = np.cumsum(answers.events[forward]), int(on_time.events.sum())
    drawn = (
        random.choice(total, MAX_SCORED, replace=False) if total > MAX_SCORED else np.arange(total)
    )
    sample = forward[np.searchsorted(ends, drawn, side="right")]
    if not exam:
        queries = np.unique(answers.query[sample])
        sample = np.searchsorted(answers.lines(queries)[0], sample)
        answers = answers.take(queries)
    ranks, baseline = view.place(answers)[0], view.place(answers, baseline=True)[0]
    if exam:
        links = view.history.find(
            LINK, answers.nodes[answers.query], answers.directed[answers.query], answers.answer
        )
        report.exam = Exam._make(
            np.repeat(part, answers.events) for part in (ranks, baseline, links > 0)
        )
    if total:
        report.scored = len(sample)
        report.mrr, report.baseline_mrr = (float(np.mean(1 / r[sample])) for r in (ranks, baseline))
        report.hits_at_1, report.hits_at_10 = (float(np.mean(ranks[sample] <= k)) for k in (1, 10))


def outcomes(published: Published, on_time: Snapshot) -> tuple[Ids, int]:
    """How often each published link happened, and how many events had a forecast."""
    answers = Answers.forwards(on_time)
    query = position(
        pack(answers.nodes, answers.directed), pack(published.sources, 2 * published.relations)
    )
    covered = answers.events[np.isin(answers.query, query)].sum()
    return answers.events_of(query[:, None], published.targets), int(covered)
