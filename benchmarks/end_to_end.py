"""A file through the real broker on four partitions, against `replay` of the same file.

Run it from the root: python -m benchmarks.end_to_end FILE --interval 1d [--FLAG=VALUE of serve ...]
"""

import argparse
import json
import subprocess
from contextlib import closing

from kafka import KafkaConsumer

from benchmarks.bench import new_graphs
from benchmarks.harness.graphs import HOROCAST


def describe(title, summaries):
    events, late, forecasts, scored = (
        sum(summary[name] for summary in summaries)
        for name in ("events", "late", "next_forecasts", "scored")
    )
    mrr = sum(summary["scored"] * (summary["mrr"] or 0) for summary in summaries) / scored
    print(
        f"{title}: {len(summaries)} periods, {events:,} events, {late} late,"
        f" {forecasts:,} forecasts, MRR {100 * mrr:.2f}",
        flush=True,
    )


def count_forecasts(graph):
    options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
    consumer = KafkaConsumer(
        graph.topic("forecasts"), **graph.client, **options, consumer_timeout_ms=10_000
    )
    with closing(consumer):
        # The id leads each record, and parsing the rest would only time the json module.
        return len({record.value[:48] for record in consumer})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--interval", required=True)
    given, flags = parser.parse_known_args()
    flags.append(f"--interval={given.interval}")
    with new_graphs() as new_graph:
        graph = new_graph()
        command = [*HOROCAST, "replay", given.file, "--out", graph.folder, *flags]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        replayed = list(map(json.loads, (graph.folder / "periods.jsonl").read_text().splitlines()))
        describe("replay", replayed)

        graph.run("send", given.file, "--close", flags[-1], "--partitions=4")
        service = graph.serve(*flags)
        service.until(lambda: len(graph.records("periods")) >= len(replayed), seconds=7200, pause=2)
        service.stop()
        describe("serve", served := graph.values("periods"))
        same = [(s["period"], s["events"]) for s in served] == [
            (s["period"], s["events"]) for s in replayed
        ]
        print(f"the same periods and counts: {same}")
        print(f"a plain consumer read {count_forecasts(graph):,} distinct forecasts")


if __name__ == "__main__":
    main()
