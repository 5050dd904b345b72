"""Hops sampled a CPU second, against PecanPy's static walks on the same graph.

Our time includes building the graph as it streams in; PecanPy's leaves that out. It is timed
through `simulate_walks`, which gives lists of names, and as the compiled loop inside that alone.
PecanPy needs an older numpy, and so its own environment: `python -m venv ENV`, then
`ENV/bin/pip install pecanpy "numpy<2"`.
"""

import argparse
import subprocess
import tempfile

import numpy as np
from embedder_inputs import FILES_HELP, Stopwatch, batches, read_stream

from horocast.embedder.settings import WalkSettings
from horocast.embedder.walker import Walker

# Its fastest mode. `simulate_walks` compiles on every call, so that part is timed and taken off.
PECANPY = """
import os, sys, time
os.environ["NUMBA_NUM_THREADS"] = "1"
from pecanpy.pecanpy import FirstOrderUnweighted

graph = FirstOrderUnweighted(workers=1)
graph.read_edg(sys.argv[1], weighted=False, directed=False)
sample, seconds = graph._random_walks, []

def timed(*arguments):
    for _ in range(2):
        start = time.process_time()
        walks = sample(*arguments)
        seconds.append(time.process_time() - start)
    return walks

graph._random_walks = timed
start = time.process_time()
walks = graph.simulate_walks(10, 80)
whole = time.process_time() - start - seconds[0]
hops = sum(len(walk) - 1 for walk in walks)
print(hops / whole, hops / seconds[1])
"""


def ours(stream, batch_size):
    walker, watch = Walker(WalkSettings(), 0), Stopwatch()
    walker.set_types(np.arange(len(stream.types)), stream.types)
    with watch.running():
        for batch in batches(stream, batch_size):
            walker.add(*batch)
    return walker.counts()["hops"] / watch.seconds


def pecanpy(stream, python):
    with tempfile.NamedTemporaryFile("w") as file:
        edges = np.unique(np.column_stack([stream.source, stream.target]), axis=0)
        np.savetxt(file.name, edges, fmt="%d", delimiter="\t")
        return map(float, subprocess.check_output([python, "-c", PECANPY, file.name]).split())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help=FILES_HELP)
    parser.add_argument("--pecanpy", required=True, help="a Python that has PecanPy")
    parser.add_argument("--batch", type=int, default=10_000)
    arguments = parser.parse_args()
    stream = read_stream(arguments.file)
    rate = np.median([ours(stream, arguments.batch) for _ in range(9)])
    peers = pecanpy(stream, arguments.pecanpy)
    print(f"{'':24} M hops/s  ours / it\n{'ours':24} {rate / 1e6:8.1f}")
    for name, peer in zip(("PecanPy, simulate_walks", "PecanPy, inner loop"), peers, strict=True):
        print(f"{name:24} {peer / 1e6:8.1f} {rate / peer:10.2f}")


if __name__ == "__main__":
    main()
