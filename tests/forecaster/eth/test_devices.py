"""Training on other hardware against float32 on the CPU. With no GPU, the CPU stands in."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from horocast.forecaster.eth import loss, offline
from horocast.forecaster.eth.architecture import ABLATIONS, PRESETS
from horocast.forecaster.eth.device import choose_device
from tests.forecaster.eth import graphs

NO_DROPOUT = {"table_dropout": 0, "graph_dropout": 0, "output_dropout": 0}


@pytest.mark.parametrize("ablation", [None, *ABLATIONS])
def test_epochs_give_the_cpus_losses_and_ranks(ablation):
    snapshots, results = graphs.snapshots(9, 50, 4, 12, 80, 9), []
    start = graphs.learner(ablation=ablation).export()
    for device in (graphs.CPU, choose_device("auto")):
        learner = graphs.learner(device=device, ablation=ablation, history=2, **NO_DROPOUT)
        learner.restore(start)
        learner.bfloat16 = False
        losses = [list(offline.train_epoch(learner, snapshots, (0, epoch))) for epoch in range(4)]
        ranks = offline.ranks(learner.averaged(), snapshots, dict(enumerate(snapshots)))
        results.append((np.array(losses), ranks))
    (losses, ranks), (found_losses, found_ranks) = results
    assert found_losses[-1].mean() < found_losses[0].mean()
    assert_allclose(found_losses, losses, rtol=1e-3)
    assert np.mean(found_ranks == ranks) > 0.97


@pytest.mark.parametrize("preset", PRESETS)
def test_bfloat16_gives_nearly_the_same_loss_and_gradient(preset):
    learner, results = graphs.learner(preset), []
    *window, snapshot = graphs.snapshots(30, 0, 9, 60)
    lesson = learner.lesson(window, snapshot)
    for bfloat16 in (False, True):
        value = loss.backward(learner.network, lesson, bfloat16=bfloat16)
        results.append((value, torch.cat([w.grad.ravel() for w in learner.network.parameters()])))
        learner.network.zero_grad()
    (value, gradient), (found_value, found_gradient) = results
    assert_allclose(found_value, value, rtol=0.01)
    assert 0 < (found_gradient - gradient).norm() < 0.1 * gradient.norm()


@pytest.mark.parametrize("instructions", [{}, {"avx512_bf16": False}, {"avx512_bf16": True}])
def test_only_a_cpu_with_the_instructions_trains_in_bfloat16(monkeypatch, instructions):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: instructions)
    learner, products = graphs.learner(), set()
    linear = learner.network.encoder.layers[0].loop
    linear.register_forward_hook(lambda _, __, output: products.add(output.dtype))
    learner.step(graphs.snapshots(9), *graphs.snapshots(9, seed=1))
    assert products == {torch.bfloat16 if any(instructions.values()) else torch.float32}
