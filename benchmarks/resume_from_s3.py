"""On a graph of a million nodes with its state in S3: what is uploaded, and how long a start takes.

Run it from the root, with minio on PATH: python -m benchmarks.resume_from_s3 [--FLAG=VALUE ...]
"""

import argparse
import os
import tempfile
import time

import numpy as np
from obstore.store import from_url

from benchmarks.bench import drain, fill, new_graphs, warm_up
from benchmarks.harness.s3 import S3Server
from benchmarks.zipf_events import START
from horocast.streams.kafka.settings import ROLES

PERIODS, MORE = 4, 1000


def sizes(url):
    return {found["path"]: found["size"] for found in from_url(url).list().collect()}


def until_saved(service, accepted):
    def saved():
        names = "lag_records", "checkpoint_age_seconds"
        return not any(map(service.metric, names))

    service.until(lambda: service.metric("accepted_total") == accepted, pause=1)
    time.sleep(2)  # for the other roles to have fetched it
    service.until(saved, seconds=3600, pause=1)


def more_events(nodes, seed):
    pairs = np.random.default_rng(seed).integers(nodes // 2, size=(MORE, 2)).tolist()
    fixed = {"source_type": "user", "relation": "viewed", "target_type": "product"}
    fixed["time"] = f"{START + PERIODS * 3600 + seed}Z"
    return [{"source": f"u{source}", "target": f"p{target}"} | fixed for source, target in pairs]


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--events", type=int, default=3_000_000)
    parser.add_argument("--nodes", type=int, default=1_100_000)
    given, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder, S3Server(folder) as s3, new_graphs() as new_graph:
        os.environ.update(s3.env | {"AWS_ALLOW_HTTP": "true"})
        warm_up(new_graph, *flags, f"--state={s3.url}/warm")
        url = f"{s3.url}/graph"
        flags = [*flags, f"--state={url}"]
        graph = fill(new_graph(), given.events, given.nodes, PERIODS, exponent=0.4)
        drain(graph, PERIODS, *flags)[0].stop()

        started = time.perf_counter()
        service = graph.serve("--interval=1h", *flags, "--checkpoint-every=1").until_ready()
        took, nodes = time.perf_counter() - started, service.metric("nodes")
        print(f"{nodes:,.0f} nodes were ready {took:.1f} s after a start on an empty disk")
        # A process's first checkpoint is whole.
        graph.produce(more_events(given.nodes, 1))
        until_saved(service, given.events + MORE)
        before = sizes(url)
        graph.produce(more_events(given.nodes, 2))
        until_saved(service, given.events + 2 * MORE)
        after = sizes(url)
        for role in ROLES:
            own = {name: size for name, size in after.items() if name.startswith(role)}
            new = sum(size for name, size in own.items() if name not in before)
            print(
                f"{role}: {sum(own.values()) / 1e6:.0f} MB are kept; "
                f"{MORE:,} more events uploaded {new / 1e6:.1f} MB"
            )


if __name__ == "__main__":
    main()
