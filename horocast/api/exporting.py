"""The walker's temporal graph, for networkx."""

import networkx
import numpy as np

from horocast.streams.arrays import objects
from horocast.streams.stages.pipeline import Pipeline


def to_networkx(pipeline: Pipeline) -> networkx.MultiDiGraph:
    directory, graph = pipeline.embedding.directory, networkx.MultiDiGraph()
    nodes = directory.live()
    names, types = directory.describe(nodes)
    keys = np.empty(directory.size, object)
    keys[nodes] = objects(list(zip(types, names, strict=True)))
    graph.add_nodes_from((key, {"name": key[1], "type": key[0]}) for key in keys[nodes])
    for name, kind, vector in zip(*pipeline.reader.nodes.embeddings(), strict=True):
        graph.nodes[kind, name]["vector"] = vector

    source, relation, target, time = pipeline.walking.walker.graph.edge_list()
    times, index = np.unique(time, return_inverse=True)
    spelled = objects(list(map(pipeline.settings.calendar.label, times.tolist())))[index]
    columns = keys[source], keys[target], objects(directory.relation_names)[relation], spelled
    graph.add_edges_from(
        (source, target, {"relation": relation, "time": time})
        for source, target, relation, time in zip(*columns, strict=True)
    )
    return graph
