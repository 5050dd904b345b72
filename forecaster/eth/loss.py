"""Eq. 15 as softmax cross-entropy, in blocks. Nothing here waits for a GPU."""

import torch
from torch import Tensor

from horocast.forecaster.eth import fused
from horocast.forecaster.eth.network import Network
from horocast.forecaster.eth.score import Candidates, Queries
from horocast.forecaster.eth.step_inputs import Questions, StepInputs

# Scores held at once, whatever the number of queries. A GPU needs more to stay busy.
BLOCK_SCORES = {"cpu": 2**20, "cuda": 2**24}
# With fewer queries than this, a matrix product waits on memory.
MIN_BLOCK = 64


def blocks(queries: int, candidates: Tensor) -> list[slice]:
    size = max(MIN_BLOCK, BLOCK_SCORES[candidates.device.type] // max(len(candidates), 1))
    return [slice(start, min(start + size, queries)) for start in range(0, queries, size)]


def backward(network: Network, inputs: StepInputs, *, bfloat16: bool = False) -> Tensor:
    """Add the gradient of the step's mean loss to the network's, and return that loss.

    `bfloat16` is for the encoder's matrix products alone: the geometry needs float32.
    """
    asked, graphs = inputs.parts()
    with torch.autocast("cpu", enabled=bfloat16):
        h = network.encode_graphs(graphs, asked.nodes, inputs.masks).float()
    sources = asked.nodes.index_select(0, asked.asking)
    queries = network.queries(h.index_select(0, asked.asking), sources, asked.directed)
    candidates = network.candidates(h, asked.nodes)

    # Each block's scores are freed before the next, so their gradient stops at these leaves.
    a = Candidates(*map(_leaf, candidates))
    # Anything allocated in the loop and kept would stop the heap from reusing a block's memory.
    gradients, loss = [torch.empty_like(field) for field in queries], h.new_zeros(())
    for block in blocks(len(sources), h):
        q = Queries(*(_leaf(field[block]) for field in queries))
        logits = fused.score_all(q, a)
        total, gradient = _cross_entropy(
            logits.detach(), asked, block, inputs.weight, network.architecture.smoothing
        )
        logits.backward(gradient)
        loss += total
        for whole, field in zip(gradients, q, strict=True):
            whole[block] = _gradient(field)
    gradients += map(_gradient, a)
    fields = (*queries, *candidates)
    learned = [i for i, field in enumerate(fields) if field.requires_grad]  # an ablation may fix β
    torch.autograd.backward([fields[i] for i in learned], [gradients[i] for i in learned])
    return loss


def _cross_entropy(
    logits: Tensor, asked: Questions, block: slice, weight: Tensor, smoothing: float
) -> tuple[Tensor, Tensor]:
    """A block's part of the mean smoothed loss, and its gradient."""
    scale = 1 / asked.answers.sum()
    shares = scale * asked.answers[block]
    inside = (asked.true_query >= block.start) & (asked.true_query < block.stop)
    truth = ((asked.true_query - block.start) * len(weight) + asked.true_row) * inside
    pulls = inside * (scale * (smoothing - 1))

    uniform = weight * (smoothing / weight.sum())
    shifted = logits + weight.log()
    softmax = shifted.softmax(1)
    log_total = shifted.amax(1) - softmax.amax(1).log()
    loss = shares @ (log_total - logits @ uniform) + pulls @ logits.view(-1).index_select(0, truth)
    gradient = softmax.sub_(uniform).mul_(shares[:, None])
    gradient.view(-1).index_add_(0, truth, pulls)
    return loss, gradient


def _leaf(tensor: Tensor) -> Tensor:
    return tensor.detach().requires_grad_()


def _gradient(leaf: Tensor) -> Tensor:
    return torch.zeros_like(leaf) if leaf.grad is None else leaf.grad
