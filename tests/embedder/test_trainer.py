import numpy as np
import pytest

from horocast.embedder.evaluation import Stream, score_links
from horocast.embedder.segments import Segments
from tests.embedder.streams import (
    assert_same_state,
    columns,
    communities,
    learn,
    new_trainer,
    new_walker,
)

NODES = np.arange(200)


def trained(batches, **options):
    walker, trainer = new_walker([0] * 200), new_trainer(200, **options)
    for batch in batches:
        learn(walker, trainer, batch)
    return trainer


def auc(trainer):
    """On fresh edges of the same communities, where 0.84 is the best possible."""
    stream = Stream(*next(communities(batch=8000, seed=1)), np.zeros(200))
    return score_links(trainer.vectors(NODES), stream, slice(4000, 8000)).shuffled


@pytest.mark.parametrize("options", [{}, {"threads": 3}, {"geometry": "euclidean"}])
def test_training_finds_communities(options):
    assert auc(trained(communities(batch=2000), **options)) > 0.8


def test_the_loss_falls():
    walker, trainer, losses = new_walker([0] * 200), new_trainer(200), []
    for batch in communities():
        before = trainer.counts()
        learn(walker, trainer, batch)
        after = trainer.counts()
        losses.append((after["loss"] - before["loss"]) / (after["pairs"] - before["pairs"]))
    assert 0 < np.mean(losses[-10:]) < 0.95 * np.mean(losses[:3])


def test_one_thread_repeats_for_a_seed_and_differs_between_seeds():
    first, again, other = (trained(communities(edges=2000), seed=seed) for seed in (1, 1, 2))
    assert_same_state(first.export(), again.export())
    assert not np.allclose(first.vectors(NODES), other.vectors(NODES))


@pytest.mark.parametrize("shards", [1, 2])
def test_a_restored_trainer_goes_on_exactly(shards):
    walker = new_walker([0] * 200)
    steady, resumed = new_trainer(200, shards=shards), new_trainer(200, shards=shards)
    for turn, batch in enumerate(communities(edges=3000)):
        state, resumed = resumed.export(), new_trainer(0, shards=shards)
        resumed.restore(state)
        segments = walker.add(*batch)
        for trainer in (steady, resumed):
            trainer.count_edges(batch[0], batch[2])
            trainer.train(segments)
            if turn == 3 and shards > 1:
                trainer.reconcile([trainer.take_deltas()])
        if turn == 3:
            np.testing.assert_equal(resumed.take_changed(), steady.take_changed())
        assert_same_state(resumed.export(), steady.export())


@pytest.mark.parametrize("size", [200, 50_000])
def test_exactly_the_added_and_trained_rows_are_reported(size):
    walker, trainer = new_walker([0] * 200), new_trainer(size)
    nodes, before = trainer.take_changed()
    assert nodes.tolist() == list(range(size))
    learn(walker, trainer, columns([(1, 2, 0), (2, 3, 1), (8, 9, 2)]))
    nodes, vectors = trainer.take_changed()
    moved = np.flatnonzero((trainer.vectors(np.arange(size)) != before).any(axis=1))
    assert nodes.tolist() == moved.tolist() == [1, 2, 3, 8, 9]
    np.testing.assert_array_equal(vectors, trainer.vectors(nodes))
    assert not len(trainer.take_changed()[0])


def test_a_released_row_is_erased_and_its_next_owner_inherits_nothing():
    walker, trainer = new_walker([0] * 200), trained(communities(edges=2000))
    trainer.release(np.array([7]))
    assert 7 not in trainer.live()
    assert 7 not in trainer.take_changed()[0]
    assert 7 not in trainer.export()["nodes"]
    trainer.add_nodes(np.array([7]), np.array([0]))
    learn(walker, trainer, columns([(1, 2, time) for time in range(2000)]))
    np.testing.assert_array_equal(trainer.vectors([7]), new_trainer(200).vectors([7]))


def sharded(shards, boundary_every):
    walkers = [new_walker([0] * 200, shard=shard, shards=shards) for shard in range(shards)]
    workers = [new_trainer(200, shard=shard, shards=shards) for shard in range(shards)]
    for turn, batch in enumerate(communities(), 1):
        parts = [walker.add(*batch) for walker in walkers]
        for worker in workers:
            worker.count_edges(batch[0], batch[2])
            for segments in parts:
                worker.train(segments)
        if turn % boundary_every == 0:
            deltas = [worker.take_deltas() for worker in workers]
            for worker in workers:
                worker.reconcile(deltas)
    return workers


@pytest.mark.parametrize(("shards", "boundary_every"), [(2, 1), (2, 10), (4, 10)])
def test_reconciled_workers_agree_and_match_one_worker(shards, boundary_every):
    first, *others = sharded(shards, boundary_every)
    changed = first.take_changed()
    for other in others:
        np.testing.assert_equal(other.take_changed(), changed)
    assert auc(first) == pytest.approx(auc(trained(communities())), abs=0.01)


@pytest.mark.parametrize("shards", [1, 3])
def test_another_number_of_workers_goes_on_from_what_reconciling_would_have_given(shards):
    workers = sharded(2, boundary_every=30)
    successor = new_trainer(0, shards=shards)
    successor.restore(*(worker.export() for worker in workers))
    deltas = [worker.take_deltas() for worker in workers]
    assert len(deltas[1]["nodes"])
    workers[0].reconcile(deltas)
    np.testing.assert_equal(successor.take_changed(), workers[0].take_changed())


def test_reconciling_takes_the_given_deltas_over_a_workers_own_training():
    crashed, steady = sharded(2, boundary_every=30)
    deltas = [crashed.take_deltas(), steady.take_deltas()]
    crashed.add_nodes(np.array([200]), np.array([0]))
    steady.add_nodes(np.array([200]), np.array([0]))
    crashed.train(new_walker([0] * 201).add(*columns([(200, 1, 0), (200, 2, 1)])))
    for worker in (crashed, steady):
        worker.reconcile(deltas)
    np.testing.assert_equal(crashed.take_changed(), steady.take_changed())


@pytest.mark.parametrize(("nodes", "lengths"), [([0, 200], [2]), ([0, -1], [2]), ([0, 1], [3])])
def test_bad_segments_are_refused(nodes, lengths):
    with pytest.raises(ValueError, match=r"node|ids"):
        new_trainer(200).train(Segments(np.array(nodes), np.array(lengths), np.zeros(1)))


def test_another_dimension_is_refused_by_name():
    with pytest.raises(ValueError, match="--dim 16"):
        new_trainer(0, dim=8).restore(new_trainer(3).export())
