"""How well events were foreseen, by a model that had not seen them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from horocast.forecaster.arrays import Doubles, Flags, Floats, Ids, Longs, pack, position
from horocast.forecaster.history.history import Moment, find_links
from horocast.forecaster.queries import Answers, Snapshot
from horocast.forecaster.reader import Ranked, Reader

MOST_SCORED = 1000
MODEL = "model"  # beside the baselines' names
# A summary compares the model with whichever of these has done better so far.
SUMMARY_BASELINES = ("recurrence", "trending")


class Ranks(NamedTuple):
    """One line for each distinct answer to each query."""

    query: Longs
    forwards: Flags
    events: Ids
    repeated: Flags
    by: dict[str, Doubles]  # the model or a baseline; inf if it could not have offered the answer


class Forecasts(NamedTuple):
    sources: Ids
    relations: Ids
    ranked: Ranked
    omitted: int


@dataclass
class Accuracy:
    scored: int = 0
    mrr: float | None = None
    hits_at_1: float | None = None
    hits_at_10: float | None = None
    baseline_mrr: float | None = None
    coverage: float | None = None
    published_hit_rate: float | None = None
    hierarchy: float | None = None


@dataclass
class Report:
    """What a boundary gives."""

    accuracy: Accuracy = field(default_factory=Accuracy)
    baseline: str | None = None
    ranks: Ranks | None = None
    forecasts: Forecasts | None = None


def rank_all(
    reader: Reader, moment: Moment, events: Snapshot, both_ways: bool, baselines: tuple[str, ...]
) -> Ranks:
    answers = Answers.of(events, both_ways)[0]
    query = answers.queries()
    nodes, directed = answers.nodes[query], answers.directed[query]
    by = {name or MODEL: reader.place(moment, answers, name)[0] for name in (None, *baselines)}
    repeated = find_links(moment.view, nodes, directed, answers.answer) > 0
    return Ranks(query, directed % 2 == 0, answers.events, repeated, by)


def grade(
    reader: Reader, moment: Moment, events: Snapshot, totals: Floats, random: np.random.Generator
) -> Report:
    """On a sample of the events' targets. `totals` has each baseline's decayed sum so far."""
    if not (count := int(events.events.sum())):
        return Report()
    answers = Answers.of(events, both_ways=False)[0]
    drawn = (
        random.choice(count, MOST_SCORED, replace=False)
        if count > MOST_SCORED
        else np.arange(count)
    )
    sample = np.searchsorted(np.cumsum(answers.events), drawn, side="right")
    answers, lines = answers.take(np.unique(answers.queries()[sample]))
    sample = np.searchsorted(lines, sample)
    ranks, *plain = (
        reader.place(moment, answers, name)[0][sample] for name in (None, *SUMMARY_BASELINES)
    )
    mrrs = np.mean(1 / np.array(plain), 1)
    totals[:] = 0.95 * totals + mrrs * len(sample)
    leader = int(np.argmax(totals))
    first, tenth = (float(np.mean(ranks <= k)) for k in (1, 10))
    accuracy = Accuracy(len(sample), float(np.mean(1 / ranks)), first, tenth, float(mrrs[leader]))
    return Report(accuracy, SUMMARY_BASELINES[leader])


def outcomes(sources: Ids, relations: Ids, targets: Ids, events: Snapshot) -> tuple[float, float]:
    """The share of the events that had one of these forecasts, and whose target was in it."""
    keys = pack(sources, relations)
    order = np.argsort(keys)
    at = position(keys[order], pack(events.source, events.relation))
    covered = at >= 0
    hit = (targets[order[at[covered]]] == events.target[covered, None]).any(1)
    counts, total = events.events[covered], events.events.sum()
    return float(counts.sum() / total), float(counts[hit].sum() / total)
