"""Latency on a live stream: from a produce to its surprise, and from a query to its answer.

An event shows in answers before its surprise is published, so the first figure bounds both.

Run it from the root: python -m benchmarks.latency
"""

import argparse
import asyncio
import json
import time
from collections import defaultdict
from datetime import datetime

import numpy as np
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from benchmarks.bench import new_graphs, warm_up
from benchmarks.zipf_events import zipf
from horocast.streams.kafka.batches import Outgoing, batches

PULSE, QUERY_PULSE = 0.05, 0.005
WARM_UP = 8  # seconds left out, in which the kernels load


def show(title, seconds):
    p50, p99 = np.percentile(seconds, [50, 99]) * 1000
    print(f"{title}: p50 {p50:,.0f} ms, p99 {p99:,.0f} ms", flush=True)


async def pulses(seconds, pulse):
    started = time.time()
    for number in range(round(seconds / pulse)):
        await asyncio.sleep(started + number * pulse - time.time())
        yield number


async def produce_events(graph, rate, seconds):
    """They take their times from the records, which a surprise repeats."""
    each, rng = int(rate * PULSE), np.random.default_rng(0)
    ends = zip(*(zipf(rng, 100_000, int(rate * seconds)).tolist() for _ in range(2)), strict=True)
    shape = b'{"source":"u%d","target":"p%d","source_type":"user","target_type":"product"}'
    pairs = [(None, shape % pair) for pair in ends]
    async with AIOKafkaProducer(**graph.client, max_batch_size=2**19) as producer:
        async for number in pulses(seconds, PULSE):
            sent = Outgoing(graph.topic("events"), pairs[number * each : (number + 1) * each])
            for _, batch in batches(sent, 1, 2**19, transactional=False):
                await producer.send_batch(batch, sent.topic, partition=number % 4)


async def ask(graph, rate, seconds):
    """A query's id is when it was sent."""
    async with AIOKafkaProducer(**graph.client, max_batch_size=2**19) as producer:
        async for number in pulses(seconds, QUERY_PULSE):
            shape, each = b'{"id":%f,"source":"u%d"}', int(rate * QUERY_PULSE)
            pairs = [
                (None, shape % (time.time(), (number * each + k) % 100_000)) for k in range(each)
            ]
            for _, batch in batches(
                Outgoing(graph.topic("queries"), pairs), 1, 2**19, transactional=False
            ):
                await producer.send_batch(batch, graph.topic("queries"), partition=0)


def sent_at(record):
    if record.topic.endswith("answers"):
        return float(record.key)
    return datetime.fromisoformat(json.loads(record.value)["time"]).timestamp()


async def measure(graph, given):
    waits, topics = defaultdict(list), (graph.topic("answers"), graph.topic("surprises"))
    options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
    async with AIOKafkaConsumer(*topics, **graph.client, **options) as consumer:
        steady = time.time() + WARM_UP
        sending = asyncio.gather(
            produce_events(graph, given.rate, given.seconds),
            ask(graph, given.queries, given.seconds),
        )
        while (fetched := await consumer.getmany(timeout_ms=2000)) or not sending.done():
            now = time.time()
            for key, records in fetched.items():
                waits[key.topic] += [now - sent for sent in map(sent_at, records) if sent > steady]
        await sending
    for topic, title in zip(topics, ("query to answer", "produce to surprise"), strict=True):
        if waits[topic]:
            show(f"{title} ({len(waits[topic]):,})", waits[topic])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=1000, help="events a second")
    parser.add_argument("--queries", type=int, default=2000, help="a second")
    parser.add_argument("--seconds", type=int, default=30)
    given, flags = parser.parse_known_args()
    with new_graphs() as new_graph:
        warm_up(new_graph)
        graph = new_graph()
        graph.create("events", 4)
        # Enough surprises for a percentile.
        graph.serve("--interval=1d", "--surprise-rate=0.05", *flags).until_ready()
        print(f"{given.rate:,} events and {given.queries:,} queries a second")
        asyncio.run(measure(graph, given))


if __name__ == "__main__":
    main()
