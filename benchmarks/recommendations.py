"""Recall@10 and NDCG@10 beside trending, item-kNN and EASE, each refitted at every boundary.

A returning user is asked about at the start of a period in which they act, and a new one just
after their fifth event. The truth is their new targets in the rest of that period. It takes the
last 15% of a file with one relation and Unix times, by month.
Run it from the root: python -m benchmarks.recommendations FILE
"""

import argparse
from collections import defaultdict

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

import horocast

TOP, FIRST_EVENTS = 10, 5
NEIGHBOURS, TRENDING_PERIODS, EASE_PENALTY = 100, 6, 250


class Peers:
    """Each gives scores of all items from a user's row of items so far."""

    def __init__(self, past, items, period):
        x = csr_matrix((np.ones(len(past)), (past.user, past.item)), (past.user.max() + 1, items))
        self._x = x = x.toarray().astype(np.float32)
        self._unit = x / np.sqrt(x.sum(0) + 1e-9)
        self._trending = np.bincount(
            past.item, 0.5 ** ((period - past.period) / TRENDING_PERIODS), items
        )
        # EASE by the Woodbury identity, since users are fewer than items.
        self._solved = np.linalg.solve(x @ x.T + EASE_PENALTY * np.eye(len(x), dtype=np.float32), x)
        self._diagonal = 1 - (x * self._solved).sum(0)

    def scores(self, row):
        similar = self._unit[:, row > 0].T @ self._unit
        floor = np.partition(similar, -NEIGHBOURS - 1, 1)[:, -NEIGHBOURS - 1, None]
        return {
            "trending": self._trending,
            "item-kNN": (similar * (similar >= floor)).sum(0),
            "EASE": self._x @ row @ self._solved / self._diagonal,
        }


def metrics(offered, truth):
    hits, gains = np.isin(offered, truth), 1 / np.log2(np.arange(TOP) + 2)
    return hits.sum() / len(truth), gains[: len(hits)] @ hits / gains[: len(truth)].sum()


def questions(events, first):
    """The row before which each is asked, the kind of user, and the user."""
    tested = events[events.period >= events.period[first]]
    for period, rows in tested.groupby("period"):
        for user, own in rows.groupby("user"):
            if own.number.iloc[0]:
                yield rows.index[0], "returning", user, period
            elif len(own) > FIRST_EVENTS:
                yield own.index[FIRST_EVENTS], "new", user, period


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    given = parser.parse_args()
    table = pd.read_csv(given.file, dtype={"source": str, "target": str})
    (user, users), (item, items) = pd.factorize(table.source), pd.factorize(table.target)
    period = table.time.to_numpy().astype("datetime64[s]").astype("datetime64[M]").astype(int)
    events = pd.DataFrame({"user": user, "item": item, "period": period})
    events["number"] = events.groupby("user").cumcount()
    graph, fed, fitted = horocast.Graph("1mo", max_forecasts=0, threads=1), 0, None
    found = defaultdict(list)
    for at, kind, user, now in sorted(questions(events, int(0.85 * len(events)))):
        if at > fed:
            graph.feed(table[fed:at])
            fed = at
            if period[at - 1] < now:
                graph.close()
        if fitted != now:
            peers, fitted = Peers(events[events.period < now], len(items), now), now
        own, row = events[events.user == user], np.zeros(len(items), np.float32)
        row[own.item[own.index < at]] = 1
        truth = own.item[(own.index >= at) & (own.period == now)].to_numpy()
        answer = graph.forecast(users[user], table.relation[0])["candidates"]
        found[kind, "Horocast"].append(
            metrics(items.get_indexer([c["node"] for c in answer]), truth)
        )
        for name, scores in peers.scores(row).items():
            found[kind, name].append(
                metrics(np.argsort(np.where(row, np.inf, -scores))[:TOP], truth)
            )
    for (kind, name), each in sorted(found.items()):
        recall, ndcg = 100 * np.mean(each, 0)
        print(f"{len(each)} {kind:<10} {name:<9} Recall@10 {recall:5.2f}  NDCG@10 {ndcg:5.2f}")


if __name__ == "__main__":
    main()
