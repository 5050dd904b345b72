"""Answers from the last finished boundary. Nothing here changes any state."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from horocast.forecaster.calibration import Calibration
from horocast.forecaster.catalogue import Catalogue
from horocast.forecaster.history import POPULAR, History
from horocast.forecaster.model import Doubles, Floats, Ids, Longs, Model
from horocast.forecaster.queries import Answers
from horocast.forecaster.ranking import Distribution, Ranked
from horocast.forecaster.settings import MAX_TOP
from horocast.forecaster.tallies import LINK, ROLE

# Queries scored at once, unless that would list more candidates than the second limit.
CHUNK, MAX_LISTED = 256, 1 << 22
# How deep a test lists candidates. Deeper answers tie, which costs under 0.1 point of MRR.
EXAM_DEPTH = 256


@dataclass
class View:
    model: Model
    history: History
    catalogue: Catalogue
    calibration: Calibration
    period: int | None = None

    def rank(self, nodes: Ids, directed: Ids, top: int, only_new: bool = False) -> Ranked:
        best = np.full((len(nodes), top), -1, np.int32)
        logs = np.full(best.shape, -np.inf, np.float32)
        depth = top
        if only_new:
            depth += int(
                self.history.rows["members"][self.history.find(ROLE, nodes, directed)].max(
                    initial=0
                )
            )
        for part, found in self._distributions(nodes, directed, depth):
            if only_new:
                owner = np.repeat(part, np.diff(found.starts))
                found.logs[
                    self.history.find(LINK, nodes[owner], directed[owner], found.nodes) > 0
                ] = -np.inf
            best[part], logs[part] = found.best(top)
        return self._ranked(nodes, directed, best, logs)

    def link(self, nodes: Ids, directed: Ids, others: Ids) -> tuple[Ranked, Doubles]:
        answers = Answers(nodes, directed, np.arange(len(nodes)), others, np.ones_like(others))
        ranks, logs = self.place(answers, MAX_TOP)
        return self._ranked(nodes, directed, others[:, None], logs[:, None]), ranks

    def place(
        self, answers: Answers, depth: int = EXAM_DEPTH, baseline: bool = False
    ) -> tuple[Doubles, Floats]:
        """Each answer's filtered rank and log-probability; inf and -inf if it cannot be offered."""
        ranks = np.full(len(answers.answer), np.inf)
        logs = np.full(len(ranks), -np.inf, np.float32)
        offered = self.catalogue.offers(answers.directed[answers.query], answers.answer)
        for part, found in self._distributions(answers.nodes, answers.directed, depth, baseline):
            lines, owner = answers.lines(part)
            lines, owner = lines[offered[lines]], owner[offered[lines]]
            ranks[lines], logs[lines] = found.place(owner, answers.answer[lines])
        return ranks, logs

    def terms(
        self, nodes: Ids, directed: Ids, best: Ids, logs: Floats
    ) -> tuple[Ids, Floats, Floats]:
        """The candidates' rows in the history, and the calibration's inputs."""
        top = best.shape[1]
        links = self.history.find(LINK, nodes.repeat(top), directed.repeat(top), best.ravel())
        links = links.reshape(best.shape)
        return links, *self.calibration.terms(self.history, nodes, directed, links, logs)

    def _ranked(self, nodes: Ids, directed: Ids, best: Ids, logs: Floats) -> Ranked:
        links, *terms = self.terms(nodes, directed, best, logs)
        probability = self.calibration.probability(*terms) * (logs > -np.inf)
        new, cold = (links == 0) & (best >= 0), ~self.catalogue.knows(nodes)
        return Ranked(best, np.exp(logs), probability, new, cold, self.period)

    def _distributions(
        self, nodes: Ids, directed: Ids, depth: int, baseline: bool = False
    ) -> Iterator[tuple[Longs, Distribution]]:
        """The queries about known relations, a chunk at a time, with their positions."""
        answerable = self.catalogue.knows_relation(directed)
        modelled = self.catalogue.knows(nodes) & (not baseline)
        for score, chosen, width in (
            (self.model.score, modelled, self.model.width),
            (self.history.recurrence, ~modelled, POPULAR),
        ):
            queries = np.flatnonzero(answerable & chosen)
            size = min(MAX_LISTED // (width + 1) + 1, CHUNK)
            for start in range(0, len(queries), size):
                part = queries[start : start + size]
                scores = score(nodes[part], directed[part], depth)
                yield part, Distribution(scores, directed[part], self.catalogue)
