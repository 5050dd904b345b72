"""Small random streams, and learners whose every weight matters."""

from dataclasses import replace

import numpy as np
import torch

from horocast.forecaster.eth.architecture import PRESETS
from horocast.forecaster.eth.learner import Learner
from horocast.forecaster.eth.window import both_directions

NODES, RELATIONS = 40, 3
CPU = torch.device("cpu")


def snapshots(*sizes, seed=0):
    random = np.random.default_rng(seed)
    limits = [[NODES], [RELATIONS], [NODES]]
    return [both_directions(*random.integers(0, limits, (3, size))) for size in sizes]


def learner(preset="icews14", device=CPU, **changes):
    small = replace(PRESETS[preset], dim=12, score_norm=1.5, **changes)
    made = Learner(small, 0, device)
    made.grow(np.arange(NODES), RELATIONS)
    noise = torch.Generator().manual_seed(1)
    for name, weight in made.network.state_dict().items():
        weight += 0.15 * torch.randn(weight.shape, generator=noise).to(device)
        made.average[name].copy_(weight)
    return made
