from collections import Counter, defaultdict

import numpy as np
import pytest

from horocast.forecaster.history import rows, scans
from horocast.forecaster.history.history import find_links
from horocast.forecaster.history.rows import HALF_LIVES, NODE, PAIR, RELATION, ROLE
from tests.forecaster.streams import close, events, explain, ids, known, observe, rank, start


def row_of(view, *key):
    """A link's key is its source, relation and target, after None."""
    number = np.zeros(1, np.int32)
    if key[0] is None:
        number = find_links(view, ids(key[1]), ids(2 * key[2]), ids(key[3]))
    else:
        scans.find_rows(view, ids(key[0]), key[1], ids(key[2]), number)
    return number[0]


def check(view, truth):
    """The counts, weights and lists against a plain recount of the events that stand."""
    counts, signs, members = defaultdict(float), Counter(), defaultdict(set)
    for s, r, o, time, weight in truth:
        weighed = [(None, s, r, o), (s, ROLE, 2 * r), (o, ROLE, 2 * r + 1), (-1, RELATION, 2 * r)]
        for key in (*weighed, (min(s, o), max(s, o), PAIR), (s, NODE, 0), (o, NODE, 0)):
            counts[key] += 0.5 ** ((view.now - time) / np.array(HALF_LIVES))
            signs[key] += np.sign(weight) * (key in weighed)
        for node, directed, other in ((s, 2 * r, o), (o, 2 * r + 1, s)):
            members[node, ROLE, directed].add(other)
            members[node, NODE, 0].add(other)
    for key, expected in counts.items():
        row = view.rows[number := row_of(view, *key)]
        found = row["counts"] * 0.5 ** ((view.now - row["last"]) / np.array(HALF_LIVES))
        # A link's older events are known by their period, which tells little at short half-lives.
        np.testing.assert_allclose(found[-3:], expected[-3:], rtol=0.03, atol=0.03)
        assert key[-1] == PAIR or view.weights[number, rows.SIGN] == pytest.approx(signs[key])
        if key in members:
            listed = view.items["id"][row["start"] : row["start"] + row["size"]]
            assert (set(listed), row["members"]) == (members[key], len(members[key]))
    for s, r, o in np.ndindex(6, 2, 6):
        assert bool(row_of(view, None, s, r, o)) == ((None, s, r, o) in counts)


@pytest.mark.parametrize("seed", range(4))
def test_both_views_equal_a_recount_after_late_edges_retractions_and_releases(seed):
    random, truth = np.random.default_rng(seed), []
    forecaster = start(6)
    for period in range(-5, 15):
        settled, released = list(truth), False
        for step in range(40):
            edge, draw = tuple(random.integers((6, 2, 6)).tolist()), random.random()
            if draw < 0.65 or not truth:
                time = period + step / 40 - random.choice([0, 0, 1, 3])
                truth.append((*edge, time, random.normal()))
                observe(forecaster, [edge], *truth[-1][3:], period=period, learns=False)
            elif draw < 0.93:
                *edge, time, weight = truth.pop(random.integers(len(truth)))
                forecaster.retract(events([edge], time, weight))
            elif draw < 0.99:
                forecaster.retract(events([edge], np.nan))
                truth = [event for event in truth if event[:3] != edge]
            else:
                forecaster.release(ids(edge[0]))
                forecaster.add_nodes(ids(edge[0]), ids(0))
                truth, released = [e for e in truth if edge[0] not in (e[0], e[2])], True
        check(forecaster.history.now().view, truth)
        if not released:
            check(forecaster.history.settled().view, settled)
        close(forecaster, period, learns=False)
        assert forecaster.counts()["history"] == len({event[:3] for event in truth})
    forecaster.release(ids(*range(6)))
    close(forecaster, 15)
    assert forecaster.history.store.totals[rows.INDEXED] == 0


def test_at_the_cap_the_weakest_links_go_and_their_rows_are_reused():
    forecaster, used = start(3000, history_size=100), []
    close(forecaster, 0, [(0, 0, 1)] * 50 + [(0, 0, 2)], learns=False)
    for period in range(1, 40):
        edges = [(period * 60 + k, 0, period * 60 + k + 30) for k in range(30)]
        close(forecaster, period, edges, learns=False)
        used.append(forecaster.history.store.totals[[rows.ROWS, rows.ITEMS]].tolist())
    assert forecaster.counts()["history"] == 100
    assert used[-1] == used[15]
    assert known(forecaster, 0, 0, 1)
    assert known(forecaster, *edges[0])
    assert not known(forecaster, 0, 0, 2)


def test_the_cap_bounds_the_open_period_too():
    forecaster = start(1000, history_size=1000, surprise_rate=0)
    for part in range(20):
        edges = [(part * 10 + k % 10, 0, k // 10) for k in range(5000)]
        observe(forecaster, edges, 0, learns=False, rates=False)
    assert forecaster.history.store.totals[rows.ROWS] < 30_000


def test_nothing_is_evicted_below_the_cap_however_old():
    forecaster = start()
    close(forecaster, 0, [(0, 0, 1), (2, 0, 3)])
    close(forecaster, 10**12, [(2, 0, 3)])
    assert known(forecaster, 0, 0, 1)
    assert rank(forecaster, 0, 0, 2).score.all()


def test_an_event_older_than_a_links_listed_periods_can_still_be_retracted():
    forecaster = start()
    for period in range(20):
        close(forecaster, period, [(0, 0, 1)], learns=False)
    for period in (*range(19, 0, -2), *range(0, 20, 2)):
        assert known(forecaster, 0, 0, 1)
        forecaster.retract(events([(0, 0, 1)], period))
    assert not known(forecaster, 0, 0, 1)


def test_events_that_follow_one_dated_far_ahead_count_as_recent():
    forecaster = start()
    observe(forecaster, [(0, 0, 1)], 9000.5)
    for period in range(3):
        close(forecaster, period, [(0, 0, 2)])
    assert rank(forecaster, 0, 0, 2).nodes.tolist() == [[2, 1]]
    assert forecaster.reader.moment().as_of == 2
    forecaster.retract(events([(0, 0, 1)], 9000.5))
    assert not known(forecaster, 0, 0, 1)


def test_explanations_are_real_events_in_their_true_direction_strongest_first():
    forecaster = start()
    close(forecaster, 0, [(5, 0, 2), (5, 0, 2), (2, 1, 5), (5, 1, 9), (9, 0, 4)])
    close(forecaster, 1, [(5, 0, 2)])
    close(forecaster, 2, [(5, 0, 2)])
    forecaster.retract(events([(5, 0, 2)], 2))
    expected = [(5, 0, 2, 0, 2), (5, 0, 2, 1, 1), (2, 1, 5, 0, 1)]
    assert [e[:5] for e in explain(forecaster, 5, 0, 2)] == expected
    assert [e[:5] for e in explain(forecaster, 2, 1, 5)] == expected
    assert {e[:3] for e in explain(forecaster, 5, 0, 4)} == {(5, 1, 9), (9, 0, 4)}
    assert {e[:3] for e in explain(forecaster, -1, 0, 4)} == {(9, 0, 4)}
