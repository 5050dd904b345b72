"""The ranking network's inputs, weights and scratch space."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from horocast.forecaster.arrays import Floats, Ids
from horocast.forecaster.compiled import LANES, FloatMatrix, IdMatrix, record
from horocast.forecaster.history.catalogue import STANDINGS
from horocast.forecaster.history.describing import DESCRIPTION
from horocast.forecaster.history.rows import LONGEST_LIST
from horocast.forecaster.ranker.paths import MEASURES, PATHS, POOL, Pool
from horocast.forecaster.settings import MAX_SHORTLIST

HIDDEN, SECOND, PORTRAIT, TRAIT = 64, 32, 24, 16
PADDED_PORTRAIT = 32
PROFILES = 3  # one for each count of an item
TRAITS = (PROFILES + 2) * TRAIT  # the profiles, the name and the node's own row
# A directed relation's learned row: as a pair's past, as asked (twice), and in a profile.
CAUSE, EFFECT, ASKED, DEED, RELATION_WIDTH = range(0, 5 * TRAIT, TRAIT)

# A candidate o's columns, for the query (s, r). These are descriptions or counts of rows.
LINK, PAIR, ROLE, NODE, REVERSE = range(0, 5 * DESCRIPTION, DESCRIPTION)  # sro, so, ro, o, ors
OUTGOING = REVERSE + LANES  # the pair's events in the query's direction, at an item's three counts
LAGS = OUTGOING + 3  # whether the link happened 2 and 3 periods ago
REVERSE_AGE, SELF, GAP, CYCLE = range(LAGS + 2, LAGS + 6)  # GAP: the link's age, over its last gap
MIRROR = CYCLE + LANES  # o's events under r as s has them
WALKED = MIRROR + LANES  # each path's two measures, and its number of walks
BACK = WALKED + 3 * PATHS  # walks from o that meet those from s
# The paths' sums, evenly and by their earnings; the Poincaré distances in ETH and in H²TNE.
MIRROR_AGE, EVEN, EARNED, PLACE, ETH_DISTANCE, DISTANCE, COMPRESSED = range(BACK + 5, BACK + 12)
DIRECT = COMPRESSED - LANES  # the last of those also go straight into the logit
TRANSITION = COMPRESSED  # what the pair's past relations foretell of r
OFFERED, FIT = TRANSITION + TRAIT, TRANSITION + TRAIT + PORTRAIT  # o's portrait; times that sought
OVERLAP = FIT + PORTRAIT  # of the names, four ways
COSINE, WEIGHTS = OVERLAP + 4, OVERLAP + LANES  # the weights of sro, ors, ro and or
FEATURES = WEIGHTS + LANES
LEARNED = OVERLAP - TRANSITION

# A query's columns: descriptions of sr, rs, s, r and s's new links; its weights; who asks what.
ASKER_WEIGHTS = 5 * DESCRIPTION
ASKER = ASKER_WEIGHTS + LANES
ASKING = PORTRAIT + TRAIT
CONTEXT = ASKER + ASKING

# Where a matrix has one row more than its inputs, that is its bias.
WEIGHTS_RECORD = np.dtype(
    [
        ("traits", "f4", (TRAITS + 1, PADDED_PORTRAIT)),
        ("asking", "f4", (ASKING + 1, HIDDEN)),
        ("sought", "f4", (HIDDEN + 1, PADDED_PORTRAIT)),
        ("context", "f4", (CONTEXT + 1, HIDDEN)),
        ("first", "f4", (FEATURES, HIDDEN)),
        ("rivals", "f4", (2 * HIDDEN + 1, SECOND)),
        ("second", "f4", (HIDDEN, SECOND)),
        ("ages", "f4", (4, TRAIT)),
        ("direct", "f4", LANES),
        ("attention", "f4", HIDDEN),
        ("last", "f4", SECOND),
        ("rest", "f4", SECOND + LANES),
    ]
)
WIDEST = LONGEST_LIST + MAX_SHORTLIST
PAIR_LINKS = 8
SCRATCH = np.dtype(
    [
        ("x", "f4", (WIDEST, FEATURES)),
        *[(name, "f4", (WIDEST, HIDDEN)) for name in ("before", "hidden", "d_hidden", "d_learned")],
        *[(name, "f4", (WIDEST, SECOND)) for name in ("before_second", "second", "d_second")],
        *[(name, "f4", WIDEST) for name in ("places", "draft", "shares", "logits", "d_logits")],
        ("hits", "f4", POOL),
        *[(name, "f4", CONTEXT) for name in ("query", "d_query")],
        *[(name, "f4", HIDDEN) for name in ("before_asked", "asked", "d_asked", "context")],
        *[(name, "f4", 2 * HIDDEN) for name in ("pooled", "d_pooled")],
        *[(name, "f4", 32) for name in ("sought", "d_sought", "summary", "d_summary", "active")],
        *[(name, "f4", TRAITS) for name in ("traits", "d_traits")],
        *[(name, "f4", PADDED_PORTRAIT) for name in ("before_portrait", "d_portrait")],
        ("first_back", "f4", (HIDDEN, LEARNED)),
        ("second_back", "f4", (SECOND, HIDDEN)),
        # Each candidate's pair's links: the directed relation, and an item's three counts.
        ("links", np.int32, WIDEST),
        ("link_relations", np.int32, (WIDEST, PAIR_LINKS)),
        ("link_counts", "f4", (WIDEST, PAIR_LINKS * LANES)),
    ]
)
CACHED = np.dtype(
    [
        *[("version", np.int64), ("node", np.int64), ("cosh", "f4"), ("sinh", "f4")],
        *[("spare", "f4", 2), ("portrait", "f4", PORTRAIT)],
    ]
)
CACHE_LINES = 1 << 17

Weights = Annotated[Any, record(WEIGHTS_RECORD)]
Scratch = Annotated[Any, record(SCRATCH)]
Cache = Annotated[Any, record(CACHED)[::1]]
Earnings = Annotated[Floats, record(np.dtype("f4"))[:, :, ::1]]
EARNINGS = (STANDINGS, MEASURES)


class Parameters(NamedTuple):
    """A network, or its gradient. That of `earnings` counts what was earned, and then offered."""

    shared: Annotated[Any, record(WEIGHTS_RECORD)[::1]]
    relations: FloatMatrix  # [directed relations, RELATION_WIDTH]
    earnings: Earnings  # [directed relations, standing, measure]
    lasting: FloatMatrix  # [directed relations, 2]: ongoing links that happened again, of all


class Portrayer(NamedTuple):
    """What nodes' portraits are made from. `version` changes whenever any of it does."""

    version: int
    network: Parameters
    nodes: FloatMatrix  # [nodes, TRAIT]
    words: FloatMatrix  # [words, TRAIT]
    names: IdMatrix  # [nodes, words of a name]
    users: Floats  # by word: how many names have it
    embeddings: FloatMatrix  # [nodes, dim], from H²TNE


class RowGradients(NamedTuple):
    """Those of the words' and the nodes' own rows. With no rows, the portraits are held fixed."""

    words: FloatMatrix
    nodes: FloatMatrix
    touched: Ids  # how many nodes have a gradient, and then which


class Workspace(NamedTuple):
    """One thread's scratch space. Pages cost nothing until they are written."""

    pool: Pool
    scratch: Annotated[Any, record(SCRATCH)[::1]]
    cache: Cache

    @classmethod
    def empty(cls) -> "Workspace":
        return cls(Pool.empty(), np.zeros(1, SCRATCH), np.zeros(CACHE_LINES, CACHED))
