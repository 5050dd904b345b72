"""ETH's training step and scoring pass against a plain eager version, in CPU seconds.

The plain version is float32 torch that encodes every row and scores every edge against every
node by matrix product. It shares the encoder and the score's modules, and Adam is fused.
"""

import argparse
import copy
import json
import time
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import torch

from horocast.forecaster.eth import offline, score
from horocast.forecaster.eth.architecture import PRESETS
from horocast.forecaster.eth.learner import LEARNING_RATE, MAX_GRADIENT_NORM, Learner
from horocast.forecaster.eth.window import both_directions


def read(folder):
    """The snapshots, and the places of the first validation and test ones."""
    table = duckdb.read_csv(str(folder / "events.csv.gz")).fetchnumpy()
    _, ends = np.unique(np.stack([table["source"], table["target"]]), return_inverse=True)
    _, relation = np.unique(table["relation"], return_inverse=True)
    times, period = np.unique(table["time"], return_inverse=True)
    split = json.loads((folder / "split.json").read_text())
    firsts = np.array([split["first_valid_time"], split["first_test_time"]], times.dtype)
    rows = (period == p for p in range(len(times)))
    snapshots = [both_directions(ends[0, r], relation[r], ends[1, r]) for r in rows]
    return snapshots, *np.searchsorted(times, firsts)


def plain_logits(network, window, snapshot, noise=None):
    source, directed, _ = torch.tensor(snapshot).T
    masks = network.encoder.masks(network.nodes, len(window), noise) if noise else ()
    h = network.encode(window, np.arange(network.nodes), masks)
    queries = network.queries(h[source], source, directed)
    return score.score_all(queries, network.score.candidates(h, network.node["bias"]))


def plain_step(learner, optimiser, window, snapshot):
    network = learner.network
    logits = plain_logits(network, window, snapshot, learner.noise)
    torch.nn.functional.cross_entropy(
        logits, torch.tensor(snapshot[:, 2]), label_smoothing=network.architecture.smoothing
    ).backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
    optimiser.step()
    optimiser.zero_grad()
    learner.follow()


def plain_ranks(network, window, snapshot):
    logits = plain_logits(network, window, snapshot).numpy()
    true = logits[np.arange(len(snapshot)), snapshot[:, 2], None]
    same_query = (snapshot[:, None, 0] == snapshot[:, 0]) & (snapshot[:, None, 1] == snapshot[:, 1])
    rows, others = np.nonzero(same_query)
    logits[rows, snapshot[others, 2]] = -np.inf
    return 1 + ((logits > true).sum(1) + (logits >= true).sum(1)) / 2


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def compare(folder, steps, window_length):
    snapshots, valid, test = read(folder)
    architecture = PRESETS[folder.name]
    architecture = replace(architecture, history=window_length or architecture.history)
    edges = np.concatenate(snapshots)
    ours = Learner(architecture, 0, torch.device("cpu"))
    ours.grow(np.unique(edges[:, 0]), edges[:, 1].max() // 2 + 1)
    ours.count(np.concatenate(snapshots[:valid]))
    plain, in_float32 = copy.deepcopy(ours), copy.deepcopy(ours)
    in_float32.bfloat16 = False
    learners = {"step in float32": in_float32} | (
        {"step in bfloat16": ours} if ours.bfloat16 else {}
    )
    optimiser = torch.optim.Adam(plain.network.parameters(), LEARNING_RATE, fused=True)

    def example(period):
        return offline.window_before(snapshots, period, architecture.history), snapshots[period]

    # Snapshots differ tenfold in size, so take them evenly. The first step only warms up.
    periods = (1 + (np.arange(steps) + 0.5) * (valid - 1) / steps).astype(int)
    seconds = []
    for period in [1, *np.random.default_rng(0).permutation(periods)]:
        slow, _ = timed(plain_step, plain, optimiser, *example(period))
        seconds.append([slow, *(timed(one.step, *example(period))[0] for one in learners.values())])
    slow, *faster = np.mean(seconds[1:], 0)
    for job, fast in zip(learners, faster, strict=True):
        row(folder.name, job, slow, fast)

    network = in_float32.averaged()
    scored = {period: snapshots[period] for period in range(valid, min(test, valid + 30))}
    slow, expected = timed(lambda: [plain_ranks(network, *example(p)) for p in scored])
    fast, ranks = timed(offline.ranks, network, snapshots, scored)
    same_weights = (mrr(np.concatenate(expected)), mrr(ranks))
    row(folder.name, "scoring a period", slow / len(scored), fast / len(scored), *same_weights)
    trained_plainly = offline.ranks(plain.averaged(), snapshots, scored)
    print(f"  MRR after {steps} steps: plain {mrr(trained_plainly)}, ours {mrr(ranks)}", flush=True)


def mrr(ranks):
    return f"{100 * np.mean(1 / ranks):.2f}"


def row(name, job, slow, fast, *mrrs):
    print(f"{name:11}{job:17}{slow:8.3f}{fast:8.3f}{slow / fast:7.1f}  {' / '.join(mrrs)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folders", nargs="+", type=Path, help="named as a preset; with events.csv.gz and split.json"
    )
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--window", type=int, help="history length, in place of the preset's")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print(f"{'':28}{'plain':>8}{'ours':>8}{'ratio':>7}  MRR with the same weights")
    for folder in arguments.folders:
        compare(folder, arguments.steps, arguments.window)


if __name__ == "__main__":
    main()
