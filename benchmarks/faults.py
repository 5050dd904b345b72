"""Streams a file through a real broker under kill -9s and broker restarts, then audits it.

The audit reads only Kafka, with a plain consumer, and the last checkpoints.
Run it from the root: python -m benchmarks.faults FILE --interval 1d
"""

import argparse
import json
import logging
import random
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from threading import Event, Thread

import numpy as np
from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaError

from benchmarks.harness.graphs import Graph, encoded, wait_for
from horocast.streams.events.mapping import Mapping
from horocast.streams.files.reader import read_events
from horocast.streams.intake.intake import IntakeResult
from horocast.streams.kafka.broker import LocalBroker
from horocast.streams.kafka.frames import Assembler
from horocast.streams.kafka.settings import ROLES
from horocast.streams.log.directory import Directory
from horocast.streams.log.entries import LOG
from horocast.streams.settings import Settings
from horocast.streams.stages.pipeline import Pipeline
from horocast.streams.state.locations import locate
from horocast.streams.state.stores import Shard

PARTITIONS = 4

logging.getLogger("kafka").setLevel(logging.CRITICAL)  # it reports every reconnection


class LogCopy(Thread):
    """Reads the log as it is written, since the service trims it."""

    def __init__(self, graph):
        super().__init__(daemon=True)
        self.graph, self.entries, self.done = graph, [], Event()

    def run(self):
        partition, assembler = TopicPartition(self.graph.topic(LOG), 0), Assembler()
        options = {"isolation_level": "read_committed", "reconnect_backoff_max_ms": 200}
        with closing(KafkaConsumer(**self.graph.client, **options)) as consumer:
            consumer.assign([partition])
            consumer.seek(partition, 0)
            while not self.done.is_set():
                with suppress(KafkaError):
                    records = consumer.poll(timeout_ms=200).get(partition, [])
                    self.entries += [x.message for x in assembler.messages(LOG, partition, records)]


class Fleet:
    """The service's processes. One that exits is started again, as a supervisor would."""

    def __init__(self, graph, flags, apart):
        groups = [[f"--role={role}"] for role in ROLES] if apart else [[]]
        self._start = [lambda roles=roles: graph.serve(*flags, *roles) for roles in groups]
        self.processes = [start() for start in self._start]
        self.exits = 0

    def kill(self, number):
        self.processes[number].kill()
        self.processes[number] = self._start[number]()

    def until(self, condition):
        def supervised():
            for number, process in enumerate(self.processes):
                if process.popen.poll() is not None:
                    print("exited:", process.failure().splitlines()[-1], flush=True)
                    self.exits += 1
                    self.kill(number)
            return condition()

        return wait_for(supervised, seconds=900, pause=0.1)

    def until_ready(self, number):
        self.until(lambda: self.processes[number].get("/readyz")[0] == 200)


def read(path, calendar, limit):
    with read_events([str(path)], Mapping(), calendar) as files:
        rows = [row for batch in files.batches() for row in batch.to_pylist()][:limit]
    names = ("source", "relation", "target", "source_type", "target_type")
    return [{n: row[n] for n in names if row[n]} | {"time": row["time"]} for row in rows]


def send(graph, events, calendar, round_):
    with graph.producer() as producer:
        values = [encoded(event | {"time": calendar.label(event["time"])}) for event in events]
        sends = [
            producer.send(graph.topic("events"), value, partition=number % PARTITIONS)
            for number, value in enumerate([*values, b"bad %d" % round_])
        ]
        query = {"id": round_} | {name: events[0].get(name) for name in ("source", "relation")}
        sends.append(producer.send(graph.topic("queries"), encoded(query)))
        for sent in sends:
            sent.get(120)


def torture(folder, path, values, kills, restarts, apart, limit=None, seed=0):
    settings, rng = Settings.of(**values), random.Random(seed)
    calendar = settings.calendar
    events = read(path, calendar, limit)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]
    faults = ["kill"] * kills + ["broker"] * restarts
    rng.shuffle(faults)
    with (
        LocalBroker(0, folder / "kafka") as broker,
        Graph(broker.address, "faults", folder) as graph,
    ):
        graph.create("events", PARTITIONS)
        graph.create("queries")
        fleet = Fleet(graph, [*flags, "--checkpoint-every=1"], apart)
        fleet.until_ready(0)
        (log := LogCopy(graph)).start()
        for round_, fault in enumerate(faults):
            victim = rng.randrange(len(fleet.processes))
            # Mostly at work, and now and then while it is still recovering.
            if rng.random() < 0.85:
                fleet.until_ready(victim)
            span = (len(events) * n // len(faults) for n in (round_, round_ + 1))
            send(graph, events[slice(*span)], calendar, round_)
            time.sleep(rng.expovariate(1 / 0.3))
            if fault == "kill":
                fleet.kill(victim)
            else:
                rng.choice([broker.kill, broker.stop])()
                broker.start()

        end = calendar.label(calendar.start(calendar.index(events[-1]["time"]) + 1))
        for number in range(PARTITIONS):
            graph.produce([{"op": "tick", "time": end}], partition=number)
        fleet.until(lambda: any(s["period"]["end"] == end for s in graph.values("periods")[-1:]))
        fleet.until(
            lambda: min(len(graph.records(k)) for k in ("answers", "rejected")) >= len(faults)
        )
        for number in range(len(fleet.processes)):
            fleet.until_ready(number)
        for process in fleet.processes:
            process.stop()
        states = {
            role: locate(folder / "state").store(Shard(role, 0, 1)).latest()["state"]
            for role in ROLES[1:]
        }
        wait_for(lambda: len(log.entries) >= max(state["seq"] for state in states.values()))
        log.done.set()
        log.join()
        audit = {"events": len(events), "exits of its own": fleet.exits}
        return (
            audit
            | count(graph, events, log.entries, len(faults))
            | compare(settings, log.entries, states)
        )


def count(graph, events, entries, rounds):
    directory, learned = Directory(searchable=False), Counter()
    for entry in (entry for entry in entries if entry.edges):
        directory.add(entry.names)
        names, relations = directory.names, directory.relation_names
        edges = zip(*(column.tolist() for column in entry.edges[:4]), strict=True)
        learned.update((names[s], relations[r], names[o], t) for s, r, o, t in edges)
    sent = Counter((e["source"], e.get("relation", "link"), e["target"], e["time"]) for e in events)
    summaries, forecasts = graph.values("periods"), graph.values("forecasts")
    outputs = [
        [summary["period"]["start"] for summary in summaries],
        [forecast["id"] for forecast in forecasts],
        [answer["id"] for answer in graph.values("answers")],
        [record.value for record in graph.records("rejected")],
        [(v["type"], v["node"], v["period"]["start"]) for v in graph.values("embeddings")],
    ]
    owed = sum(summary["next_forecasts"] for summary in summaries) + 2 * rounds
    summed = sum(summary["events"] for summary in summaries)
    return {
        "outputs": sum(map(len, outputs)),
        "lost": (sent - learned).total() + max(len(events) - summed, 0),
        "counted twice": (learned - sent).total() + max(summed - len(events), 0),
        "late": sum(summary["late"] for summary in summaries),
        "outputs repeated": sum(len(output) - len(set(output)) for output in outputs),
        "outputs missing": owed - sum(len(set(output)) for output in outputs[1:4]),
    }


def compare(settings, entries, states):
    """Against one uninterrupted run over the same log."""
    pipeline = Pipeline(settings)
    for _ in pipeline.follow(IntakeResult(entries, [])):
        pass
    calm = pipeline.export()

    def same(role, wanted):
        ours, theirs = (
            {k: v for k, v in s[role][role].items() if wanted(k)} for s in (states, calm)
        )
        return bool(ours) and all(np.array_equal(ours[key], theirs[key]) for key in theirs)

    return {
        "same walks": same("walker", bool),
        "same history": same("forecaster", lambda key: key.startswith("history")),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--interval", required=True)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--restarts", type=int, default=5)
    parser.add_argument("--events", type=int, help="use only this many of the file's events")
    parser.add_argument("--together", action="store_true", help="all roles in one process")
    given = parser.parse_args()
    values = {"interval": given.interval, "max_forecasts": 100, "threads": 1}
    with tempfile.TemporaryDirectory() as folder:
        faults = given.kills, given.restarts, not given.together
        print(
            json.dumps(torture(Path(folder), given.file, values, *faults, given.events), indent=1)
        )


if __name__ == "__main__":
    main()
