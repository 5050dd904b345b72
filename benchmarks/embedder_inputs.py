"""Streams, static walks and a clock for the embedder's benchmarks."""

import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from horocast.embedder.evaluation import Stream

FILES_HELP = "CSV with source,relation,target,time[,source_type,target_type], sorted by time"


def read_stream(path):
    text = dict.fromkeys(["source", "relation", "target"], pa.string())
    table = csv.read_csv(path, convert_options=csv.ConvertOptions(column_types=text))

    def ends(column):
        if f"source{column}" not in table.column_names:
            return pa.array(["node"] * 2 * len(table))
        return pa.chunked_array(table[f"source{column}"].chunks + table[f"target{column}"].chunks)

    def encode(values):
        return pc.index_in(values, pc.unique(values)).to_numpy(zero_copy_only=False)

    kinds = ends("_type").cast(pa.string())
    nodes = encode(pc.binary_join_element_wise(kinds, ends(""), ":"))
    types = np.zeros(nodes.max() + 1, np.int32)
    types[nodes] = encode(kinds)
    source, target = nodes.reshape(2, -1)
    times = table["time"].to_numpy().astype(np.float64)
    return Stream(source, encode(table["relation"]), target, times, types)


def name_of(path):
    path = Path(path)
    return path.parent.name if path.name.startswith("events.") else path.name


def zipf_stream(nodes, edges, seed=0):
    """Two node types, and ends whose chance falls as 1 / rank."""
    random = np.random.default_rng(seed)
    chances = np.cumsum(1 / np.arange(1, nodes + 1))
    ranks = np.searchsorted(chances, random.random((2, edges)) * chances[-1])
    source, target = random.permutation(nodes).astype(np.int32)[ranks]
    types = random.integers(2, size=nodes, dtype=np.int32)
    return Stream(source, np.zeros(edges, np.int32), target, np.arange(edges) / 100, types)


def batches(stream, size):
    for start in range(0, len(stream.time), size):
        yield tuple(column[start : start + size] for column in stream[:4])


def static_walks(source, target, starts, length, random):
    """DeepWalk's uniform walks, where an edge weighs as much as it was repeated."""
    near, far = np.concatenate([source, target]), np.concatenate([target, source])
    neighbours, degrees = far[np.argsort(near, kind="stable")], np.bincount(near)
    offsets = np.cumsum(degrees) - degrees
    walks = [starts]
    for _ in range(length - 1):
        walks.append(neighbours[offsets[walks[-1]] + random.integers(degrees[walks[-1]])])
    return np.stack(walks, axis=1)


class Stopwatch:
    """Adds up time. CPU seconds by default, which hold on a busy machine."""

    def __init__(self, clock=time.process_time):
        self.clock, self.seconds = clock, 0.0

    @contextmanager
    def running(self):
        start = self.clock()
        yield
        self.seconds += self.clock() - start
