import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from horocast.forecaster import weights
from horocast.forecaster.eth import loss
from horocast.forecaster.eth.architecture import PRESETS
from horocast.forecaster.eth.online import OnlineEth
from horocast.forecaster.eth.window import both_directions
from horocast.forecaster.queries import Snapshot
from horocast.forecaster.settings import ForecastSettings
from tests.forecaster.eth.paper import Paper

NODES = 12


def ids(*values):
    return np.array(values, np.int32).ravel()


def model(preset="yago", **settings):
    return OnlineEth(ForecastSettings(model="eth", preset=preset, **settings), 0, "cpu")


def ring(nodes=NODES):
    source = np.arange(nodes)
    return np.stack([source, source % 2, (source + 1) % nodes], 1)


def close(eth, edges, new=(), train=True):
    eth.grow(ids(new), 2)
    undone = eth.learn(Snapshot(*np.int32(edges).T, np.ones(len(edges), np.int32)), train)
    eth.commit()
    return undone


def trained(periods=3):
    eth = model()
    for period in range(periods):
        close(eth, ring(), () if period else range(NODES))
    return eth


def logits(eth, nodes=range(NODES), directed=0):
    nodes = ids(nodes)
    return eth.score(nodes, np.full_like(nodes, directed))


def literal(eth, periods, nodes):
    average = weights.section("learner/average", eth.export())
    window = [both_directions(*edges.T) for edges in periods]
    return Paper(average, PRESETS["yago"]).scores(window, nodes, [0] * len(nodes))


def test_it_learns_a_pattern_from_no_data():
    eth, even = model("icews14"), np.arange(0, NODES, 2)
    for period in range(15):
        close(eth, ring()[even], () if period else range(NODES))
    assert_array_equal(logits(eth, even).argmax(1), even + 1)


@pytest.mark.parametrize("train", [True, False])
def test_scores_follow_the_equations_as_nodes_appear(train):
    eth = model()
    periods = [ring(4), ring(0), ring(4), ring(7), ring(9)[:3]]
    for edges, new in zip(periods, [range(4), (), (), range(4, 7), range(7, 9)], strict=True):
        close(eth, edges, new, train)
    assert eth.width == 9
    expected = literal(eth, periods[-2:], [0, 5, 8])
    assert_allclose(logits(eth, [0, 5, 8]), expected, rtol=1e-3, atol=1e-3)


def test_a_new_relation_is_learned():
    eth = trained()
    eth.grow(ids(), 3)
    for _ in range(20):
        close(eth, [[0, 2, 6]])
    assert logits(eth, [0], directed=4).argmax() == 6


def test_answers_change_only_at_commit():
    eth = trained()
    before = logits(eth)
    eth.grow(ids(NODES), 2)
    eth.learn(Snapshot(ids(0), ids(0), ids(NODES), ids(1)), True)
    assert_array_equal(logits(eth), before)
    eth.commit()
    assert logits(eth).shape == (NODES, NODES + 1)


def test_an_answer_does_not_depend_on_its_batch():
    eth = trained()
    assert_allclose(logits(eth, [5])[0], logits(eth)[5], atol=1e-4)


def test_frozen_weights_stay():
    eth = trained()
    before = weights.section("learner/weight", eth.export())
    close(eth, ring(), train=False)
    for name, after in weights.section("learner/weight", eth.export()).items():
        assert_array_equal(after, before[name])


def test_a_released_node_leaves_no_trace():
    eth = trained()
    eth.release(ids(3))
    others = [node for node in range(NODES) if node != 3]
    rest = ring()[(ring()[:, ::2] != 3).all(1)]
    expected = literal(eth, [rest, rest], [2, 4])
    assert_allclose(logits(eth, [2, 4])[:, others], expected[:, others], rtol=1e-3, atol=1e-3)
    close(eth, rest)
    assert eth.export_weights().nodes.tolist() == others
    assert not any(rows[3].any() for key, rows in eth.export().items() if "/node." in key)


def test_restore_resumes_exactly():
    first, second = trained(), model()
    second.restore(first.export())
    assert_array_equal(logits(second), logits(first))
    for eth in (first, second):
        close(eth, ring(NODES + 1), [NODES])
    assert_array_equal(logits(second), logits(first))


def test_a_step_that_goes_non_finite_changes_no_weight(monkeypatch):
    eth, backward = trained(), loss.backward
    before = eth.export()

    def poisoned(network, inputs, **options):
        value = backward(network, inputs, **options)
        network.node["bias"].grad[0] = torch.inf
        return value

    with monkeypatch.context() as patch:
        patch.setattr(loss, "backward", poisoned)
        assert close(eth, ring()) == 1
    for key in before.keys() - {"learner/noise", "learner/degree"}:
        assert_array_equal(eth.export()[key], before[key])
    assert close(eth, ring()) == 0
    assert np.isfinite(logits(eth)).all()


def test_saved_weights_follow_names_to_other_ids(tmp_path):
    first, path, names = trained(), tmp_path / "weights", [f"n{i}" for i in range(NODES)]
    weights.save(path, first.export_weights(), names, ["even", "odd"])

    second = OnlineEth(ForecastSettings(model="eth", weights=str(path)), 1, "cpu")
    second.grow(ids(range(NODES)), 2)
    second.bind_nodes(ids(range(NODES)), names[::-1])
    second.bind_relations(ids(0, 1), ["odd", "even"])
    for _ in range(2):
        close(second, [NODES - 1, 1, NODES - 1] - ring(), train=False)
    assert_allclose(logits(second, directed=2)[::-1, ::-1], logits(first), atol=1e-3)
    with pytest.raises(ValueError, match="not trained with --ablation se"):
        model(weights=str(path), ablation="se")


def test_cuda_with_no_gpu_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match="needs an NVIDIA GPU"):
        OnlineEth(ForecastSettings(model="eth"), 0, "cuda")
