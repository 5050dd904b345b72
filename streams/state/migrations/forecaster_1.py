"""Format 1 to 2: the forecaster's state.

Format 1 kept each link's events by period. They are put into a new history, each at its period's
start. The history's layout is the kernels' own, so this step runs them instead of spelling it out.
"""

from typing import Any

import numpy as np

from horocast.streams.arrays import Array
from horocast.streams.events.periods import Calendar

_ROW = np.dtype(
    [
        *[("key", "i8"), ("last", "i8"), ("counts", "f4", 6), ("head", "i4"), ("members", "i4")],
        *[("neighbours", "i4", 6), ("periods", "i8"), ("first", "i8"), ("entry", "i8")],
    ]
)
_LINK, _FIELD, _EVERY = 1, (1 << 30) - 1, np.iinfo(np.int64).min
# The default model's network, in the order of its one vector of weights: a name and its shape.
_NETWORK = (
    "traits.weight 40 80, traits.bias 40, encoder.layers.0.neighbours.weight 16 16, "
    "encoder.layers.0.loop.weight 16 16, encoder.gru.weight_ih 48 16, encoder.gru.weight_hh 48 16, "
    "encoder.gru.bias_ih 48, encoder.gru.bias_hh 48, hybrid 1568, encoded.weight 24 16, "
    "asking.weight 64 40, asking.bias 64, sought.weight 24 64, sought.bias 24, ages.weight 16 3, "
    "ages.bias 16, context.weight 64 92, context.bias 64, first.weight 64 98, "
    "learned.weight 64 71, attention.weight 1 64, attention.bias 1, "
    "rivals.weight 32 128, rivals.bias 32, "
    "second.weight 32 64, last.weight 1 32, rest.weight 1 32, rest.bias 1"
)


def upgrade(state: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """`settings` are all of a saved graph's, but only the pinned ones of a checkpoint."""
    counts, old = state["counts"], state["forecaster"]
    return {
        "seq": state["seq"],
        "forecaster": _forecaster(old, state["directory"], settings) if old else {},
        "directory": state["directory"],
        "vectors": state["atlas"],
        "summaries": state["summaries"],
        "surprises": [],
        "counts": {name: counts[name] for name in ("periods", "forecasts")},
        "period_counts": [[state["open"], counts["events"], counts["late"]]],
        # Those that are still in the graph are dropped from it at the next boundary.
        "forgotten": state["watched"],
        "weights": None,
    }


def _forecaster(old: dict[str, Array], directory: dict[str, Any], settings: dict[str, Any]) -> Any:
    from horocast.forecaster.forecaster import Forecaster
    from horocast.forecaster.queries import Events
    from horocast.forecaster.settings import ForecastSettings
    from horocast.forecaster.weights import prefixed, section

    calendar = Calendar(settings["interval"], settings["timezone"])

    def events(lines: Array) -> Events:
        periods, at = np.unique(lines[:, 3], return_inverse=True)
        time = np.where(lines[:, 3] == _EVERY, np.nan, lines[:, 3])
        stamp = np.array([np.nan if p == _EVERY else calendar.start(p) for p in periods.tolist()])[
            at
        ]
        source, relation, target = lines[:, :3].T.astype(np.int32, order="C")
        return Events(source, relation, target, time, np.full(len(lines), np.nan), stamp)

    new = Forecaster(ForecastSettings(), settings["dim"], 0)
    nodes = np.flatnonzero([name is not None for name in directory["names"]]).astype(np.int32)
    new.add_nodes(
        nodes, directory["node_types"][nodes], [directory["names"][node] for node in nodes]
    )
    new.add_relations(directory["relations"])
    closed, (_, closes, undone, rehearsal) = _closed_events(old), old["progress"].tolist()
    new.add_counted(events(closed), closed[:, 4].astype(np.int32))
    changes = old["open/log"]
    new.history.settle(int(old["history/clock"][0] if closes else changes[:, 3].max(initial=0)))
    for part in np.split(changes, np.flatnonzero(np.diff(changes[:, 4])) + 1):
        if len(part) and part[0, 4] > 0:
            new.add_counted(events(part), np.ones(len(part), np.int32))
        elif len(part):
            new.retract(events(part))

    state = {name: array for name, array in new.export().items() if not name.startswith("model/")}
    relations, model = len(directory["relations"]), section("model", old)
    state["progress"] = np.array([relations, closes])
    if closes and not rehearsal:
        state |= {name: old[f"published/{name}"] for name in ("sources", "relations", "targets")}
    if settings["model"] == "eth":
        return state | prefixed("model", model | {"progress": np.array([relations, undone])})
    return state | prefixed("model", _ranker(new.model, model))


def _closed_events(old: dict[str, Array]) -> Array:
    """Lines of source, relation, target, period and events, in the order of the periods."""
    rows, ledger = old["history/rows"].view(_ROW), old["history/ledger"].reshape(-1, 3)
    links = rows[rows["key"] >> 60 == _LINK]
    pair, directed = rows["key"][links["key"] >> 30 & _FIELD], links["key"] & _FIELD
    low, high, back = pair >> 30 & _FIELD, pair & _FIELD, directed & 1
    triples = np.stack([np.where(back, high, low), directed >> 1, np.where(back, low, high)], 1)
    oldest, lines = max(int(old["history/totals"][3]) - len(ledger), 0), []
    link, number, unlisted = (
        np.arange(len(links)),
        links["entry"],
        links["members"].astype(np.int64),
    )
    while len(link := link[number > oldest]):
        number = number[number > oldest]
        entries = ledger[number % len(ledger)]
        lines.append(np.column_stack([triples[link], entries[:, :2], number]))
        unlisted[link] -= entries[:, 1]
        number = entries[:, 2]
    # The ledger was a ring, so a link's oldest events may be known only by their number.
    when = np.where(unlisted == links["members"], links["last"], links["first"])
    found = np.vstack([np.column_stack([triples, when, unlisted, np.zeros_like(when)]), *lines])
    found = found[found[:, 4] > 0]
    ordered: Array = found[np.lexsort((found[:, 5], found[:, 3]))]
    return ordered


def _ranker(ranker: Any, old: dict[str, Array]) -> Any:
    from horocast.forecaster.ranker import conversion
    from horocast.forecaster.ranker.layout import TRAIT
    from horocast.forecaster.weights import section

    network, vector = {}, old["optimiser/average"]
    for name, *shape in map(str.split, _NETWORK.split(",")):
        size = np.prod(sizes := list(map(int, shape)))
        network[name], vector = vector[:size].reshape(sizes), vector[size:]
    nodes, relations = old["nodes/values"], old["relations/values"]
    relations = relations.reshape(-1, 2, relations.shape[1])
    words, age = section("words", old), old["optimiser/steps"][1]
    ranker.load(conversion.shared_weights(network, words, nodes, relations, age))
    rows = conversion.relation_rows(relations, old["relations/squares"].reshape(-1, 2))
    ranker.load_relations(np.arange(len(relations)), rows)
    own = {
        "rows": np.arange(len(nodes)),
        "values": nodes[:, :TRAIT],
        "squares": old["nodes/squares"],
    }
    ranker.rows["nodes"].grow(len(nodes))
    ranker.rows["nodes"].restore(own)
    embeddings = old["embeddings"][: len(ranker.export()["embeddings"])]
    ranker.commit(np.arange(len(embeddings)), embeddings)
    return ranker.export()
