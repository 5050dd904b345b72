"""Training on a GPU, where there is one, against the CPU. Elsewhere both sides are the CPU."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from forecaster.eth import offline
from forecaster.eth.architecture import ABLATIONS
from forecaster.eth.device import choose_device
from tests.forecaster.eth import graphs

NO_DROPOUT = {"table_dropout": 0, "graph_dropout": 0, "output_dropout": 0}


@pytest.mark.parametrize("ablation", [None, *ABLATIONS])
def test_epochs_give_the_cpus_losses_and_ranks(ablation):
    snapshots, results = graphs.snapshots(9, 50, 4, 12, 80, 9), []
    start = graphs.learner(ablation=ablation).export()
    for device in (graphs.CPU, choose_device("auto")):
        learner = graphs.learner(device=device, ablation=ablation, history=2, **NO_DROPOUT)
        learner.restore(start)
        losses = [list(offline.train_epoch(learner, snapshots, (0, epoch))) for epoch in range(4)]
        ranks = offline.ranks(learner.averaged(), snapshots, dict(enumerate(snapshots)))
        results.append((np.array(losses), ranks))
    (losses, ranks), (found_losses, found_ranks) = results
    assert found_losses[-1].mean() < found_losses[0].mean()
    assert_allclose(found_losses, losses, rtol=1e-3)
    assert np.mean(found_ranks == ranks) > 0.97
