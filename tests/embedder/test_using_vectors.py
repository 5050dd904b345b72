"""Nearest neighbours, exports and the paper's evaluations."""

from urllib.parse import unquote

import numpy as np
import pyarrow.parquet as pq
import pytest
from gensim.models import KeyedVectors

from horocast.embedder import evaluation
from horocast.embedder.export import write_parquet, write_word2vec
from horocast.embedder.neighbours import nearest
from tests.embedder.streams import communities, new_trainer, new_walker

NAMES = ["New York", "New_York", "New%20York", "a:b", "b", "b", "line\nbreak\t", "Zürich\u2028"]
TYPES = ["city", "city", "city", "x", "x:a", "free text", "node", "city"]
VECTORS = np.random.default_rng(0).uniform(-0.4, 0.4, (len(NAMES), 5)).astype(np.float32)


def test_neighbours_are_ranked_by_poincare_distance():
    vectors = np.array([[0.97, 0], [0.8, 0], [0.9, 0], [0, 0]], np.float32)
    rows, distances = nearest(vectors, vectors[2], 3)
    assert rows.tolist() == [2, 1, 0]  # By Euclidean distance, row 0 would come before row 1.
    radii = 2 * np.arctanh(vectors[rows, 0])
    np.testing.assert_allclose(distances, abs(radii - radii[0]), atol=1e-5)
    assert len(nearest(vectors, vectors[2], 10)[0]) == 4
    with pytest.raises(ValueError, match="unit ball"):
        nearest(2 * vectors, vectors[3], 1)


def test_gensim_reads_every_name_and_value_back(tmp_path):
    write_word2vec(tmp_path / "vectors.txt", NAMES, TYPES, VECTORS)
    read = KeyedVectors.load_word2vec_format(tmp_path / "vectors.txt")
    keys = [tuple(map(unquote, key.split(":"))) for key in read.index_to_key]
    assert keys == list(zip(TYPES, NAMES, strict=True))
    assert read.index_to_key[0] == "city:New%20York"
    np.testing.assert_array_equal(read.vectors, VECTORS)


def test_parquet_keeps_names_as_they_are(tmp_path):
    write_parquet(tmp_path / "vectors.parquet", NAMES, TYPES, VECTORS)
    read = pq.read_table(tmp_path / "vectors.parquet").to_pydict()
    assert read == {"node": NAMES, "type": TYPES, "vector": VECTORS.tolist()}


def test_snapshots_never_split_a_timestamp():
    spans = evaluation.snapshot_spans(np.array([0, 0, 0, 1, 2, 2, 3, 4, 5, 5.0]), 2)
    assert spans == [slice(0, 4), slice(4, 7), slice(7, 10)]
    with pytest.raises(ValueError, match="2 distinct times"):
        evaluation.snapshot_spans(np.array([0, 1, 1.0]), 2)


def test_popularity_alone_wins_only_against_uniform_negatives():
    random = np.random.default_rng(0)
    source, target = random.integers(1000, size=(2, 10_000))
    source[5000:], target[5000:] = source[5000:] % 50, target[5000:] % 50
    vectors = random.normal(size=(1000, 8)) + 5 * (np.arange(1000) < 50)[:, None]
    stream = evaluation.Stream(source, 0 * source, target, np.arange(10_000), np.zeros(1000))
    scores = evaluation.score_links(vectors, stream, slice(5000, 10_000))
    assert scores.uniform > 0.98
    assert scores.shuffled == pytest.approx(0.5, abs=0.02)


def test_a_snapshot_is_scored_before_it_is_learned():
    source, relation, target, time = next(communities(batch=20_000))
    # Relabelling the second half's nodes gives it communities that nothing foretold.
    relabelled = np.random.default_rng(0).permutation(200)
    source[10_000:], target[10_000:] = relabelled[source[10_000:]], relabelled[target[10_000:]]
    stream = evaluation.Stream(source, relation, target, time, np.zeros(200, np.int32))
    same, changed, _ = evaluation.link_prediction(stream, new_walker([]), new_trainer(0), 3)
    assert same.shuffled > 0.8
    assert changed.shuffled < 0.55


def test_classification_scores_held_out_nodes():
    vectors = np.random.default_rng(0).normal(size=(400, 60))
    assert min(evaluation.node_classification(vectors[:, :2], vectors[:, 0] > 0)) > 0.95
    assert max(evaluation.node_classification(vectors, np.arange(400) % 2)) < 0.6
    with pytest.raises(ValueError, match="two types"):
        evaluation.node_classification(vectors, np.zeros(400))
