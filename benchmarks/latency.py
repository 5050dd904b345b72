"""Latency on a live stream: from produce to trained, and from a query to its answer.

Run it from the root: python -m benchmarks.latency --rate EVENTS_A_SECOND
"""

import argparse
import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from benchmarks.bench import fill, new_graphs, warm_up
from benchmarks.zipf_events import zipf
from horocast.streams.kafka.batches import Outgoing, batches

PULSE = 0.05
WARM_UP = 5  # seconds left out, in which the kernels load


def show(title, seconds):
    p50, p99 = np.percentile(seconds, [50, 99]) * 1000
    print(f"{title}: p50 {p50:,.0f} ms, p99 {p99:,.0f} ms", flush=True)


async def pulses(seconds, pulse):
    started = time.time()
    for number in range(round(seconds / pulse)):
        await asyncio.sleep(started + number * pulse - time.time())
        yield number


async def produce_events(graph, rate, seconds):
    """When each pulse of events was sent. They take their times from the records."""
    each, rng = int(rate * PULSE), np.random.default_rng(0)
    ends = zip(*(zipf(rng, 100_000, int(rate * seconds)).tolist() for _ in range(2)), strict=True)
    shape = b'{"source":"u%d","target":"p%d","source_type":"user","target_type":"product"}'
    pairs, sent = [(None, shape % pair) for pair in ends], []
    async with AIOKafkaProducer(**graph.client, max_batch_size=2**19) as producer:
        async for number in pulses(seconds, PULSE):
            sent.append(time.time())
            parcel = Outgoing(graph.topic("events"), pairs[number * each : (number + 1) * each])
            for _, batch in batches(parcel, 1, 2**19, transactional=False):
                await producer.send_batch(batch, parcel.topic, partition=number % 4)
    return np.array(sent), each


def time_events(graph, rate, seconds):
    graph.create("events", 4)
    service = graph.serve("--interval=10s", "--lateness=1s", "--model=none").until_ready()
    seen = []
    with ThreadPoolExecutor(1) as pool:
        producing = pool.submit(asyncio.run, produce_events(graph, rate, seconds))
        while not producing.done() or seen[-1][0] < int(rate * PULSE) * round(seconds / PULSE):
            seen.append((service.metric("events_total"), time.time()))
            time.sleep(2 * PULSE)
    service.kill()
    (sent, each), (counts, when) = producing.result(), np.array(seen).T
    trained = when[np.searchsorted(counts, each * np.arange(1, len(sent) + 1))]
    waits = (trained - sent)[round(WARM_UP / PULSE) :]
    show(f"produce to trained at {rate:,} events/s, 10 s periods, 1 s lateness", waits)


async def ask(graph, rate, seconds, sources):
    sent, waits = {}, []
    options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
    async with (
        AIOKafkaProducer(**graph.client) as producer,
        AIOKafkaConsumer(graph.topic("answers"), **graph.client, **options) as consumer,
    ):

        async def listen():
            while len(waits) < round(seconds * rate):
                key = (await consumer.getone()).key
                waits.append(time.time() - sent[int(key)])

        listening = asyncio.create_task(listen())
        async for number in pulses(seconds, 1 / rate):
            sent[number] = time.time()
            query = (
                f'{{"id":{number},"source":"{sources[number % len(sources)]}","relation":"bought"}}'
            )
            await producer.send(graph.topic("queries"), query.encode())
        await listening
    return waits[rate:]  # the first second is the clients' own connecting


def time_queries(graph, rate, seconds):
    periods = 1000
    fill(graph, 500 * periods, 10_000, periods)
    service = graph.serve("--interval=1h", "--max-forecasts=1000")
    # From here on the forecaster works through its backlog, training without a pause.
    service.until(lambda: service.metric("events_total") == 500 * periods, seconds=900, pause=1)
    before = service.metric("periods_total")
    waits = asyncio.run(ask(graph, rate, seconds, [f"u{number}" for number in range(5000)]))
    after = service.metric("periods_total")
    assert after < periods, "the backlog ran out, so some queries met no training"
    service.kill()
    show(f"query to answer at {rate} a second, during {after - before:.0f} boundaries", waits)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, required=True, help="half of the measured throughput")
    parser.add_argument("--queries", type=int, default=200, help="a second")
    parser.add_argument("--seconds", type=int, default=30)
    given = parser.parse_args()
    with new_graphs() as new_graph:
        warm_up(new_graph)
        if given.rate:
            time_events(new_graph(), given.rate, given.seconds)
        if given.queries:
            time_queries(new_graph(), given.queries, given.seconds)


if __name__ == "__main__":
    main()
