"""Eq. 15 as softmax cross-entropy, over a sample of the idle candidates and in blocks."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from forecaster.eth import fused
from forecaster.eth.network import Network
from forecaster.eth.score import Candidates, Queries
from forecaster.eth.window import Ids

# Scores held at once, whatever the number of queries.
BLOCK_SCORES = 2**20
# With fewer queries than this, a matrix product waits on memory.
MIN_BLOCK = 64


def blocks(queries: int, candidates: int) -> list[slice]:
    size = max(MIN_BLOCK, BLOCK_SCORES // max(candidates, 1))
    return [slice(start, min(start + size, queries)) for start in range(0, queries, size)]


def distinct_queries(snapshot: Ids) -> Ids:
    """Where each (source, relation) starts in a sorted snapshot, and then its length."""
    changes = np.diff(snapshot[:, :2], axis=0, prepend=-1, append=-1).any(1)
    return np.flatnonzero(changes)


def sample_candidates(
    degree: Ids, active: Ids, size: int, draws: NDArray[np.float32]
) -> tuple[Ids, NDArray[np.float32]]:
    """The active nodes and about `size` others, with how many nodes each stands for.

    Busy nodes hold most of the softmax, so chances follow `degree`. It is 0 for an unused id.
    """
    idle = degree.astype(np.float32)
    idle[active] = 0
    chance = (idle > 0).astype(np.float32)
    if chance.sum() > size:
        chance = np.minimum(idle * (size / idle.sum()), 1)
    chance[active] = 1
    nodes = np.flatnonzero(draws < chance)
    return nodes, np.reciprocal(chance[nodes])


def backward(
    network: Network,
    window: Sequence[Ids],
    snapshot: Ids,
    nodes: Ids,
    weight: NDArray[np.float32],
    noise: torch.Generator | None,
) -> float:
    """Add the gradient of the mean loss of `snapshot` to the network's, and return that loss.

    The candidates `nodes` are sorted, and include all of the snapshot's.
    """
    starts = distinct_queries(snapshot)
    sources, directed = snapshot[starts[:-1], :2].T
    h = network.encode(window, nodes, noise)
    asking = h.index_select(0, network.index(np.searchsorted(nodes, sources)))
    queries = network.queries(asking, network.index(sources), network.index(directed))
    candidates = network.candidates(h, network.index(nodes))

    answers = network.index(np.diff(starts))
    rows = torch.repeat_interleave(answers)
    columns = network.index(np.searchsorted(nodes, snapshot[:, 2]))
    stands_for = torch.tensor(weight, device=network.device)
    smoothing = network.architecture.smoothing

    # Each block's scores are freed before the next, so their gradient stops at these leaves.
    a = Candidates(*map(_leaf, candidates))
    parts, loss = [], h.new_zeros(())
    for block in blocks(len(sources), len(nodes)):
        q = Queries(*(_leaf(field[block]) for field in queries))
        edges = slice(starts[block.start], starts[block.stop])
        truth = (rows[edges] - block.start, columns[edges])
        logits = fused.score_all(q, a)
        total, gradient = _cross_entropy(
            logits.detach(), truth, answers[block], stands_for, smoothing, 1 / len(snapshot)
        )
        logits.backward(gradient)
        loss += total
        parts.append([_gradient(field) for field in q])
    gradients = [*map(torch.cat, zip(*parts, strict=True)), *map(_gradient, a)]
    fields = (*queries, *candidates)
    learned = [i for i, field in enumerate(fields) if field.requires_grad]  # an ablation may fix β
    torch.autograd.backward([fields[i] for i in learned], [gradients[i] for i in learned])
    return float(loss)


def _cross_entropy(
    logits: Tensor,
    truth: tuple[Tensor, Tensor],
    answers: Tensor,
    weight: Tensor,
    smoothing: float,
    scale: float,
) -> tuple[Tensor, Tensor]:
    """The smoothed loss, summed over the true (row, column) pairs, and its gradient."""
    uniform = weight * (smoothing / weight.sum())
    shifted = logits + weight.log()
    softmax = shifted.softmax(1)
    log_total = shifted.amax(1) - softmax.amax(1).log()
    loss = (answers * (log_total - logits @ uniform)).sum() - (1 - smoothing) * logits[truth].sum()
    gradient = softmax.sub_(uniform).mul_(scale * answers[:, None])
    gradient[truth] -= scale * (1 - smoothing)
    return scale * loss, gradient


def _leaf(tensor: Tensor) -> Tensor:
    return tensor.detach().requires_grad_()


def _gradient(leaf: Tensor) -> Tensor:
    return torch.zeros_like(leaf) if leaf.grad is None else leaf.grad
