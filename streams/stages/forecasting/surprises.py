"""The rarest of an entry's events, as records."""

from typing import TYPE_CHECKING

import numpy as np
from msgspec import UNSET

from horocast.streams.events.messages import SURPRISES, Origin, Records, Surprise
from horocast.streams.events.periods import Calendar
from horocast.streams.log.directory import Directory
from horocast.streams.log.entries import Entry, Origins
from horocast.streams.stages.rendering import encode, significant

if TYPE_CHECKING:
    from horocast.forecaster.links.scoring import Scores


def surprises(
    entry: Entry, scores: "Scores", rate: float, directory: Directory, calendar: Calendar
) -> list[Surprise]:
    rows, edges = np.flatnonzero(scores.rarity <= np.float64(rate)), entry.edges
    if not (len(rows) and edges):
        return []
    ends = *directory.describe(edges.source[rows]), *directory.describe(edges.target[rows])
    odd = significant(np.stack([scores.surprise[rows], scores.rarity[rows]]))
    found = []
    for row, source, source_type, target, target_type, bits, rarity in zip(
        rows.tolist(), *ends, *odd, strict=True
    ):
        weight = np.nan if entry.weights is None else float(entry.weights[row])
        surprise = Surprise(
            id=(entry.ids[row] if entry.ids else None) or UNSET,
            time=calendar.label(edges.time[row]),
            source=source,
            source_type=source_type,
            relation=directory.relation_names[edges.relation[row]],
            target=target,
            target_type=target_type,
            weight=UNSET
            if np.isnan(weight)
            else int(weight)
            if weight.is_integer() and abs(weight) < 2**53
            else weight,
            surprise=bits,
            rarity=rarity,
            reasons=scores.reasons_of(row),
            origin=_origin(entry.origins, row) if entry.origins else UNSET,
        )
        found.append(surprise)
    return found


def _origin(origins: Origins, row: int) -> Origin:
    name, partition, offset = (
        origins.names[origins.name[row]],
        int(origins.partition[row]),
        int(origins.offset[row]),
    )
    return Origin(file=name, line=offset) if partition < 0 else Origin(name, partition, offset)


def surprise_records(found: list[Surprise]) -> Records:
    return Records(
        SURPRISES, [(encode((each.source_type, each.source)), encode(each)) for each in found]
    )
