"""Streams a file through real brokers under kill -9s and broker restarts, then audits it.

Run it from the root: python -m benchmarks.faults FILE --interval 1d
"""

import argparse
import json
import logging
import os
import random
import shutil
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from benchmarks.harness.audit import LogCopy, compare, count
from benchmarks.harness.clusters import ThreeBrokers
from benchmarks.harness.graphs import Graph, encoded, wait_for
from benchmarks.harness.s3 import S3Server
from horocast.streams.events.mapping import Mapping
from horocast.streams.files.reader import read_events
from horocast.streams.kafka.broker import LocalBroker
from horocast.streams.kafka.settings import ROLES
from horocast.streams.settings import Settings
from horocast.streams.state.locations import locate
from horocast.streams.state.stores import Shard

PARTITIONS = 4

logging.getLogger("kafka").setLevel(logging.CRITICAL)  # it reports every reconnection


class Supervisor:
    """The service's processes. One that exits is started again, on a disk that has been wiped."""

    def __init__(self, graph, flags, state, groups):
        self._graph, self._flags, self._state, self._groups = graph, flags, state, groups
        self.processes = [self._start(number) for number in range(len(groups))]
        self.exits = 0

    def _start(self, number):
        # All that a process writes to, but for a --state that is a folder.
        disk = self._graph.folder / f"disk-{number}"
        shutil.rmtree(disk, ignore_errors=True)
        disk.mkdir()
        flags, launcher = [*self._flags, *self._groups[number]], ["env", f"TMPDIR={disk}"]
        return self._graph.serve(*flags, state=self._state, launcher=launcher)

    def kill(self, number):
        self.processes[number].kill()
        self.processes[number] = self._start(number)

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


def start_kafka(stack, folder, brokers, rng):
    """Its address, and a function that kills or stops each broker in turn and starts it again."""
    kafka = stack.enter_context(ThreeBrokers(folder) if brokers == 3 else LocalBroker(0, folder))

    def restart():
        for broker in kafka.brokers if brokers == 3 else [kafka]:
            rng.choice([broker.kill, broker.stop])()
            broker.start()
            if brokers == 3:
                kafka.until_in_sync()

    return kafka.address, restart


def start_store(stack, folder, s3):
    if not s3:
        return folder / "state"
    server = stack.enter_context(S3Server(folder / "s3"))
    stack.enter_context(mock.patch.dict(os.environ, server.env))
    os.environ.pop("AWS_SESSION_TOKEN", None)
    return server.url


def role_flags(apart, forecasters):
    if not apart:
        return [[]]
    shards = [["--role=forecaster", f"--shard={n}/{forecasters}"] for n in range(forecasters)]
    return [[f"--role={role}"] for role in ROLES[:-1]] + shards


def torture(
    folder, path, values, kills, restarts, apart, limit=None, brokers=1, s3=False, forecasters=1
):
    settings, rng = Settings.of(**values), random.Random(0)
    calendar = settings.calendar
    events = read(path, calendar, limit)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]
    faults = ["kill"] * kills + ["broker"] * restarts
    rng.shuffle(faults)
    with ExitStack() as stack:
        address, restart_kafka = start_kafka(stack, folder / "kafka", brokers, rng)
        state = start_store(stack, folder, s3)
        graph = stack.enter_context(Graph(address, "faults", folder))
        graph.create("events", PARTITIONS)
        graph.create("queries")
        groups = role_flags(apart, forecasters)
        fleet = Supervisor(graph, [*flags, "--checkpoint-every=1"], state, groups)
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
                restart_kafka()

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
        shards = Shard("walker", 0, 1), Shard("forecaster", 0, forecasters)
        states = {shard.role: locate(state).store(shard).latest()["state"] for shard in shards}
        wait_for(lambda: len(log.entries) >= max(each["seq"] for each in states.values()))
        log.done.set()
        log.join()
        audit = {"events": len(events), "exits of its own": fleet.exits}
        return (
            audit
            | count(graph, events, log.entries, len(faults))
            | compare(settings, log.entries, states)
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--interval", required=True)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--restarts", type=int, default=5)
    parser.add_argument("--events", type=int, help="use only this many of the file's events")
    parser.add_argument("--together", action="store_true", help="all roles in one process")
    parser.add_argument("--brokers", type=int, choices=(1, 3), default=1)
    parser.add_argument("--s3", action="store_true", help="keep the state in MinIO")
    parser.add_argument("--forecasters", type=int, default=1)
    given = parser.parse_args()
    values = {"interval": given.interval, "max_forecasts": 100, "threads": 1}
    with tempfile.TemporaryDirectory() as folder:
        faults = given.kills, given.restarts, not given.together
        setup = given.events, given.brokers, given.s3, given.forecasters
        print(json.dumps(torture(Path(folder), given.file, values, *faults, *setup), indent=1))


if __name__ == "__main__":
    main()
