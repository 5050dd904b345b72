"""How well `probability` is calibrated, and `expected_weight` beside running means.

At points spread over the last part of a file, it asks about the ends of recent events.
Run it from the root: python -m benchmarks.link_ratings FILE --interval I
"""

import argparse
from collections import defaultdict

import numpy as np
import pandas as pd

import horocast
from horocast.offline.accuracy import detection
from horocast.streams.events.times import parse_time

FIRST, ASKED, RECENT, BINS = 0.5, 20, 3000, 5
WEIGHED_FROM = 0.85


def ask(graph, events, at, now, random, found):
    later = events[at:][events.period[at:] == now]
    happen = set(zip(later.source, later.relation, later.target, strict=True))
    when = "start" if events.period[at - 1] < now else "middle"
    for row in events.iloc[random.integers(max(at - RECENT, 0), at, ASKED)].itertuples():
        for name, end, new in (
            ("forward", "source", False),
            ("backward", "target", False),
            ("only_new", "source", True),
        ):
            query = {end: getattr(row, end), "relation": row.relation, "only_new": new}
            for c in graph.forecast(**query)["candidates"]:
                link = (
                    (row.source, row.relation, c["node"])
                    if end == "source"
                    else (c["node"], row.relation, row.target)
                )
                found[when, name].append((c["probability"], link in happen, not c["new"]))


def show_calibration(found):
    for case, rows in sorted(found.items()):
        said, happened, repeat = np.array(rows).T
        said, happened = said[said >= 0.1], happened[said >= 0.1]
        if len(said):
            error = np.abs(np.bincount((said * BINS).astype(int), said - happened)).sum() / len(
                said
            )
            means = f"mean {said.mean():.3f}, happened {happened.mean():.3f}, error {error:.3f}"
            print(
                *case,
                f"{len(said):,} from 0.1: {means}; repeats {repeat.mean():.3f}",
            )


def show_weights(events, expected):
    def mean_before(values, by):
        groups, overall = values.groupby(by), values.expanding().mean().shift()
        return ((groups.cumsum() - values + 2 * overall) / (groups.cumcount() + 2))[expected.index]

    weight, overall = events.weight, mean_before(events.weight, events.relation)
    means = {f"{end} mean": mean_before(weight, events[end]) for end in ("source", "target")}
    means |= {"both means": sum(means.values()) - overall, "Horocast": expected}
    actual = weight[expected.index]
    print(
        len(actual),
        "weights, RMSE:",
        {name: round(float(np.sqrt(((m - actual) ** 2).mean())), 4) for name, m in means.items()},
    )
    if (negative := (actual < 0).to_numpy()).any():
        odds = {
            "target's negatives": mean_before((weight < 0) * 1.0, events.target),
            "Horocast": -expected,
        }
        print(
            "AUC for the sign:",
            {name: detection(x.to_numpy(), negative)["auc"] for name, x in odds.items()},
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--interval", required=True)
    parser.add_argument("--every", type=int, default=200, help="events between the points")
    given = parser.parse_args()
    table = pd.read_csv(given.file, dtype=dict.fromkeys(("source", "target"), str))
    graph, random = (
        horocast.Graph(given.interval, max_forecasts=0, threads=1),
        np.random.default_rng(0),
    )
    calendar = graph.settings.calendar
    periods = {
        t: calendar.index(parse_time(str(t), calendar, None, None)) for t in table.time.unique()
    }
    events, size = table.assign(period=table.time.map(periods)), len(table)
    starts = np.flatnonzero(np.diff(events.period)) + 1
    points = np.union1d(starts, np.arange(0, size, given.every))
    found, expected, fed = defaultdict(list), {}, 0
    for at in points[points > FIRST * size].tolist():
        graph.feed(table[fed:at])
        fed, now = at, events.period[at]
        if events.period[at - 1] + 1 == now:
            graph.close()
        if events.period[at - 1] + 1 >= now:
            ask(graph, events, at, now, random, found)
        if "weight" in table and at > WEIGHED_FROM * size:
            rows = table[at : at + 5]
            for row, answer in zip(rows.index, graph.ask(rows.to_dict("records")), strict=True):
                expected[row] = answer["candidates"][0]["expected_weight"]
    show_calibration(found)
    if expected:
        show_weights(events, pd.Series(expected))


if __name__ == "__main__":
    main()
