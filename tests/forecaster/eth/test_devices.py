"""Training on other hardware against float32 on the CPU. None of it needs a GPU."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from horocast.forecaster.eth import loss, offline
from horocast.forecaster.eth.architecture import ABLATIONS, PRESETS
from horocast.forecaster.eth.device import choose_device
from horocast.forecaster.eth.network import Network
from tests.forecaster.eth import graphs

NO_DROPOUT = {"table_dropout": 0, "graph_dropout": 0, "output_dropout": 0}


def epochs(start, device, ablation, elsewhere):
    snapshots = graphs.snapshots(9, 50, 4, 12, 80, 9)
    learner = graphs.learner(device=device, ablation=ablation, history=2, **NO_DROPOUT)
    learner.bfloat16 = False
    learner.restore(start)
    with elsewhere:
        losses = [list(offline.train_epoch(learner, snapshots, (0, epoch))) for epoch in range(4)]
        ranks = offline.ranks(learner.averaged(), snapshots, dict(enumerate(snapshots)))
    return np.array(losses), ranks


@pytest.mark.parametrize("ablation", [None, *ABLATIONS])
def test_a_learner_away_from_the_default_device_gives_the_same_results(ablation, monkeypatch):
    """On a GPU, a tensor made with no device lands on the wrong one, the CPU.

    With no GPU the learner has the CPU, and such a tensor lands on "meta", which has no data.
    """
    start, device = graphs.learner(ablation=ablation).export(), choose_device("auto")
    losses, ranks = epochs(start, graphs.CPU, ablation, nullcontext())
    make = Network.__init__

    def made_on_the_cpu(*arguments):
        with graphs.CPU:  # and then moved, so that every device starts from the same weights
            make(*arguments)

    monkeypatch.setattr(Network, "__init__", made_on_the_cpu)
    elsewhere = torch.device("meta") if device == graphs.CPU else nullcontext()
    found_losses, found_ranks = epochs(start, device, ablation, elsewhere)
    assert found_losses[-1].mean() < found_losses[0].mean()
    assert_allclose(found_losses, losses, rtol=1e-3)
    assert np.mean(found_ranks == ranks) > 0.97


@pytest.mark.parametrize("preset", PRESETS)
def test_bfloat16_gives_nearly_the_same_loss_and_gradient(preset):
    learner, results = graphs.learner(preset), []
    *window, snapshot = graphs.snapshots(30, 0, 9, 60)
    inputs = learner.step_inputs(window, snapshot)
    for bfloat16 in (False, True):
        value = loss.backward(learner.network, inputs, bfloat16=bfloat16)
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


def test_a_gpu_that_cannot_run_a_kernel_is_passed_over_or_named(monkeypatch, caplog):
    def too_old(*_, **__):
        raise RuntimeError("no kernel\nand more")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", too_old)
    assert choose_device("auto").type == "cpu"
    assert caplog.messages == ["training ETH on the CPU, since the GPU cannot: no kernel"]
    with pytest.raises(ValueError, match="--device cuda cannot train"):
        choose_device("cuda")
