"""Training steps as CUDA graphs: launching a step's kernels takes longer than running them."""

from typing import NamedTuple

import torch
from torch import Tensor

from forecaster.eth import loss
from forecaster.eth.lesson import Lesson
from forecaster.eth.network import Network


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: Lesson
    loss: Tensor
    gradients: list[Tensor | None]


class Recordings:
    """For a network whose tables stay where they are."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._by_shape: dict[tuple[int, ...], _Recording | None] = {}
        # One step's results are used up before the next, so all can share their memory.
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()

    def backward(self, lesson: Lesson) -> Tensor:
        """As `loss.backward`. A shape runs eagerly once, as a warm-up, and is then recorded."""
        if lesson.sizes not in self._by_shape:
            self._by_shape[lesson.sizes] = None
            return loss.backward(self._network, lesson)
        recording = self._by_shape[lesson.sizes] or self._record(lesson)
        for kept, given in zip(recording.inputs[1:], lesson[1:], strict=True):
            kept.copy_(given)
        recording.graph.replay()
        for weight, gradient in zip(self._network.parameters(), recording.gradients, strict=True):
            weight.grad = gradient
        return recording.loss

    def _record(self, lesson: Lesson) -> _Recording:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, self._stream):
            value = loss.backward(self._network, lesson)
        gradients = [weight.grad for weight in self._network.parameters()]
        recording = self._by_shape[lesson.sizes] = _Recording(graph, lesson, value, gradients)
        return recording
