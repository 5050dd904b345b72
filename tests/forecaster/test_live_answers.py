"""The default model's answers within a period."""

import numpy as np
import pytest

from horocast.forecaster.listing import ONLY_NEW
from horocast.forecaster.report import MODEL
from tests.forecaster.streams import (
    assert_same,
    close,
    events,
    everything,
    habits,
    known,
    link,
    observe,
    rank,
    spread,
    start,
    trained,
)


def test_an_event_and_its_retraction_show_at_once():
    forecaster = trained()
    assert not known(forecaster, 0, 2, 9)
    observe(forecaster, [(0, 2, 9)], 6.25)
    assert rank(forecaster, 0, 4, 1).nodes[0, 0] == 9
    assert forecaster.reader.moment().as_of == 6.25
    forecaster.retract(events([(0, 2, 9)], 6.25))
    assert not known(forecaster, 0, 2, 9)


def test_the_way_that_events_are_cut_into_batches_changes_nothing():
    edges, times = np.concatenate([habits(n) for n in range(12)]), spread(0, 720)
    whole, pieces = start(), start()
    scores = observe(whole, edges, times).scores.surprise
    cuts = np.split(np.arange(720), [1, 2, 100, 131, 400])
    cut = [observe(pieces, edges[part], times[part]).scores.surprise for part in cuts]
    np.testing.assert_array_equal(np.concatenate(cut), scores)
    assert_same(everything(pieces), everything(whole))


def test_no_rank_depends_on_an_event_at_or_after_its_time():
    times, ranks = np.floor(spread(0, 600) * 200) / 200, []
    for later in (0, 1):
        edges = np.concatenate([habits(n) for n in range(10)])
        edges[301:] = habits(99 + later, events=299)  # row 300 shares its time with the next two
        edges[301:303, 0] = (edges[300, 0] + 1) % 40
        found = observe(start(), edges, times, ranks="events", both_ways=False).ranks
        own = np.lexsort(edges[300:303].T[::-1]).tolist().index(0)
        ranks.append(
            np.concatenate(
                [*(part.by[MODEL] for part in found[:100]), found[100].by[MODEL][own : own + 1]]
            )
        )
    np.testing.assert_array_equal(*ranks)


@pytest.fixture(scope="module")
def films():
    """Nobody sees a film twice. Each goes through a series in order, and likes or dislikes it."""
    random = np.random.default_rng(0)
    forecaster = start(900, (np.arange(900) >= 400).astype(np.int32))
    first, seen, edges = random.integers(500, size=400), np.zeros(400, int), []
    for user in random.integers(400, size=6000):
        edges.append((user, random.integers(2), 400 + (first[user] + seen[user]) % 500))
        seen[user] += 1
    for period, part in enumerate(np.split(np.array(edges), 6)):
        close(forecaster, period - 1)
        observe(forecaster, part, spread(period, 1000))
    return forecaster, 400 + (first + seen) % 500, {(user, film) for user, _, film in edges}


def test_it_follows_sequences(films):
    forecaster, upcoming, _ = films
    assert np.mean(rank(forecaster, np.arange(400), 0, 1).nodes[:, 0] == upcoming) > 0.9


def test_where_nothing_repeats_no_film_is_offered_again_whether_liked_or_disliked(films):
    forecaster, _, seen = films
    offered = rank(forecaster, np.arange(400), 0).nodes
    assert np.mean([(user, film) in seen for user in range(400) for film in offered[user]]) < 0.02


def test_every_node_has_a_score_and_it_never_rises_as_the_rank_worsens(films):
    forecaster, _, _ = films
    listed, (linked, judged) = (
        rank(forecaster, 3, 0, 1000),
        link(forecaster, 3, 0, np.arange(400, 900)),
    )
    assert sorted(listed.nodes[0, :500]) == list(range(400, 900))
    assert (np.diff(listed.score[0]) <= 0).all()
    assert listed.score[0, :500].min() > 0 and listed.score.sum() <= 1
    np.testing.assert_array_equal(
        linked.score[listed.nodes[0, :500] - 400, 0], listed.score[0, :500]
    )
    assert (np.diff(linked.score[np.argsort(judged.rank), 0]) <= 0).all()
    assert judged.rank[listed.nodes[0, :20] - 400].tolist() == list(range(1, 21))
    assert_same(rank(forecaster, 3, 0, 10), (column[:, :10] for column in listed))


def test_filters_keep_the_order_and_fill_the_list(films):
    forecaster, _, seen = films
    everyone = rank(forecaster, 3, 0, 500)
    order, some = everyone.nodes[0].tolist(), list(range(400, 900, 7))

    def offered(top, *wanted):
        found = rank(forecaster, 3, 0, top, forecaster.reader.filter(*wanted)).nodes[0]
        return found[found >= 0].tolist()

    assert (
        rank(forecaster, 3, 0, 450, ONLY_NEW).nodes[0].tolist()
        == everyone.nodes[everyone.new][:450].tolist()
    )
    assert offered(500, False, True, (), None) == [film for film in order if (3, film) not in seen]
    assert offered(5, False, False, order[:3], None) == order[3:8]
    assert sorted(offered(500, False, False, (), [*some, 7])) == some
    assert offered(3, False, False, (), some) == [film for film in order if film in some][:3]
    assert offered(3, False, False, (), ()) == []


def test_a_links_probability_is_the_same_from_either_end_and_is_calibrated():
    forecaster, found = start(), []
    for period in range(70):
        edges, times = habits(period, events=200), spread(period, 200)
        for part in (slice(0, 120), slice(120, 200)):
            if period >= 45:
                ranked, later = (
                    everything(forecaster),
                    set(map(tuple, edges[part.start :].tolist())),
                )
                for query, place in zip(*np.nonzero(ranked.probability >= 0.1), strict=True):
                    edge = (query // 4, query % 4 // 2, ranked.nodes[query, place])[
                        :: 1 - 2 * (query % 2)
                    ]
                    found.append(
                        (
                            2 * bool(part.start) + query % 2,
                            ranked.probability[query, place],
                            edge in later,
                        )
                    )
            observe(forecaster, edges[part], times[part], learns=period < 5)
        close(forecaster, period, learns=period < 5, grades=False)
    for case in range(4):
        probability, happened = np.array([each[1:] for each in found if each[0] == case]).T
        assert probability.mean() == pytest.approx(happened.mean(), abs=0.03)
    sources = rank(forecaster, 7, 1)
    each = [link(forecaster, source, 0, 7)[0].probability[0, 0] for source in sources.nodes[0]]
    np.testing.assert_array_equal(each, sources.probability[0])
