"""Ranks and scores as the usual metrics."""

from typing import Any

import numpy as np

from horocast.forecaster.report import Ranks
from horocast.streams.arrays import Array

HITS = (1, 3, 10)
LINKS = ("all", "repeated", "new")
TOP_SURPRISES = 100


def by_event(ranks: Array) -> dict[str, float]:
    """From one filtered rank for each event."""
    hits = {f"hits_at_{k}": float(np.mean(ranks <= k)) for k in HITS}
    return {"mrr": float(np.mean(1 / ranks)), **hits}


def by_query(query: Array, ranks: Array, k: int) -> dict[str, float]:
    """From each distinct answer's filtered rank. A query's better answers stand ahead of it."""
    order = np.lexsort((ranks, query))
    _, first, number, answers = np.unique(query[order], True, True, True)
    ahead = np.arange(len(order)) - first[number]
    place = ranks[order] + ahead
    gains = np.bincount(number, (place <= k) / np.log2(place + 1))
    ideal = np.bincount(number, (ahead < k) / np.log2(ahead + 2))
    recall = np.bincount(number, place <= k) / answers
    return {f"recall_at_{k}": float(recall.mean()), f"ndcg_at_{k}": float((gains / ideal).mean())}


def summarise(parts: list[Ranks], name: str, direction: str, k: int) -> dict[str, dict[str, Any]]:
    """By kind of link: the number of events, and the metrics of the model or baseline named."""
    query = np.concatenate([part.query + (n << 32) for n, part in enumerate(parts)])
    forwards, events, repeated = (np.concatenate([part[n] for part in parts]) for n in (1, 2, 3))
    ranks = np.concatenate([part.by[name] for part in parts])
    asked = (forwards == (direction == "forward")) | (direction == "both")
    result = {}
    for links, kept in zip(LINKS, (asked, asked & repeated, asked & ~repeated), strict=True):
        each = ranks[kept].repeat(events[kept])
        some = (
            (each, query[kept], ranks[kept]) if len(each) else (np.ones(1), np.zeros(1), np.ones(1))
        )
        metrics = by_event(some[0]) | by_query(some[1], some[2], k)
        rounded = {key: round(value, 6) if len(each) else None for key, value in metrics.items()}
        result[links] = {"queries": len(each), **rounded}
    return result


def detection(scores: Array, odd: Array) -> dict[str, float]:
    """How well higher scores pick out the odd events. Ties count as drawn at random."""
    _, level, counts = np.unique(scores, return_inverse=True, return_counts=True)
    found = np.bincount(level, odd)
    others = counts - found
    auc = found @ (others.cumsum() - others / 2) / (found.sum() * others.sum())
    top = min(TOP_SURPRISES, len(scores))
    taken = np.clip(top - (len(scores) - counts.cumsum()), 0, counts)
    precision = taken @ (found / counts) / top
    return {
        "auc": round(float(auc), 6),
        f"precision_at_{TOP_SURPRISES}": round(float(precision), 6),
    }
