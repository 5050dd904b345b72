"""What holds for every model."""

import threading

import numpy as np
import pytest
import torch

from horocast.forecaster import weights
from tests.forecaster.streams import (
    DIM,
    assert_same,
    close,
    columns,
    everything,
    habits,
    ids,
    start,
    trained,
)

pytestmark = pytest.mark.parametrize("model", ["default", "eth"])


def options(model):
    return {"model": model, "preset": "yago"}


def test_an_answer_ignores_the_other_queries_in_its_batch(model):
    forecaster = trained(**options(model))
    together = everything(forecaster)
    for query in (0, 37, 159):
        alone = forecaster.rank(ids(query // 4), ids(query % 4), 10)
        np.testing.assert_array_equal(alone.nodes[0], together.nodes[query])
        np.testing.assert_allclose(alone.score[0], together.score[query], rtol=1e-3)
        np.testing.assert_allclose(alone.probability[0], together.probability[query], rtol=1e-3)


def test_an_answer_ignores_everything_after_the_last_boundary(model):
    forecaster = trained(**options(model))
    before = everything(forecaster)
    forecaster.add_nodes(ids(40), ids(0))
    forecaster.observe(*columns([*habits(6), (0, 2, 40)], 6))
    forecaster.retract(*columns(habits(5), 5))
    forecaster.set_embeddings(ids(*range(40)), np.full((40, DIM), 0.1, np.float32))
    assert_same(everything(forecaster), before)


def test_queries_are_answered_from_the_last_boundary_while_training_runs(model, monkeypatch):
    forecaster = trained(**options(model))
    before, during, learn = everything(forecaster), [], forecaster._model.learn

    def learn_then_ask(*arguments):
        undone = learn(*arguments)
        asker = threading.Thread(target=lambda: during.append(everything(forecaster)))
        asker.start()
        asker.join(60)
        return undone

    monkeypatch.setattr(forecaster._model, "learn", learn_then_ask)
    close(forecaster, 6, habits(6))
    assert_same(during[0], before)
    assert (before.period, everything(forecaster).period) == (6, 7)


def test_it_learns_and_restores_on_a_gpu_if_there_is_one(model):
    settings = options(model) | {"device": "cuda" if torch.cuda.is_available() else "cpu"}
    forecaster, restored = start(**settings), start(0, **settings)
    mrrs = [close(forecaster, period, habits(0)).mrr for period in range(12)]
    assert mrrs[-1] > mrrs[0] + 0.1
    restored.restore(forecaster.export())
    np.testing.assert_allclose(everything(restored).score, everything(forecaster).score, rtol=1e-3)


def test_the_exam_ranks_by_the_answers_given_before_the_period(model):
    forecaster = trained(**options(model))
    offered = forecaster.rank(ids(3), ids(0), 40).nodes[0].tolist()
    first, second = offered[2], offered[5]
    report = close(forecaster, 6, [(3, 0, first), (3, 0, second), (3, 0, second)], exam=True)
    # The second is ranked with the first filtered out, and counts twice.
    assert report.mrr == pytest.approx((1 / 3 + 2 / 5) / 3)
    assert (report.scored, report.hits_at_1, report.hits_at_10) == (3, 0, 1)
    assert len(report.exam.rank) == 6


def test_a_restored_forecaster_goes_on_exactly(model):
    original = trained(history_size=150, **options(model))
    original.release(ids(5))
    original.add_nodes(ids(5), ids(0))
    original.observe(*columns(habits(50), 6))
    original.set_embeddings(ids(1, 2), np.full((2, DIM), 0.2, np.float32))
    state = original.export()
    assert all(a.flags.c_contiguous and a.dtype.kind in "iuf" for a in state.values())
    restored = start(0, history_size=150, **options(model))
    restored.restore(state)
    assert_same(everything(restored), everything(original))
    for period in (6, 7):
        a, b = (close(each, period, habits(period)) for each in (original, restored))
        assert_same(a.ranked, b.ranked)
        assert (a.mrr, a.coverage) == (b.mrr, b.coverage)
    assert_same(original.export().values(), restored.export().values())


def test_a_released_node_is_never_named_and_its_id_starts_afresh(model):
    forecaster = trained(**options(model))
    forecaster.observe(*columns([(7, 0, 8), (1, 0, 7)], 6))
    forecaster.release(ids(7))
    assert 7 not in everything(forecaster, top=40).nodes
    assert forecaster.rank(ids(7), ids(0), 3).cold[0]
    assert forecaster.link(ids(1), ids(0), ids(7))[1][0] == np.inf
    because = [e for other in range(40) for e in forecaster.explain(1, 0, other, 20)]
    assert because
    assert all(7 not in (e.source, e.target) for e in because)
    forecaster.add_nodes(ids(7), ids(0))
    report = close(forecaster, 6, [(2, 1, 7)])
    assert 7 not in report.sources
    assert forecaster.rank(ids(7), ids(0), 40).new.all()
    assert not forecaster.link(ids(2), ids(2), ids(7))[0].new[0, 0]


def test_candidates_have_the_types_seen_for_their_relation(model):
    forecaster = start(30, ids(*range(30)) // 10, **options(model))
    for period in range(2):
        close(forecaster, period, [(period, 0, 10 + period), (period, 1, 20)])
    ranked = forecaster.rank(ids(0, 10, 0, -1), ids(0, 1, 2, 0), 30)
    for nodes, wanted in zip(ranked.nodes, (1, 0, 2, 1), strict=True):
        assert set(nodes[nodes >= 0] // 10) == {wanted}
    assert forecaster.link(ids(0), ids(0), ids(20))[1][0] == np.inf


def test_frozen_weights_from_a_file_answer_as_their_writer_did(model, tmp_path):
    path, names = tmp_path / "weights", [str(node) for node in range(40)]
    weights.save(path, trained(**options(model)).export_weights(), names, ["a", "b"])
    answers = []
    for flip in (0, 1):  # the second run gives the relations each other's ids
        forecaster = start(weights=str(path), frozen=True, **options(model))
        forecaster.bind_nodes(ids(*range(40)), names)
        forecaster.bind_relations(ids(flip, 1 - flip), ["a", "b"])
        before = forecaster.export_weights()
        close(forecaster, 0, [(s, s % 2 ^ flip, (s + 1) % 40) for s in range(40)])
        answers.append(forecaster.rank(ids(4), ids(2 * flip), 1).score)
        close(forecaster, 1, habits(1))
        assert_same(forecaster.export_weights().shared.values(), before.shared.values())
    np.testing.assert_allclose(*answers, rtol=0.05)
