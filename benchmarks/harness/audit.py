"""What a graph has learned and published, against what was sent to it.

It reads only Kafka, with a plain consumer, and the last checkpoints.
"""

from collections import Counter
from contextlib import closing, suppress
from threading import Event, Thread

import numpy as np
from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaError

from horocast.streams.intake.intake import IntakeResult
from horocast.streams.kafka.frames import Assembler
from horocast.streams.log.directory import Directory
from horocast.streams.log.entries import LOG
from horocast.streams.stages.pipeline import Pipeline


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
        [str(surprise["origin"]) for surprise in graph.values("surprises")],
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
