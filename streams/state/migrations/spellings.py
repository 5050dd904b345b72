"""Format 1 kept names as they were typed. Now they are in NFC, so some are renamed and some merge.

Only intake may decide this, as the other stages follow it by ids. So it is an entry of the log,
and no step of the chain.
"""

from functools import partial
from unicodedata import is_normalized

import numpy as np

from horocast.streams.arrays import Array
from horocast.streams.events.names import composed
from horocast.streams.log.directory import Directory
from horocast.streams.log.entries import Merged, Names


def respelling(directory: Directory) -> tuple[Names, Merged] | None:
    """What makes every name one that an event could have now, or None if all are."""
    types, type_into = _labels(directory.type_names)
    relations, relation_into = _labels(directory.relation_names)
    live = directory.live()
    names, kinds = directory.names[live].tolist(), directory.node_types[live]
    sound = np.fromiter(map(partial(is_normalized, "NFC"), names), bool, len(names))
    odd = live[~sound | (type_into[kinds] != kinds)]
    twins = np.flatnonzero(relation_into != np.arange(len(relations)))
    if not len(odd) and (types, relations) == (directory.type_names, directory.relation_names):
        return None
    renamed: dict[tuple[int, str], int] = {}
    merged: dict[int, int] = {}
    for node in odd.tolist():
        kind, name = int(type_into[directory.node_types[node]]), composed(directory.names[node])
        (twin,) = directory.ids(kind, [name]).tolist()
        if (into := twin if twin >= 0 else renamed.setdefault((kind, name), node)) != node:
            merged[node] = into
    new_kinds, new_names = _ids([kind for kind, _ in renamed]), [name for _, name in renamed]
    return (
        Names(_ids(list(renamed.values())), new_kinds, new_names, types, relations),
        Merged(_ids(list(merged)), _ids(list(merged.values())), _ids(twins), relation_into[twins]),
    )


def _labels(labels: list[str]) -> tuple[list[str], Array]:
    """The labels in NFC, and the one that each becomes. One that is given up is left empty."""
    places = {label: at for at, label in enumerate(labels) if label}
    into = [places.setdefault(composed(old), at) if old else at for at, old in enumerate(labels)]
    return [composed(old) if into[at] == at else "" for at, old in enumerate(labels)], _ids(into)


def _ids(numbers: list[int] | Array) -> Array:
    return np.array(numbers, np.int32)
