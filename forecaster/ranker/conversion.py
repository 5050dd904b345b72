"""The default model's weights of format 1, as today's network takes them.

Today's network is that one with more inputs, which start with no weight. The one part that it
lacks is a small ETH encoder, and a linear fit stands in for that.
"""

from dataclasses import replace

import numpy as np

from horocast.forecaster.arrays import Floats, State
from horocast.forecaster.compiled import LANES
from horocast.forecaster.history.catalogue import STANDINGS
from horocast.forecaster.history.describing import DESCRIPTION, RECENCY, SCALE
from horocast.forecaster.ranker import layout as at
from horocast.forecaster.ranker.features import MIXTURE
from horocast.forecaster.ranker.layout import PORTRAIT, RELATION_WIDTH, TRAIT
from horocast.forecaster.weights import NamedRows, StoredWeights, prefixed, section

SAMPLES = 4000
PAST_QUERIES = 1000.0  # what the fixed mixture of paths that it learned with is worth
# Counts at half-lives of 0.5, 8 and 128 periods, from the logarithms of those at 2, 32 and ∞.
_BRIEF = np.array([[0.8, 0, 0], [0.4, 0.6, 0], [0, 0.6, 0.4]], np.float32)


def upgraded(stored: StoredWeights) -> StoredWeights:
    if "network/first.weight" not in stored.shared:
        return stored
    nodes, relations = stored.nodes.tensors["values"], stored.relations.tensors["values"]
    network, words = section("network", stored.shared), section("words", stored.shared)
    return replace(
        stored,
        shared=shared_weights(network, words, nodes, relations, stored.settings["age"]),
        nodes=NamedRows(stored.nodes.names, {"values": nodes[:, :TRAIT]}),
        relations=NamedRows(
            stored.relations.names, relation_rows(relations, np.full(relations.shape[:2], 1e-3))
        ),
    )


def relation_rows(rows: Floats, squares: np.ndarray) -> State:
    """From [relations, 2, columns]."""
    offered = np.full((*rows.shape[:2], STANDINGS, 2 * len(MIXTURE)), PAST_QUERIES, np.float32)
    counts = np.concatenate([offered * MIXTURE.repeat(2) / 4, offered], 2)
    learned = {"relations": rows[..., -RELATION_WIDTH:], "squares": squares, "counts": counts}
    learned["lasting"] = np.zeros((*rows.shape[:2], 2), np.float32)
    return prefixed("period", learned) | prefixed("live", learned)


def shared_weights(old: State, words: State, nodes: Floats, relations: Floats, age: float) -> State:
    new = {
        name: np.zeros(at.WEIGHTS_RECORD[name].shape, np.float32)
        for name in at.WEIGHTS_RECORD.names or ()
    }

    def affine(name: str) -> Floats:
        return np.vstack([old[f"{name}.weight"].T, old[f"{name}.bias"]])

    encoded = _fit_encoder(old, words["values"], nodes, relations.reshape(-1, relations.shape[-1]))
    new["traits"][:, :PORTRAIT] = affine("traits")[:, :PORTRAIT] + encoded
    new["asking"], new["rivals"], new["second"] = (
        affine("asking"),
        affine("rivals"),
        old["second.weight"].T,
    )
    new["sought"][:, :PORTRAIT] = affine("sought")
    new["context"][[*_descriptions(0), *range(at.ASKER, at.CONTEXT + 1)]] = affine("context")
    new["ages"] = np.vstack([_BRIEF.T @ old["ages.weight"].T, old["ages.bias"]])

    brief = [2, 4, 6]
    columns = [
        *_descriptions(at.LINK),
        *(at.REVERSE + k for k in brief),
        *(at.MIRROR + k for k in brief),
    ]
    first = old["first.weight"].T
    new["first"][columns], first = first[: len(columns)], first[len(columns) :]
    new["first"][at.OUTGOING : at.LAGS] = _BRIEF.T @ first[:3]
    paths = [*range(at.WALKED, at.WALKED + 27), *range(at.BACK, at.BACK + 5)]
    new["first"][[*paths, at.LAGS, at.LAGS + 1, at.EVEN, at.PLACE, at.SELF]] = first[3:]
    *learned, _, cosine, distance = old["learned.weight"].T
    new["first"][[*range(at.TRANSITION, at.COSINE + 1), at.DISTANCE]] = *learned, cosine, distance

    new["direct"][at.EVEN - at.DIRECT] = 1 / SCALE
    new["attention"], new["last"] = old["attention.weight"][0], old["last.weight"][0]
    new["rest"][: at.SECOND + 1] = affine("rest")[:, 0]
    new["age"] = np.array([age], float)
    rows = {"rows": words["words"], "values": words["values"]}
    rows["squares"] = words.get("squares", np.zeros(len(words["words"]), np.float32))
    return prefixed("words", rows) | prefixed("period", new) | prefixed("live", new)


def _descriptions(start: int) -> list[int]:
    """Four, each without its two shortest half-lives and its fine age."""
    kept = [*range(2, LANES), *range(RECENCY, DESCRIPTION)]
    return [start + row * DESCRIPTION + column for row in range(4) for column in kept]


def _fit_encoder(old: State, words: Floats, nodes: Floats, relations: Floats) -> Floats:
    """What the encoder added to a portrait, as an affine map of the traits of made-up nodes."""
    import torch  # slow to import

    from horocast.forecaster.eth.architecture import Architecture
    from horocast.forecaster.eth.encoder import Encoder
    from horocast.forecaster.eth.window import Graph

    if not len(relations):
        return np.zeros((at.TRAITS + 1, PORTRAIT), np.float32)
    random = np.random.default_rng(0)

    def mixed(rows: Floats, count: int) -> np.ndarray:
        drawn = rows[random.integers(len(rows), size=(SAMPLES, count))] if len(rows) else 0
        shares = random.dirichlet(np.full(count, 0.5), SAMPLES)[..., None]
        return np.broadcast_to(drawn * shares, (SAMPLES, count, TRAIT)).sum(1)

    profile, recent = mixed(relations[:, -TRAIT:], 6), random.random((SAMPLES, 1))
    own = mixed(nodes[:, :TRAIT], 1)
    parts = profile * recent**2, profile * np.sqrt(recent), profile, 1.5 * mixed(words, 3), own
    traits = np.hstack([*parts, np.ones((SAMPLES, 1))])
    table = traits[:, :-1] @ old["traits.weight"][PORTRAIT:].T + old["traits.bias"][PORTRAIT:]
    active = np.flatnonzero(recent[:, 0] > 0.4)
    edges = (
        random.choice(active, 2 * len(active)),
        random.integers(len(relations), size=2 * len(active)),
    )
    graph = Graph(
        *map(
            torch.tensor,
            (*edges, np.arange(len(active)).repeat(2), active, np.full(len(active), 2)),
        )
    )
    own_weights = {
        k.removeprefix("encoder."): v for k, v in old.items() if k.startswith("encoder.")
    }
    with torch.random.fork_rng([]), torch.no_grad():
        encoder = Encoder(
            Architecture(dim=16, layers=1, history=1, relu=False, encoder_norm=4.0, score_norm=2.0)
        )
        encoder.load_state_dict({k: torch.tensor(v) for k, v in own_weights.items()})
        h = encoder(torch.tensor(table).float(), torch.tensor(relations[:, :16]), [graph]).numpy()
    ridge = 1e-3 * SAMPLES * np.eye(traits.shape[1])
    fitted = np.linalg.solve(traits.T @ traits + ridge, traits.T @ h @ old["encoded.weight"].T)
    return fitted.astype(np.float32)
