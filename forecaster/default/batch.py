"""Shortlists as the network's tensors, with the nodes, relations and words that they involve."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from horocast.forecaster.default.features import TILE, Shortlists
from horocast.forecaster.default.profiles import profiles
from horocast.forecaster.default.words import Words
from horocast.forecaster.eth.window import Graph
from horocast.forecaster.history import History
from horocast.forecaster.model import Floats, Ids
from horocast.forecaster.tallies import FIELD, NODE

PADDING = -1e4
# ETH's encoder reads each node's latest few edges, from the last few periods.
ENCODED_EDGES, ENCODED_PERIODS = 3, 3


class Bags(NamedTuple):
    """Weighted sums of a table's rows."""

    starts: Tensor  # [bags]
    rows: Tensor  # [items]
    weights: Tensor  # [items]


class Batch(NamedTuple):
    """Nodes, relations and words are numbered by their places in `Involved`."""

    node: Tensor  # [queries]
    relation: Tensor  # [queries]
    context: Tensor  # [queries, QUERY_FEATURES]
    query: Tensor  # [tiles]
    candidates: Tensor  # [tiles, TILE]
    padding: Tensor  # [tiles, TILE]: 0, or PADDING
    features: Tensor  # [tiles * TILE, FEATURES]
    link_line: Tensor  # [links]
    link_relation: Tensor  # [links]
    link_counts: Tensor  # [links, 3]
    overlap: Tensor  # [tiles * TILE, OVERLAP]
    embeddings: Tensor  # [nodes, dim], from H²TNE
    graph: Graph
    profiles: Bags  # of relations, for each node and scale
    wording: Bags  # of words, for each node


class Involved(NamedTuple):
    nodes: Ids
    relations: Ids
    words: Ids


def assemble(
    lists: Shortlists, history: History, words: Words, embeddings: Floats, device: torch.device
) -> tuple[Batch, Involved]:
    padding = lists.candidates < 0
    query = np.repeat(np.arange(len(lists.nodes)), np.diff(lists.tile_starts))
    listed = np.where(padding, lists.nodes[0], lists.candidates)
    encoded, (asking, listed) = _renumber(lists.nodes, listed)

    rows = history.rows
    items, neighbours = history.latest_items(history.find(NODE, encoded), ENCODED_EDGES)
    recent = (items > 0) & (rows["last"][items >> 2] > history.latest - ENCODED_PERIODS)
    items, degree = items[recent], recent.sum(1)
    # Each pair's latest link, directed towards the encoded node.
    incoming = (rows["key"][rows["head"][items >> 2] >> 2] & FIELD) ^ (~items & 1)
    nodes, (position, source) = _renumber(encoded, neighbours[recent])
    targets, degree = position[degree > 0], degree[degree > 0]

    profile, wording = profiles(history, nodes), words.of(nodes)
    relations, (asked, earlier, incoming, done) = _renumber(
        lists.directed, lists.pair_links[:, 1], incoming, profile.directed
    )
    overlap = words.overlap(lists.nodes[query].repeat(TILE), lists.candidates)
    vocabulary, (worded,) = _renumber(wording.words)

    def tensors(*arrays: np.ndarray) -> list[Tensor]:
        return [torch.from_numpy(array).to(device, non_blocking=True) for array in arrays]

    fields = tensors(
        *(position[asking], asked, lists.context, query, position[listed].reshape(-1, TILE)),
        *((padding * np.float32(PADDING)).reshape(-1, TILE), lists.features),
        *(lists.pair_links[:, 0].astype(np.int64), earlier, lists.pair_counts),
        *(overlap, embeddings[nodes]),
    )
    graph = Graph(
        *tensors(source, incoming, np.arange(len(degree)).repeat(degree), targets, degree)
    )
    by_relation = Bags(*tensors(profile.starts, done, profile.shares))
    by_word = Bags(*tensors(wording.starts, worded, wording.weights))
    return Batch._make([*fields, graph, by_relation, by_word]), Involved(
        nodes, relations, vocabulary
    )


def _renumber(*groups: np.ndarray) -> tuple[Ids, list[np.ndarray]]:
    """The distinct ids, and each group as positions among them."""
    ids = np.concatenate(groups)
    positions = np.empty(ids.max(initial=0) + 1, np.int64)  # only these ids' pages are touched
    line = np.arange(len(ids))
    positions[ids] = line
    distinct = ids[positions[ids] == line]
    positions[distinct] = line[: len(distinct)]
    return distinct.astype(np.int32), [positions[group] for group in groups]
