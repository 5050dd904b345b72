"""A graph on a real broker, seen only from outside: processes, plain clients and HTTP."""

import json
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import closing
from pathlib import Path

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import KafkaAdminClient
from prometheus_client.parser import text_string_to_metric_families

from horocast.streams.kafka.broker import free_port
from horocast.streams.kafka.cluster import Cluster
from horocast.streams.kafka.connection import Connection
from horocast.streams.kafka.settings import TopicSettings

HOROCAST = [sys.executable, "-m", "horocast"]


def wait_for(condition, seconds=180, pause=0.05):
    """The condition's first true value. The limit is only there to end a hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("the condition never held")
        time.sleep(pause)
    return value


class Process:
    def __init__(self, arguments, log, launcher=()):
        self.log = Path(log)
        self.url = f"http://127.0.0.1:{free_port()}"
        command = [*launcher, *HOROCAST, *map(str, arguments), "--http", self.url[7:]]
        with self.log.open("wb") as output:
            self.popen = subprocess.Popen(command, stdout=output, stderr=output)

    def get(self, path):
        """The status and the body; no status while nothing is listening."""
        try:
            with urllib.request.urlopen(self.url + path, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def check_running(self):
        assert self.popen.poll() is None, self.log.read_text()

    def until(self, condition, **limits):
        return wait_for(lambda: self.check_running() or condition(), **limits)

    def until_ready(self):
        self.until(lambda: self.get("/readyz")[0] == 200)
        return self

    def metric(self, name, **labels):
        """The sum of the matching samples, or None if there is none."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == f"horocast_{name}" and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def stop(self):
        self.popen.send_signal(signal.SIGTERM)
        assert self.popen.wait(120) == 0, self.log.read_text()

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def failure(self):
        """What it said as it exited with an error."""
        assert self.popen.wait(180) != 0
        said = self.log.read_text()
        assert "Traceback" not in said, said
        return said


class Graph:
    def __init__(self, address, prefix, folder, client=None):
        self.address, self.prefix, self.folder = address, prefix, Path(folder)
        self.client = client or {"bootstrap_servers": address}
        self.flags = ["--broker", address, "--prefix", prefix]
        self.processes = []
        self._read = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
        for consumer, _ in self._read.values():
            consumer.close()

    def serve(self, *flags, state="state", launcher=()):
        log = self.folder / f"serve-{len(self.processes)}.log"
        state = state if "://" in str(state) else self.folder / state
        arguments = ["serve", *self.flags, "--state", state, *flags]
        self.processes.append(Process(arguments, log, launcher))
        return self.processes[-1]

    def run(self, command, *flags):
        arguments = [*HOROCAST, command, *self.flags, *map(str, flags)]
        done = subprocess.run(arguments, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def topic(self, kind):
        return f"{self.prefix}.{kind}"

    def cluster(self):
        return Cluster(Connection(self.address), TopicSettings(self.prefix))

    def admin(self):
        return closing(KafkaAdminClient(**self.client))

    def create(self, kind, partitions=1, **configs):
        configs = {name.replace("_", "."): str(value) for name, value in configs.items()}
        details = {"num_partitions": partitions, "configs": configs}
        with self.admin() as admin:
            admin.create_topics({self.topic(kind): details}, wait_for_metadata=True)

    def producer(self, **options):
        return closing(KafkaProducer(**self.client, linger_ms=20, **options))

    def produce(self, values, kind="events", partition=0, **options):
        """Send dicts as JSON, and bytes or None as they are."""
        with self.producer(**options) as producer:
            sends = [
                producer.send(self.topic(kind), encoded(value), key=b"k", partition=partition)
                for value in values
            ]
            for send in sends:
                send.get(60)

    def records(self, kind):
        """All that a `read_committed` subscriber has been able to see so far."""
        if kind not in self._read:
            consumer = KafkaConsumer(
                **self.client,
                isolation_level="read_committed",
                auto_offset_reset="earliest",
                allow_auto_create_topics=False,
                fetch_max_wait_ms=20,
                max_poll_records=100_000,
            )
            numbers = wait_for(lambda: consumer.partitions_for_topic(self.topic(kind)))
            consumer.assign([TopicPartition(self.topic(kind), number) for number in numbers])
            self._read[kind] = consumer, []
        consumer, seen = self._read[kind]
        ends = consumer.end_offsets(list(consumer.assignment()))
        while any(consumer.position(partition) < end for partition, end in ends.items()):
            for records in consumer.poll(timeout_ms=50).values():
                seen += records
        return seen

    def values(self, kind):
        return [record.value and json.loads(record.value) for record in self.records(kind)]

    def until(self, kind, count):
        """The topic's values, once it has this many. The newest process must stay up."""
        self.processes[-1].until(lambda: len(self.records(kind)) >= count)
        return self.values(kind)


def encoded(value):
    return json.dumps(value).encode() if isinstance(value, dict) else value
