"""On a GPU: the kernel's checks, its speed, and its AUC beside the CPU's, in wall seconds."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
from embedder_inputs import FILES_HELP, Stopwatch, batches, name_of, read_stream, zipf_stream

from horocast.embedder import tiles
from horocast.embedder.cpu import CpuTable
from horocast.embedder.evaluation import link_prediction
from horocast.embedder.gpu import GpuTable
from horocast.embedder.settings import TILE, TrainSettings, WalkSettings
from horocast.embedder.trainer import Trainer
from horocast.embedder.walker import Walker

ROOT = Path(__file__).parent.parent
SETTINGS = TrainSettings(dim=128)
WALK = 11


class SimulatedTable(GpuTable):
    """The GPU's concurrency with the CPU's kernel: no tile in flight sees another's step."""

    def __init__(self, settings):
        super().__init__(settings, "cpu")
        self.private = CpuTable(settings, threads=1)

    def _launch(self, batch, crowds, in_flight):
        for wave in zip(*(tensor.split(in_flight) for tensor in batch), strict=True):
            rows, reach, degrees = (tensor.numpy() for tensor in wave)
            nodes, copies = rows[rows >= 0], np.full_like(rows, -1)
            copies[rows >= 0] = own = np.arange(len(nodes))
            self.private.grow(len(nodes))
            self.private.write(own, before := self.read(nodes))
            self.private.train(tiles.Tiles(copies, reach, degrees), pairs=0)
            steps = torch.tensor(self.private.read(own) - before) / crowds[nodes, None].clamp(min=1)
            self._table.index_add_(0, torch.tensor(nodes), steps)
        return torch.zeros(2)


def long_walks(stream, count):
    """Pairs a second on tiles of one walk of 11 nodes, from main memory, transfers included."""
    nodes, random = len(stream.types), np.random.default_rng(0)
    table = GpuTable(SETTINGS)
    table.grow(nodes)
    table.write(np.arange(nodes), random.normal(0, 0.002, (nodes, 128)).astype(np.float32))
    rows, reach = random.choice(stream.source, (count, TILE)), np.zeros((count, TILE), np.uint8)
    reach[:, :WALK] = np.minimum(np.arange(WALK), SETTINGS.walk_window)
    degrees = np.minimum(np.bincount(stream.source), 30_000).astype(np.int16)[rows]
    batch, pairs = tiles.Tiles(rows, reach, degrees), 2 * int(reach.sum())
    for repeats in (1, 20):  # The first compiles.
        with (watch := Stopwatch(time.perf_counter)).running():
            for _ in range(repeats):
                table.train(batch, pairs)
            table.loss()  # Waits for the last batch.
    assert np.isfinite(table.read(np.arange(nodes))).all()
    return repeats * pairs / watch.seconds


def default_walks(stream):
    """Events a second through the trainer, with the packing of tiles on one core."""
    walker, trainer = Walker(WalkSettings(), 0), Trainer(SETTINGS, 0, device="cuda")
    walker.set_types(np.arange(len(stream.types)), stream.types)
    trainer.add_nodes(np.arange(len(stream.types)), stream.types)
    work = [(batch, walker.add(*batch)) for batch in batches(stream, 50_000)]
    for part in (work[:1], work):  # The first compiles.
        with (watch := Stopwatch(time.perf_counter)).running():
            for batch, segments in part:
                trainer.count_edges(batch[0], batch[2])
                trainer.train(segments)
            trainer.counts()  # Waits for the last batch.
    return len(stream.time) / watch.seconds


def auc(stream, device):
    trainer = Trainer(TrainSettings(), 0, device="cuda" if device == "cuda" else "cpu")
    if device == "simulated":
        trainer._table = SimulatedTable(trainer.settings)
    scores = [score[2:] for score in link_prediction(stream, Walker(WalkSettings(), 0), trainer)]
    assert np.isfinite(trainer.vectors(trainer.live())).all()
    return "{:.3f} / {:.3f}".format(*np.mean(scores, axis=0))


def check_and_time(nodes):
    if not torch.cuda.is_available():
        sys.exit("This needs an NVIDIA GPU. Without one, --simulate compares the AUC alone.")
    checks = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--noconftest",
        "tests/embedder/test_gpu_kernel.py",
    ]
    subprocess.run(checks, cwd=ROOT, check=True)
    stream = zipf_stream(nodes, 5 * nodes)
    print(torch.cuda.get_device_name(), f"at d = 128 on {nodes:,} nodes")
    print(f"walks of 11:   {long_walks(stream, nodes) / 1e6:8.0f} M pairs/s")
    print(f"default walks: {default_walks(stream) / 1e6:8.1f} M events/s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help=f"for the AUC: {FILES_HELP}")
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--simulate", action="store_true", help="the AUC alone, with no GPU")
    arguments = parser.parse_args()
    device = "simulated" if arguments.simulate else "cuda"
    if not arguments.simulate:
        check_and_time(arguments.nodes)
    for path in arguments.files:
        stream = read_stream(path)
        print(f"{name_of(path):15} cpu {auc(stream, 'cpu')}   {device} {auc(stream, device)}")


if __name__ == "__main__":
    main()
