"""What holds for every model."""

import numpy as np
import pytest

from horocast.forecaster import weights
from horocast.forecaster.report import MODEL
from tests.forecaster.streams import (
    NOBODY,
    assert_same,
    close,
    everything,
    explain,
    habits,
    ids,
    known,
    link,
    observe,
    rank,
    spread,
    start,
    trained,
)


@pytest.fixture(params=["default", "eth"])
def model(request):
    return {"model": request.param, "preset": "yago"}


def test_an_answer_ignores_the_other_queries_in_its_batch(model):
    forecaster = trained(**model)
    together = everything(forecaster)
    for query in (0, 37, 159):
        alone = rank(forecaster, query // 4, query % 4)
        np.testing.assert_array_equal(alone.nodes[0], together.nodes[query])
        np.testing.assert_allclose(alone.score[0], together.score[query], rtol=1e-3)
        np.testing.assert_allclose(alone.probability[0], together.probability[query], rtol=1e-3)


def test_queries_are_answered_as_before_while_a_period_is_learned(model, monkeypatch):
    forecaster = trained(**model)
    observe(forecaster, habits(6), 6)
    before, during, learn = everything(forecaster), [], forecaster.model.learn_period

    def learn_then_ask(*arguments):
        learn(*arguments)
        with forecaster.lock:
            during.append(everything(forecaster))

    monkeypatch.setattr(forecaster.model, "learn_period", learn_then_ask)
    close(forecaster, 6)
    assert_same(during[0], before)
    assert not np.array_equal(everything(forecaster).score, before.score)


def test_it_learns(model):
    forecaster = start(**model)
    mrrs = [close(forecaster, period, habits(0)).accuracy.mrr for period in range(12)]
    assert mrrs[-1] > mrrs[0] + 0.1


def test_a_period_is_graded_by_the_answers_given_at_its_start(model):
    forecaster = trained(**model)
    offered = rank(forecaster, 3, 0, 40).nodes[0].tolist()
    first, second = offered[2], offered[5]
    observe(forecaster, [(3, 0, first), (3, 0, second), (3, 0, second)], spread(6, 3))
    observe(forecaster, habits(9), 4.5, period=6)
    report = close(forecaster, 6, ranks="periods")
    # The second is ranked with the first filtered out, and counts twice.
    assert report.accuracy.mrr == pytest.approx((1 / 3 + 2 / 5) / 3)
    assert (report.accuracy.scored, report.accuracy.hits_at_10) == (3, 1)
    assert sorted(report.ranks.by[MODEL][report.ranks.forwards]) == [3, 5]
    assert report.ranks.events.sum() == 6


def test_a_restored_forecaster_goes_on_exactly(model):
    original = trained(history_size=150, **model)
    original.release(ids(5))
    original.add_nodes(ids(5), ids(0))
    observe(original, habits(50), spread(6, 60), weight=np.arange(60))
    restored = start(0, relations="", history_size=150, **model)
    restored.restore(original.export())
    assert_same(everything(restored), everything(original))
    for period in (6, 7):
        seen = [observe(each, habits(period), spread(period, 60)) for each in (original, restored)]
        assert_same(*(each.scores for each in seen))
        assert close(original, period).accuracy == close(restored, period).accuracy
        assert_same(*(each.forecast(NOBODY, 0).ranked for each in (original, restored)))
    assert_same(original.export().values(), restored.export().values())


def test_a_released_node_is_never_named_and_its_id_starts_afresh(model):
    forecaster = trained(**model)
    observe(forecaster, [(7, 0, 8), (1, 0, 7)], 6)
    forecaster.release(ids(7))
    assert 7 not in everything(forecaster, top=40).nodes
    assert link(forecaster, 1, 0, 7)[1].rank[0] == np.inf
    because = [e for other in range(40) for e in explain(forecaster, 1, 0, other, 20)]
    assert because
    assert all(7 not in (e.source, e.target) for e in because)
    forecaster.add_nodes(ids(7), ids(0))
    close(forecaster, 6, [(2, 1, 7)])
    assert 7 not in forecaster.forecast(NOBODY, 0).sources
    assert rank(forecaster, 7, 0, 40).new.all()
    assert known(forecaster, 2, 1, 7)


def test_candidates_have_the_types_seen_for_their_relation(model):
    forecaster = start(30, ids(*range(30)) // 10, **model)
    for period in range(2):
        close(forecaster, period, [(period, 0, 10 + period), (period, 1, 20)])
    ranked = rank(forecaster, [0, 10, 0, -1], [0, 1, 2, 0], 30)
    for nodes, wanted in zip(ranked.nodes, (1, 0, 2, 1), strict=True):
        assert set(nodes[nodes >= 0] // 10) == {wanted}
    assert link(forecaster, 0, 0, 20)[1].rank[0] == np.inf


def test_a_node_is_offered_to_itself_only_once_the_relation_has_had_a_loop(model):
    forecaster = start(**model)
    close(forecaster, 0, [(0, 0, 1), (1, 0, 0), (0, 1, 1), (1, 1, 1)])
    assert rank(forecaster, 0, [0, 2], 2).nodes.tolist() in ([[1, -1], [1, 0]], [[1, -1], [0, 1]])


def test_frozen_weights_from_a_file_answer_as_their_writer_did(model, tmp_path):
    path, names = tmp_path / "weights", [str(node) for node in range(40)]
    weights.save(path, trained(**model).export_weights(), names, list("abc"))
    answers = []
    for flip, file in ((0, str(path)), (1, str(path)), (0, None)):
        # The second run gives the relations each other's ids, and the third has no file.
        forecaster = start(weights=file, relations="bac" if flip else "abc", **model)
        before = forecaster.export_weights()
        close(forecaster, 0, [(s, s % 2 ^ flip, (s + 1) % 40) for s in range(40)], learns=False)
        answers.append(rank(forecaster, 4, 2 * flip, 1).score)
        close(forecaster, 1, habits(1), learns=False)
        if file:
            assert_same(forecaster.export_weights().shared.values(), before.shared.values())
    np.testing.assert_allclose(*answers[:2], rtol=0.05)
    assert answers[2] != pytest.approx(answers[0], rel=0.01)
