import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from horocast.forecaster.eth import fused, loss, score, step_inputs
from horocast.forecaster.eth.architecture import ABLATIONS, PRESETS
from horocast.forecaster.eth.view import Viewer
from tests.forecaster.eth import graphs
from tests.forecaster.eth.paper import Paper

SOURCES, DIRECTED = np.array([0, 7, 7, 21, 39]), np.array([0, 1, 4, 3, 5])
EVERYONE = np.arange(graphs.NODES)


def view_of(learner, window):
    return Viewer(learner.averaged(), len(window)).view(window)


@pytest.mark.parametrize(
    ("preset", "ablation"),
    [(preset, None) for preset in PRESETS] + [("icews14", name) for name in ABLATIONS],
)
def test_scores_are_those_of_the_printed_equations(preset, ablation):
    learner, window = graphs.learner(preset, ablation=ablation), graphs.snapshots(9, 0, 6)
    [(_, logits)] = view_of(learner, window).logits(SOURCES, DIRECTED)
    literal = Paper(learner.average, learner.network.architecture)
    assert_allclose(logits, literal.scores(window, SOURCES, DIRECTED), atol=2e-4, rtol=2e-4)


def test_listed_candidates_score_as_they_do_among_all():
    view = view_of(graphs.learner(), graphs.snapshots(9))
    queries, listed = view.queries(SOURCES, DIRECTED), torch.arange(15).reshape(5, 3)
    among_all = score.score_all(queries, view.candidates).gather(1, listed)
    assert_allclose(score.score_listed(queries, view.candidates, listed), among_all, atol=1e-5)


@pytest.mark.parametrize("stretch", [0.01, 1.0, 300.0])
def test_fused_kernels_match_float64_autograd(stretch):
    view = view_of(graphs.learner(), graphs.snapshots(9))
    candidates = view.candidates._replace(length=view.candidates.length * stretch)
    fields = [*view.queries(SOURCES, DIRECTED), *candidates]
    upstream = torch.randn(5, graphs.NODES, generator=torch.Generator().manual_seed(0))
    results = []
    for function, dtype in ((fused.score_all, torch.float32), (score.score_all, torch.float64)):
        leaves = [field.to(dtype, copy=True).requires_grad_() for field in fields]
        logits = function(score.Queries(*leaves[:7]), score.Candidates(*leaves[7:]))
        gradients = torch.autograd.grad(logits, leaves, upstream.to(dtype), materialize_grads=True)
        results.append([logits.detach(), *gradients])
    for ours, exact in zip(*results, strict=True):
        assert_allclose(ours, exact, atol=1e-4 * float(exact.abs().max()))


@pytest.mark.parametrize("ablation", [None, *ABLATIONS])
def test_blockwise_loss_is_smoothed_cross_entropy(monkeypatch, ablation):
    monkeypatch.setattr(loss, "MIN_BLOCK", 7)
    monkeypatch.setitem(loss.BLOCK_SCORES, "cpu", 1)
    network = graphs.learner(ablation=ablation).network
    *window, snapshot = graphs.snapshots(9, 9, 60)
    source, directed, target = torch.tensor(snapshot).T
    h = network.encode(window, EVERYONE)
    logits = score.score_all(
        network.queries(h[source], source, directed), network.candidates(h, torch.tensor(EVERYONE))
    )
    plain = torch.nn.functional.cross_entropy(logits, target, label_smoothing=0.2)
    weights = list(network.parameters())
    expected = torch.autograd.grad(plain, weights, materialize_grads=True)

    columns, weight = (
        step_inputs.columns_of(window, snapshot, EVERYONE),
        np.ones(graphs.NODES, "f4"),
    )
    tensors = map(torch.tensor, (np.concatenate(columns), weight, []))
    value = loss.backward(network, step_inputs.StepInputs(tuple(map(len, columns)), *tensors))
    assert value.item() == pytest.approx(plain.item(), rel=1e-5)
    for weight, gradient in zip(weights, expected, strict=True):
        assert_allclose(0 if weight.grad is None else weight.grad, gradient, atol=1e-5)


def test_sampled_candidates_estimate_sums_over_all_nodes_without_bias():
    random = np.random.default_rng(0)
    degree, values = random.zipf(2, 500), random.random(500)
    degree[:20] = 0
    active, estimates = np.array([30, 31]), []
    for draws in random.random((2000, 500), np.float32):
        nodes, weight = step_inputs.sample_candidates(degree, active, 100, draws)
        assert nodes.min() >= 20 and len(nodes) < 150 and np.isin(active, nodes).all()
        estimates.append(values[nodes] @ weight)
    assert np.mean(estimates) == pytest.approx(values[20:].sum(), rel=0.02)


def test_ranks_filter_only_the_periods_other_answers(monkeypatch):
    monkeypatch.setattr(loss, "MIN_BLOCK", 7)
    monkeypatch.setitem(loss.BLOCK_SCORES, "cpu", 1)
    *window, snapshot = graphs.snapshots(9, 150)
    view = view_of(graphs.learner(), window)
    expected = []
    for source, directed, target in snapshot:
        [(_, [row])] = view.logits(np.array([source]), np.array([directed]))
        answers = snapshot[(snapshot[:, :2] == (source, directed)).all(1), 2]
        expected.append(1 + (np.delete(row.numpy(), answers) > row[target].item()).sum())
    assert view.ranks(snapshot).tolist() == expected


def test_ties_get_their_mean_rank_and_nan_is_an_error():
    learner, snapshot = graphs.learner(ablation="beta0"), np.array([[0, 0, 1]])
    learner.average["score.query.weight"].zero_()
    learner.average["score.query.bias"].zero_()
    assert view_of(learner, []).ranks(snapshot) == (1 + graphs.NODES) / 2
    learner.average["node.vector"][5] = torch.nan
    with pytest.raises(ValueError, match="not finite"):
        view_of(learner, []).ranks(snapshot)
