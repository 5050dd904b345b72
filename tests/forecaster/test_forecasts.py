import numpy as np
import pytest

from horocast.forecaster.settings import ForecastSettings
from tests.forecaster.streams import (
    NOBODY,
    assert_same,
    close,
    habits,
    ids,
    observe,
    rank,
    start,
    trained,
)


def test_before_the_first_event_there_is_nothing_to_offer():
    forecaster = start()
    assert rank(forecaster, 0, 0, 3).nodes.tolist() == [[-1, -1, -1]]
    first = close(forecaster, 0, [(0, 0, 1)]).accuracy
    assert (first.scored, first.mrr, first.coverage) == (1, 0, None)
    assert len(forecaster.forecast(NOBODY, 1).sources) == 1
    empty = close(forecaster, 1).accuracy
    assert (empty.scored, empty.mrr, empty.coverage) == (0, None, None)


def test_the_likeliest_active_pairs_are_forecast_and_the_watch_list_too():
    forecaster = start(max_forecasts=2, active_for=2)
    close(forecaster, 0, [(9, 0, 1)] * 9)
    close(forecaster, 1, [(3, 0, 1)] * 3 + [(4, 0, 1), (5, 0, 1)])
    close(forecaster, 2, [(2, 1, 1)] * 5)
    sources, relations, _, omitted = forecaster.forecast((ids(2, 4, 30), ids(1, 0, 0)), 5)
    assert (sources.tolist(), relations.tolist()) == ([2, 3, 4, 30], [1, 0, 0, 0])
    assert omitted == 1  # source 5; source 9 is no longer active


def test_by_default_a_period_gets_as_many_forecasts_as_the_last_had_events():
    forecaster = start(6000, surprise_rate=0)
    close(forecaster, 0, [(node, 0, 0) for node in range(6000)], learns=False)
    assert [len(forecaster.forecast(NOBODY, events).sources) for events in (9, 5500)] == [
        5000,
        5500,
    ]


def test_coverage_and_hit_rate_are_shares_of_the_on_time_events():
    forecaster = start(top=1)
    close(forecaster, 0, [(0, 0, 1), (2, 0, 3)])
    forecaster.forecast(NOBODY, 2)
    observe(forecaster, [(2, 0, 3)], 0, period=1)
    found = close(forecaster, 1, [(0, 0, 1), (0, 0, 1), (2, 0, 9), (8, 0, 1)]).accuracy
    assert (found.scored, found.coverage, found.published_hit_rate) == (4, 0.75, 0.5)


def test_a_large_period_with_a_hub_and_a_flood_is_scored_on_a_sample():
    forecaster = start(3000, max_forecasts=50)
    edges = [(0, 0, target) for target in range(3000)] + [(1, 0, 2)] * 20_000
    for period in range(2):
        found = close(forecaster, period, edges, rates=False).accuracy
    assert found.scored == 1000
    assert found.mrr > 0.9
    assert np.isfinite(forecaster.forecast(NOBODY, 0).ranked.probability).all()


def test_the_forecasts_do_not_depend_on_the_number_of_threads(monkeypatch):
    monkeypatch.setattr("horocast.forecaster.forecaster.AT_ONCE", 16)
    assert_same(*(trained(3, threads=threads).forecast(NOBODY, 0).ranked for threads in (1, 3)))


def test_an_unknown_node_gets_the_relations_usual_targets_and_an_unknown_relation_nothing():
    forecaster = start(types=ids(*[0] * 5, *[1] * 35))
    close(forecaster, 0, [(0, 0, 5), (1, 0, 5), (2, 0, 6), (3, 1, 7)])
    assert rank(forecaster, -1, [0, -1], 4).nodes.tolist() == [[5, 6, 7, -1], [-1] * 4]


def test_only_new_applies_to_the_published_forecasts():
    assert trained(only_new=True).forecast(NOBODY, 0).ranked.new.all()
    assert not trained().forecast(NOBODY, 0).ranked.new.all()


def test_it_learns_that_one_relation_foretells_another():
    forecaster, random, calls = start(24), np.random.default_rng(0), []
    for period in range(35):
        visits = [(b, 1, a) for a, _, b in calls]
        calls = [(a, 0, b) for a, b in enumerate(random.permutation(24)) if a != b]
        chatter = [(a, 2, b) for a, b in random.integers(24, size=(48, 2))]
        close(forecaster, period, visits + calls + chatter)
    callers, _, called = np.array(calls).T
    assert np.mean(rank(forecaster, called, 2, 1).nodes[:, 0] == callers) > 0.9


def test_the_summarys_baseline_is_trending_where_no_link_repeats():
    forecaster, random = start(3000), np.random.default_rng(0)
    for period in range(8):
        fans = random.permutation(400)[:200]
        edges = [(fan, 0, 1000 + period // 3 * 3 + (fan + period) % 3) for fan in fans]
        report = close(forecaster, period, edges, learns=False)
    assert report.baseline == "trending"
    for period in range(8):
        report = close(forecaster := start() if not period else forecaster, period, habits(period))
    assert report.baseline == "recurrence"


@pytest.mark.parametrize(
    "wrong", [{"top": 0}, {"model": "best"}, {"ablation": "se"}, {"surprise_rate": 2}]
)
def test_a_bad_setting_is_named(wrong):
    with pytest.raises(ValueError, match=f"--{next(iter(wrong)).replace('_', '-')}"):
        ForecastSettings(**wrong)
