import numpy as np
import pytest
import torch

from horocast.forecaster.settings import ForecastSettings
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


def test_before_the_first_boundary_there_is_nothing_to_offer():
    forecaster = start()
    ranked = forecaster.rank(ids(0), ids(0), 3)
    assert (ranked.period, ranked.nodes.tolist()) == (None, [[-1, -1, -1]])
    report = close(forecaster, 0, [(0, 0, 1)])
    assert (report.scored, report.mrr, report.coverage) == (1, 0, 0)
    empty = close(forecaster, 1)
    assert (empty.scored, empty.mrr, empty.coverage, len(empty.sources)) == (0, None, None, 1)


def test_the_likeliest_active_pairs_are_forecast_and_the_watch_list_too():
    forecaster = start(max_forecasts=2, active_for=2)
    close(forecaster, 0, [(9, 0, 1)] * 9)
    close(forecaster, 1, [(3, 0, 1)] * 3 + [(4, 0, 1), (5, 0, 1)])
    report = close(forecaster, 2, [(2, 1, 1)] * 5, watch=(ids(2, 4, 30), ids(1, 0, 0)))
    assert list(zip(report.sources, report.relations, strict=True)) == [
        (2, 1),
        (3, 0),
        (4, 0),
        (30, 0),
    ]
    assert report.omitted == 1  # source 5; source 9 is no longer active


def test_coverage_and_hit_rate_are_shares_of_the_on_time_events():
    forecaster = start(top=1)
    close(forecaster, 0, [(0, 0, 1), (2, 0, 3)])
    forecaster.observe(*columns([(2, 0, 3)], 0))
    report = close(forecaster, 1, [(0, 0, 1), (0, 0, 1), (2, 0, 9), (8, 0, 1)])
    assert (report.scored, report.coverage, report.published_hit_rate) == (4, 0.75, 0.5)


def test_a_large_period_with_a_hub_and_a_flood_is_scored_on_a_sample():
    forecaster = start(3000, max_forecasts=50)
    edges = [(0, 0, target) for target in range(3000)] + [(1, 0, 1)] * 50_000
    for period in range(2):
        report = close(forecaster, period, edges)
    assert report.scored == 1000
    assert report.mrr > 0.9
    assert np.isfinite(report.ranked.probability).all()


def test_the_forecasts_do_not_depend_on_the_number_of_threads(monkeypatch):
    monkeypatch.setattr("horocast.forecaster.forecaster.FORECAST_CHUNK", 16)
    reports = [close(trained(2, threads=threads), 2, habits(2)) for threads in (1, 3)]
    assert_same(reports[0].ranked, reports[1].ranked)


def test_an_unknown_node_gets_the_relations_prior_and_an_unknown_relation_nothing():
    forecaster = start()
    close(forecaster, 0, [(0, 0, 5), (1, 0, 5), (2, 0, 6), (3, 1, 7)])
    ranked = forecaster.rank(ids(-1, 99, 0, 0), ids(0, 0, -1, 8), 3)
    assert ranked.nodes.tolist() == [[5, 6, -1]] * 2 + [[-1] * 3] * 2
    assert ranked.cold.tolist() == [True, True, False, False]


def test_a_longer_answer_extends_a_shorter_one_and_agrees_with_each_links_rank():
    forecaster = start(300)
    for period in range(4):
        close(forecaster, period, habits(period, 300, 400), publish=False)
    short, long = (forecaster.rank(ids(3), ids(0), top) for top in (10, 200))
    assert long.nodes[0, :10].tolist() == short.nodes[0].tolist()
    np.testing.assert_allclose(long.score[0, :10], short.score[0], rtol=1e-4)
    assert len(set(long.nodes[0]) - {-1}) == 200
    assert (np.diff(long.score[0]) <= 0).all()
    assert long.score.sum() <= 1
    places = [0, 9, 150]
    linked, ranks = forecaster.link(ids(3, 3, 3), ids(0, 0, 0), long.nodes[0, places])
    assert ranks.tolist() == [1, 10, 151]
    np.testing.assert_allclose(linked.score[:, 0], long.score[0, places], rtol=1e-4)
    fresh = forecaster.rank(ids(3), ids(0), 100, only_new=True)
    assert fresh.nodes[0].tolist() == long.nodes[long.new][:100].tolist()
    assert not long.new.all()


def test_it_learns_that_one_relation_foretells_another():
    forecaster, random, calls = start(24), np.random.default_rng(0), []
    for period in range(35):
        visits = [(b, 1, a) for a, _, b in calls]
        calls = [(a, 0, b) for a, b in enumerate(random.permutation(24))]
        chatter = [(a, 2, b) for a, b in random.integers(24, size=(48, 2))]
        close(forecaster, period, calls + visits + chatter, publish=False)
    callers, _, called = np.array(calls, np.int32).T
    assert np.mean(forecaster.rank(called, np.full(24, 2), 1).nodes[:, 0] == callers) > 0.9


def test_probabilities_match_how_often_links_happen():
    forecaster, said, happened = start(top=3), [], []
    for period in range(40):
        report = close(forecaster, period, habits(period))
        coming = set(map(tuple, habits(period + 1).tolist()))
        if period >= 10:
            said += report.ranked.probability.ravel().tolist()
            pairs = zip(report.sources, report.relations, report.ranked.nodes, strict=True)
            happened += [(s, r, o) in coming for s, r, targets in pairs for o in targets]
    said, happened = np.array(said), np.array(happened)
    for part in np.array_split(np.argsort(said), 3):
        assert said[part].mean() == pytest.approx(happened[part].mean(), abs=0.04)


def test_a_step_that_is_not_finite_is_undone_and_counted():
    forecaster = trained()
    before = forecaster.export_weights()
    hook = forecaster._model.training.first.weight.register_hook(lambda g: g * torch.nan)
    forecaster.set_embeddings(ids(0), np.full((1, DIM), np.nan, np.float32))
    report = close(forecaster, 6, habits(6))
    after = forecaster.export_weights()
    assert report.undone == forecaster.counts()["undone"] > 0
    assert_same(after.shared.values(), before.shared.values())
    assert_same(after.per_node.values(), before.per_node.values())
    hook.remove()
    assert close(forecaster, 7, habits(7)).undone == 0
    assert np.isfinite(everything(forecaster).score).all()


def test_a_score_that_is_not_finite_is_an_error_and_never_a_rank():
    forecaster = trained()
    forecaster._model.answering.last.weight.fill_(torch.nan)
    with pytest.raises(FloatingPointError):
        everything(forecaster)


@pytest.mark.parametrize("wrong", [{"top": 0}, {"model": "best"}, {"ablation": "se"}])
def test_a_bad_setting_is_named(wrong):
    with pytest.raises(ValueError, match=f"--{next(iter(wrong))}"):
        ForecastSettings(**wrong)
