"""`horocast send` against a tuned kafka-python loop, each from a CSV file to acknowledgement.

Run it from the root: python -m benchmarks.send
"""

import argparse
import csv
import time

import msgspec
from kafka import KafkaProducer

from benchmarks.bench import new_graphs
from benchmarks.zipf_events import write_events


def loop(graph, path):
    producer = KafkaProducer(**graph.client, linger_ms=50, batch_size=2**18)
    topic, encode = graph.topic("events"), msgspec.json.Encoder().encode
    with open(path) as file:
        for row in csv.DictReader(file):
            producer.send(topic, encode(row))
    producer.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="+", default=[100_000, 1_000_000])
    with new_graphs() as new_graph:
        for events in parser.parse_args().events:
            rates = []
            for produce in (lambda graph, path: graph.run("send", path), loop):
                (graph := new_graph()).create("events", 4)
                write_events(path := graph.folder / "events.csv", events, 200_000, 20)
                started = time.perf_counter()
                produce(graph, path)
                rates.append(events / (time.perf_counter() - started))
            ours, theirs = rates
            print(
                f"{events:,} events: send {ours:,.0f}/s, start-up included;"
                f" kafka-python {theirs:,.0f}/s; ratio {ours / theirs:.1f}"
            )


if __name__ == "__main__":
    main()
