"""ETH's peak memory on random graphs as queries × nodes grows. Linux only."""

import re
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch

from horocast.forecaster.eth.architecture import PRESETS
from horocast.forecaster.eth.learner import Learner
from horocast.forecaster.eth.view import Viewer
from horocast.forecaster.eth.window import both_directions

SIZES = [(10_000, 2_000), (10_000, 20_000), (100_000, 2_000), (100_000, 20_000)]
RELATIONS = 100


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def peak(job, nodes, queries):
    """What the job adds to a process that already holds the weights."""
    torch.set_num_threads(1)
    learner = Learner(PRESETS["yago"], 0, torch.device("cpu"))
    learner.grow(np.arange(nodes), RELATIONS)
    network = learner.averaged()
    limits = [[nodes], [RELATIONS], [nodes]]
    periods = np.random.default_rng(0).integers(0, limits, (3, 3, queries // 2))
    *window, snapshot = (both_directions(*events) for events in periods)
    Path("/proc/self/clear_refs").write_text("5")  # resets VmHWM
    before = megabytes("VmRSS")
    if job == "step":
        learner.step(window, snapshot)
    else:
        Viewer(network, len(window)).view(window).ranks(snapshot)
    return megabytes("VmHWM") - before


def main():
    print(f"{'nodes':>8}{'queries':>9}{'all scores':>12}{'step':>8}{'scoring':>9}  (MB)")
    with get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for nodes, queries in SIZES:
            step, scoring = (pool.apply(peak, (job, nodes, queries)) for job in ("step", "scoring"))
            print(f"{nodes:8}{queries:9}{4e-6 * nodes * queries:12.0f}{step:8.0f}{scoring:9.0f}")


if __name__ == "__main__":
    main()
