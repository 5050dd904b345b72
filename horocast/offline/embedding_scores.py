"""H²TNE's two evaluations, on a user's files."""

from statistics import fmean
from typing import Any

import numpy as np

from horocast.embedder import evaluation
from horocast.embedder.trainer import Trainer
from horocast.embedder.walker import Walker
from horocast.offline.batches import taken_until
from horocast.streams.errors import HorocastError
from horocast.streams.files.reader import EventFile
from horocast.streams.intake.intake import Intake
from horocast.streams.settings import Settings
from horocast.streams.stages.forecasting.exploring import Embeddings

_PROTOCOLS = ("uniform", "shuffled")


def links(events: EventFile, settings: Settings, snapshots: int) -> dict[str, Any]:
    """Each snapshot's AUC in one fresh pass, and the means over those that could be scored."""
    compute = settings.compute
    walker = Walker(settings.walk, compute.seed)
    trainer = Trainer(settings.train, compute.seed, settings.threads, compute.device)
    stream = _stream(events, settings)
    try:
        scores = list(evaluation.link_prediction(stream, walker, trainer, snapshots, compute.seed))
    except ValueError as error:
        raise HorocastError(f"{error}: lower --snapshots") from None
    rows = [
        {"time": settings.calendar.label(score.time), "edges": score.edges}
        | {name: getattr(score, name) if score.edges else None for name in _PROTOCOLS}
        for score in scores
    ]
    scored = [score for score in scores if score.edges]
    return {
        "edges": sum(score.edges for score in scores),
        **{n: fmean(getattr(s, n) for s in scored) if scored else None for n in _PROTOCOLS},
        "snapshots": rows,
    }


def classes(embeddings: Embeddings, settings: Settings) -> dict[str, float] | None:
    """None unless the nodes that the classifier is fitted on have two types."""
    labels = np.array(embeddings.types)
    try:
        scores = evaluation.node_classification(embeddings.vectors, labels, settings.compute.seed)
    except ValueError:
        return None
    return scores._asdict()


def _stream(events: EventFile, settings: Settings) -> evaluation.Stream:
    intake = Intake(settings)
    entries = [entry for _, taken in taken_until(intake, events, ()) for entry in taken.entries]
    if any(entry.retracted or entry.released is not None for entry in entries):
        raise HorocastError(
            "--evaluate needs events that all stay: none deleted, forgotten or past --max-nodes"
        )
    batches = [entry.edges for entry in entries if entry.edges]
    source, relation, target, time = (
        np.concatenate([getattr(edges, name) for edges in batches])
        for name in ("source", "relation", "target", "time")
    )
    directory = intake.writer.registrar.directory
    return evaluation.Stream(source, relation, target, time, directory.node_types[: directory.size])
