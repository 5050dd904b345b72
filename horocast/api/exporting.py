"""The walker's temporal graph, for networkx."""

from typing import Any

import networkx
import numpy as np

from horocast.embedder.adjacency import DEAD, KIND, OUTGOING, RELATION_SHIFT
from horocast.streams.arrays import objects
from horocast.streams.stages.pipeline import Pipeline


def to_networkx(pipeline: Pipeline) -> networkx.MultiDiGraph:
    directory, atlas = pipeline.forecasting.directory, pipeline.forecasting.atlas
    nodes = directory.live()
    names, types = directory.describe(nodes)
    keys = np.empty(directory.size, object)
    keys[nodes] = objects(list(zip(types, names, strict=True)))
    graph = networkx.MultiDiGraph()
    for node, name, kind in zip(nodes.tolist(), names, types, strict=True):
        known: dict[str, Any] = {"vector": atlas.vectors[node].copy()} if atlas.placed[node] else {}
        graph.add_node(keys[node], name=name, type=kind, **known)

    halves = pipeline.walking.walker.graph.export()
    labels = halves["labels"]
    # An edge is stored as a half at each end.
    once = (labels & OUTGOING > 0) & (labels & KIND != DEAD)
    sources = np.repeat(keys[: len(halves["degrees"])], halves["degrees"][: len(keys)])[once]
    relations = objects(directory.relation_names)[labels[once] >> RELATION_SHIFT]
    times, index = np.unique(halves["times"][once], return_inverse=True)
    spelled = objects(list(map(pipeline.settings.calendar.label, times.tolist())))[index]
    graph.add_edges_from(
        (source, target, {"relation": relation, "time": time})
        for source, target, relation, time in zip(
            sources, keys[halves["neighbours"][once]], relations, spelled, strict=True
        )
    )
    return graph
