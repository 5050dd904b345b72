import numpy as np
import pytest

from horocast.forecaster.links.scoring import REASONS
from horocast.offline.accuracy import detection
from tests.forecaster.streams import close, link, observe, spread, start

NODES, EVENTS = 3000, 4000


def payments(period, relations=1):
    """300 payers in 30 circles, each with its own usual amount."""
    random = np.random.default_rng(period)
    source = random.integers(300, size=EVENTS)
    target = 300 + source % 30 * 20 + np.minimum(random.geometric(0.3, EVENTS), 20) - 1
    amount = np.exp(source % 7 + random.normal(0, 0.5, EVENTS))
    return np.stack([source, random.integers(relations, size=EVENTS), target], 1), amount


def run(forecaster, period, edges, weight=np.nan, times=None):
    times = spread(period, len(edges)) if times is None else times
    scores = observe(forecaster, edges, times, weight, learns=False, rates=False).scores
    close(forecaster, period, learns=False, grades=False, rates=False)
    return scores


@pytest.fixture
def settled():
    forecaster = start(NODES)
    for period in range(5):
        run(forecaster, period, *payments(period))
    return forecaster


def with_reason(scores, name):
    return scores.reasons & 1 << REASONS.index(name) > 0


def test_a_payment_to_another_circle_is_odd_and_says_that_the_link_is_new(settled):
    edges, amount = payments(5)
    odd = np.arange(EVENTS) % 100 == 0
    edges[odd, 2] = 300 + (edges[odd, 2] - 300 + 140) % 600
    judged = link(settled, edges[0, 0], 0, [edges[0, 2], 300 + edges[0, 0] % 30 * 20])[1]
    assert judged.surprise[0] > judged.surprise[1] and judged.rarity[0] < judged.rarity[1]
    scores = run(settled, 5, edges, amount)
    assert detection(scores.surprise, odd)["auc"] > 0.97
    assert with_reason(scores, "new_link")[odd].all()


def test_fifty_times_the_usual_amount_is_found_even_after_enormous_ones(settled):
    edges, amount = payments(5)
    amount[:600:2], amount[1:600:2] = 1e300, np.nan
    run(settled, 5, edges, amount)
    edges, amount = payments(6)
    odd = np.arange(EVENTS) % 100 == 0
    scores = run(settled, 6, edges, amount * (1 + 49 * odd))
    assert detection(scores.surprise, odd)["auc"] > 0.99
    assert with_reason(scores, "unusual_weight")[odd].all()
    assert with_reason(scores, "unusual_weight")[~odd].mean() < 0.02


def test_the_expected_weight_is_near_a_links_mean_and_absent_where_there_are_none(settled):
    for source in range(7):
        expected = link(settled, source, 0, 300 + source * 20)[0].weight[0, 0]
        assert expected == pytest.approx(np.exp(source + 0.125), rel=0.35)
    run(settled, 5, [(0, 1, 300)])
    assert np.isnan(link(settled, 0, 1, 300)[0].weight[0, 0])


def test_a_burst_shows_and_does_not_flood(settled):
    edges, amount = payments(5)
    times, burst = spread(5, EVENTS), slice(2000, 2300)
    edges[burst] = [(7, 0, 1000 + k) for k in range(300)]
    times[burst], amount[burst] = times[2000] + np.arange(300) / 300 / 1440, 1
    scores = run(settled, 5, edges, amount, times)
    shown = scores.rarity <= 0.001
    assert (shown & with_reason(scores, "burst"))[burst].any()
    assert shown.sum() < 30
    assert not with_reason(scores, "burst")[:2000].any()


@pytest.mark.parametrize("relations", [1, 40])
def test_the_share_published_keeps_to_the_rate_through_drift_and_newcomers(relations):
    forecaster, shares = start(NODES, relations=map(str, range(relations)), surprise_rate=0.01), []
    for period in range(12):
        edges, _ = payments(period, relations)
        edges[:, 2] = 300 + (edges[:, 2] + 20 * (period >= 4)) % 600
        edges[::2, 0] += 1000 * (period >= 8)
        shares.append(np.mean(run(forecaster, period, edges).rarity <= 0.01))
    assert shares[0] <= 0.02
    assert all(0.005 <= share <= 0.02 for share in np.mean(np.split(np.array(shares), 3), 1))
