"""Six processes, with each role killed once, against one process, on a real broker.

Run it from the root: python -m benchmarks.scale_out FILE [--namespaces] [--FLAG=VALUE of serve ...]
With --costs EVENTS and no file, it gives each role's CPU seconds on a synthetic stream instead.
"""

import argparse
import signal
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.harness.fleet import Fleet
from benchmarks.harness.graphs import Graph
from benchmarks.harness.hosts import HUB, DistantFleet, hub
from benchmarks.zipf_events import write_events
from horocast.embedder.evaluation import Stream, score_links
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.periods import Calendar
from horocast.streams.files.reader import read_events
from horocast.streams.kafka.broker import LocalBroker, free_port
from horocast.streams.kafka.java import fetch_jars
from horocast.streams.kafka.settings import ROLES

FIELDS = ["source", "relation", "target", "source_type", "target_type", "time"]
PATIENCE = 3600
TOLERANCES = {"MRR": 0.5, "AUC, uniform": 0.01, "AUC, shuffled": 0.01}


def first_periods(path, calendar, count):
    """Each period's events, by the label of its start."""
    with read_events([path], Mapping(), calendar) as file:
        table = pa.Table.from_batches(file.batches()).select(FIELDS)
    indices = calendar.indices(table["time"].to_numpy())
    return {
        calendar.label(calendar.start(index)): [
            {name: value for name, value in row.items() if value is not None}
            for row in table.filter(indices == index).to_pylist()
        ]
        for index in np.unique(indices)[:count].tolist()
    }


def send(graph, periods, start, stop):
    """Those periods, and a tick that closes them. The period after them must exist."""
    labels = list(periods)
    events = [event for label in labels[start:stop] for event in periods[label]]
    graph.produce([*events, {"op": "tick", "time": labels[stop]}])


def run_apart(fleet, periods):
    fleet.start(walker=2, embedder=2)
    rounds = (), ("intake", "embedder"), ("walker", "forecaster")
    cuts = np.linspace(0, len(periods) - 1, len(rounds) + 1).astype(int).tolist()
    for start, stop, victims in zip(cuts[:-1], cuts[1:], rounds, strict=True):
        send(fleet.graph, periods, start, stop)
        if victims:
            fleet.until_periods(start + 1, PATIENCE)
        for role in victims:
            fleet.kill(role, fleet.shards[role] - 1)
        fleet.until_periods(stop, PATIENCE)


def link_scores(graph, periods):
    """Each period's edges, scored by the vectors that had been published when it opened."""
    ids = defaultdict(lambda: len(ids))
    source, target = np.array(
        [
            [ids[event.get(f"{end}_type", "node"), event[end]] for end in ("source", "target")]
            for events in periods.values()
            for event in events
        ]
    ).T
    stream = Stream(source, None, target, np.zeros(len(source)), np.zeros(len(ids)))
    changed = defaultdict(list)
    for row in (rows := graph.values("embeddings")):
        changed[row["period"]["start"]].append(row)
    vectors = np.zeros((len(ids), len(rows[0]["vector"])), np.float32)
    ends = np.cumsum([len(events) for events in periods.values()]).tolist()
    for label, start, stop in zip(periods, ends, ends[1:], strict=False):
        for row in changed[label]:
            vectors[ids[row["type"], row["node"]]] = row["vector"]
        if (scores := score_links(vectors, stream, slice(start, stop))).edges:
            yield scores.edges, scores.uniform, scores.shuffled


def outcome(graph, periods):
    summaries, forecasts = graph.values("periods"), graph.values("forecasts")
    scored = [(each["scored"], each["mrr"]) for each in summaries if each["scored"]]
    weights, mrr = np.array(scored).T
    edges, uniform, shuffled = np.array(list(link_scores(graph, periods))).T
    rows = Counter((x["type"], x["node"], x["period"]["start"]) for x in graph.values("embeddings"))
    rows.update(forecast["id"] for forecast in forecasts)
    counts = [(each["period"], each["events"], each["late"]) for each in summaries]
    return counts, {
        "periods": len(summaries),
        "events": sum(each["events"] for each in summaries),
        "forecasts": len(forecasts),
        "missing": sum(each["next_forecasts"] for each in summaries) - len(forecasts),
        "repeated": rows.total() - len(rows),
        "MRR": 100 * np.average(mrr, weights=weights),
        "AUC, uniform": np.average(uniform, weights=edges),
        "AUC, shuffled": np.average(shuffled, weights=edges),
    }


def compare(new_graph, kind, given, flags):
    periods = first_periods(given.file, Calendar(given.interval), given.periods + 1)
    flags = [f"--interval={given.interval}", "--max-forecasts=50", "--checkpoint-every=2", *flags]
    alone, apart = new_graph("alone"), new_graph("apart")
    service = alone.serve(*flags)
    send(alone, periods, 0, len(periods) - 1)
    with kind(apart, *flags) as fleet:
        run_apart(fleet, periods)
    service.until(lambda: len(alone.records("periods")) == len(periods) - 1, seconds=PATIENCE)
    (counts, one), (same_counts, six) = outcome(alone, periods), outcome(apart, periods)
    print(f"{'':14}{'one process':>12}{'six, killed':>12}")
    passed = counts == same_counts and not six["missing"] and not six["repeated"]
    for name in one:
        passed &= abs(one[name] - six[name]) <= TOLERANCES.get(name, 0)
        digits = 4 if name in TOLERANCES else 0
        print(f"{name:14}{one[name]:12.{digits}f}{six[name]:12.{digits}f}")
    print("They agree." if passed else "They do not agree.")
    return passed


def costs(graph, events, flags, periods=12, warm=2):
    """One role runs at a time, on a backlog, so that none is charged for waiting."""
    whole, first, rest = (graph.folder / f"{name}.csv" for name in ("whole", "first", "rest"))
    total = events * periods // (periods - warm)
    nodes = write_events(whole, total, events // 5, periods)
    header, *lines = whole.read_text().splitlines(keepends=True)
    cut = -(-total * warm // periods)
    first.write_text("".join([header, *lines[:cut]]))
    rest.write_text("".join([header, *lines[cut:]]))
    ends = {
        "intake": ("accepted_total", total),
        "walker": ("edges", total),
        "embedder": ("events_total", total),
        "forecaster": ("periods_total", periods),
    }
    with Fleet(graph, "--interval=1h", *flags) as fleet:
        fleet.start()
        graph.run("send", first, "--close", "--interval=1h")
        fleet.until_periods(warm, PATIENCE)
        fleet.until_drained()
        before = {role: fleet.metrics(role, "process_cpu_seconds_total")[0] for role in ROLES}
        for member in fleet.members.values():
            member.popen.send_signal(signal.SIGSTOP)
        graph.run("send", rest, "--close", "--interval=1h")
        print(f"{total - cut:,} events, {nodes:,} nodes, {periods - warm} periods")
        print(f"{'':12}{'CPU s':>8}{'events/CPU s':>14}{'MB':>7}")
        for (role, _), member in fleet.members.items():
            seconds = drain(member, *ends[role]) - before[role]
            megabytes = member.metric("process_resident_memory_bytes") / 1e6
            print(f"{role:12}{seconds:8.1f}{(total - cut) / seconds:14,.0f}{megabytes:7.0f}")
    for topic in sorted(graph.folder.parent.glob(f"kafka/data/{graph.prefix}.*")):
        if size := sum(path.stat().st_size for path in topic.glob("*.log")) // total:
            print(f"{topic.name}: {size} bytes an event")


def drain(member, name, end):
    member.popen.send_signal(signal.SIGCONT)

    def drained():
        now = member.metric(name), member.metric("lag_records")
        print(f"{name} {now[0]} of {end}, lag {now[1]}   ", end="\r", file=sys.stderr)
        return now == (end, 0)

    member.until(drained, seconds=PATIENCE, pause=1)
    return member.metric("process_cpu_seconds_total")


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("file", nargs="?", help="events, with no empty period among the first")
    task.add_argument("--costs", type=int, metavar="EVENTS")
    parser.add_argument("--interval", default="1d")
    parser.add_argument("--periods", type=int, default=60)
    parser.add_argument("--namespaces", action="store_true", help="needs root, ip and socat")
    given, flags = parser.parse_known_args()
    flags = ["--threads=1", *flags]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        port, host = free_port(), "127.0.0.1"
        if given.namespaces:
            fetch_jars()  # while there is still a way out
            stack.enter_context(hub(port))
            host = HUB
        listeners = {"advertised.listeners": f"CLIENTS://{host}:{port}"}
        stack.enter_context(LocalBroker(port, folder / "kafka", properties=listeners))

        def new_graph(name):
            (folder / name).mkdir()
            graph = stack.enter_context(Graph(f"{host}:{port}", name, folder / name))
            graph.create("events")
            return graph

        if given.costs:
            costs(new_graph("costs"), given.costs, flags)
        elif not compare(new_graph, DistantFleet if given.namespaces else Fleet, given, flags):
            sys.exit(1)


if __name__ == "__main__":
    main()
