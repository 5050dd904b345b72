from collections import Counter

import numpy as np
import pytest

from horocast.forecaster.forecaster import EVERY
from horocast.forecaster.tallies import HALF_LIVES, LINK, NODE, PAIR, RELATION, ROLE
from tests.forecaster.streams import assert_same, close, columns, ids, start, trained


def known(forecaster, source, relation, target):
    return not forecaster.link(ids(source), ids(2 * relation), ids(target))[0].new[0, 0]


@pytest.mark.parametrize("seed", range(3))
def test_tallies_equal_a_recount_after_late_edges_retractions_and_releases(seed):
    random, truth = np.random.default_rng(seed), Counter()
    forecaster = start(6, frozen=True, max_forecasts=0)
    for period in range(-5, 15):
        for _ in range(40):
            edge = tuple(random.integers((6, 2, 6)).tolist())
            when, draw = period - int(random.choice([0, 0, 1, 3])), random.random()
            if draw < 0.55:
                forecaster.observe(*columns([edge], when))
                truth[*edge, when] += 1
            elif draw < 0.93:
                forecaster.retract(*columns([edge], when))
                truth -= Counter([(*edge, when)])
            elif draw < 0.99:
                forecaster.retract(*columns([edge], EVERY))
                truth = Counter({k: n for k, n in truth.items() if k[:3] != edge})
            else:
                forecaster.release(ids(edge[0]))
                forecaster.add_nodes(ids(edge[0]), ids(0))
                truth = Counter({k: n for k, n in truth.items() if edge[0] not in (k[0], k[2])})
        close(forecaster, period)

    expected = {}
    for (s, r, o, when), events in truth.items():
        counts = events * 0.5 ** ((period - when) / np.array(HALF_LIVES))
        keys = [(LINK, s, 2 * r, o), (PAIR, min(s, o), max(s, o), 0)]
        keys += [(ROLE, s, 2 * r, 0), (ROLE, o, 2 * r + 1, 0), (NODE, s, 0, 0), (NODE, o, 0, 0)]
        for key in (*keys, (RELATION, 2 * r, 0, 0), (RELATION, 2 * r + 1, 0, 0)):
            expected[key] = expected.get(key, 0) + counts
    history = forecaster._history
    for (kind, *key), counts in expected.items():
        described = history.describe(history.find(kind, *map(ids, key)))[0, : len(HALF_LIVES)]
        np.testing.assert_allclose(np.expm1(described) / 16, counts, rtol=1e-3, atol=1e-3)
    repertoires = sum(kind == NODE for kind, *_ in expected)
    assert np.count_nonzero(history.rows["key"]) == len(expected) + repertoires + 1  # one type
    assert forecaster.counts()["history"] == len({key[:3] for key in truth})


def test_at_the_cap_the_weakest_links_go_and_their_rows_are_reused():
    forecaster, rows = start(3000, history_size=100, frozen=True), []
    close(forecaster, 0, [(0, 0, 1)] * 50 + [(0, 0, 2)], publish=False)
    for period in range(1, 40):
        edges = [(period * 60 + k, 0, period * 60 + k + 30) for k in range(30)]
        close(forecaster, period, edges, publish=False)
        rows.append(forecaster.counts()["history_rows"])
    assert forecaster.counts()["history"] == 100
    assert rows[-1] == rows[10]
    assert known(forecaster, 0, 0, 1)
    assert known(forecaster, *edges[0])
    assert not known(forecaster, 0, 0, 2)


def test_nothing_is_evicted_below_the_cap_however_old():
    forecaster = start()
    close(forecaster, 0, [(0, 0, 1), (2, 0, 3)])
    close(forecaster, 10**12, [(2, 0, 3)])
    assert known(forecaster, 0, 0, 1)
    assert forecaster.rank(ids(0), ids(0), 2).score.all()


def test_an_event_that_the_ledger_has_overwritten_can_still_be_retracted():
    forecaster = start(history_size=50, frozen=True, max_forecasts=0)
    close(forecaster, 0, [(0, 0, 1)] * 2)
    for period in range(1, 32):
        close(forecaster, period, [(s, 1, 2) for s in range(40)])
    assert [e.period for e in forecaster.explain(0, 0, 1, 1)] == [0]
    for left in (True, False):
        forecaster.retract(*columns([(0, 0, 1)], 0))
        close(forecaster, period := period + 1)
        assert known(forecaster, 0, 0, 1) == left


def test_explanations_are_real_events_in_their_true_direction_strongest_first():
    forecaster = start()
    close(forecaster, 0, [(5, 0, 2), (5, 0, 2), (2, 1, 5), (5, 1, 9), (9, 0, 4)])
    close(forecaster, 1, [(5, 0, 2)])
    close(forecaster, 2, [(5, 0, 2)])
    forecaster.retract(*columns([(5, 0, 2)], 2))
    close(forecaster, 3)
    expected = [(5, 0, 2, 0, 2), (5, 0, 2, 1, 1), (2, 1, 5, 0, 1)]
    assert [e[:5] for e in forecaster.explain(5, 0, 2)] == expected
    assert [e[:5] for e in forecaster.explain(2, 1, 5)] == expected
    assert {e[:3] for e in forecaster.explain(5, 0, 4)} == {(5, 1, 9), (9, 0, 4)}
    assert {e[:3] for e in forecaster.explain(-1, 0, 4)} == {(9, 0, 4)}


def test_a_large_period_goes_into_a_copy_with_the_same_result(monkeypatch):
    in_place = trained(history_size=150).export()
    monkeypatch.setattr("horocast.forecaster.history.IN_PLACE", 0)
    assert_same(trained(history_size=150).export().values(), in_place.values())
