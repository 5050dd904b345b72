"""The default model: learns online to rank each query's shortlist."""

import copy
import threading

import numpy as np
import torch
from torch import Tensor

from horocast.forecaster import weights
from horocast.forecaster.catalogue import Catalogue
from horocast.forecaster.default import network
from horocast.forecaster.default.batch import Batch, Involved, assemble
from horocast.forecaster.default.features import TILE, Shortlists, shortlists
from horocast.forecaster.default.network import Network
from horocast.forecaster.default.optimiser import Optimiser, flatten
from horocast.forecaster.default.shortlist import POOL, Workspace
from horocast.forecaster.default.words import Words
from horocast.forecaster.eth.hierarchy import krackhardt
from horocast.forecaster.history import History
from horocast.forecaster.model import Ids, Scores, Snapshot, State
from horocast.forecaster.queries import Answers
from horocast.forecaster.settings import ForecastSettings
from horocast.forecaster.tables import LearnedRows, grown

MAX_QUERIES = 2048  # trained on in one period
BATCH = 128
# A stream changes between periods, so no one period ages the optimiser by more queries than this.
FULL_PERIOD = 512
NODE_RATE, RELATION_RATE, WORD_RATE = 0.1, 0.15, 0.2


class Ranker:
    """It reads the forecaster's history, which must stand as it did before the period learned."""

    def __init__(
        self,
        settings: ForecastSettings,
        history: History,
        catalogue: Catalogue,
        dim: int,
        random: np.random.Generator,
        device: torch.device,
    ) -> None:
        self.width = settings.shortlist
        self.hierarchy: float | None = None
        self.history, self.catalogue, self.random, self.device = history, catalogue, random, device
        self.nodes = LearnedRows(network.deviations(network.NODE_COLUMNS), NODE_RATE)
        self.relations = LearnedRows(network.deviations(network.RELATION_COLUMNS), RELATION_RATE)
        self.words = Words(network.TRAIT, WORD_RATE)
        self.embeddings = np.zeros((0, dim), np.float32)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(int(random.integers(2**63)))
            self.training = Network().to(device)
        self.stored = weights.load(settings.weights, "default") if settings.weights else None
        if self.stored:
            shared = weights.section("network", self.stored.shared)
            self.training.load_state_dict({k: torch.tensor(v) for k, v in shared.items()})
            self.words.load(weights.section("words", self.stored.shared))
        self.answering = copy.deepcopy(self.training).requires_grad_(False)
        self._answering_weights = flatten(self.answering)
        self.optimiser = Optimiser(self.training, self.training.matrices())
        self.optimiser.age = self.stored.settings["age"] if self.stored else 0
        self._local = threading.local()
        # Once it has freed a block this large, glibc keeps smaller ones instead of unmapping them.
        # Faulting each batch's arrays in again would take a sixth of the time.
        np.empty(31 << 20, np.uint8)

    def grow(self, nodes: Ids, relations: int) -> None:
        self.nodes.draw(nodes, self.random)
        self.relations.draw(
            np.arange(self.relations.size, 2 * relations, dtype=np.int32), self.random
        )
        self.embeddings = grown(self.embeddings, self.nodes.size)
        self.words.grow(self.nodes.size)

    def release(self, nodes: Ids) -> None:
        nodes = nodes[nodes < self.nodes.size]
        self.nodes.assign(nodes, 0)
        self.embeddings[nodes] = 0
        self.words.release(nodes)

    def learn(self, snapshot: Snapshot, train: bool) -> int:
        self.hierarchy = krackhardt(snapshot.source, snapshot.target)
        if not train:
            return 0
        answers = Answers.both_ways(snapshot)
        known = self.catalogue.knows(answers.nodes) & self.catalogue.knows_relation(
            answers.directed
        )
        chosen = self.random.permutation(np.flatnonzero(known))[:MAX_QUERIES]
        if not len(chosen):
            return 0
        self.optimiser.age += min(len(chosen), FULL_PERIOD)
        return sum(
            not self._step(answers.take(part))
            for part in np.array_split(chosen, -(-len(chosen) // BATCH))
        )

    def _step(self, answers: Answers) -> bool:
        """One step of softmax cross-entropy. One that is not finite changes nothing."""
        lists = self._shortlists(answers.nodes, answers.directed, 0)
        batch, ids, rows = self._inputs(lists, training=True)
        logits, rest = self.training(batch, *rows)

        query = np.repeat(np.arange(len(answers.nodes)), np.diff(lists.tile_starts) * TILE)
        hits = np.sqrt(answers.events_of(query, lists.candidates), dtype=np.float32)
        totals = np.bincount(answers.query, np.sqrt(answers.events)).astype(np.float32)
        missed = totals - np.bincount(query, hits).astype(np.float32)
        normaliser = torch.logaddexp(network.log_total(logits, batch.query, len(rest)), rest)
        loss = (
            normaliser @ self._tensor(totals)
            - logits.view(-1) @ self._tensor(hits)
            - rest @ self._tensor(missed)
        )
        parameters = [*rows, *self.training.parameters()]
        gradients = torch.autograd.grad(loss / max(float(totals.sum()), BATCH), parameters)
        gradient = torch.cat([part.reshape(-1) for part in gradients])
        length = float(gradient.norm())
        if not np.isfinite(length):
            return False
        sizes = [*map(Tensor.numel, rows), len(self.optimiser.weights)]
        *parts, shared = gradient.div_(max(length, 1)).split(sizes)
        for table, chosen, part, shape in zip(self._tables(), ids, parts, rows, strict=True):
            table.step(chosen, part.view_as(shape).cpu().numpy())
        self.optimiser.step(shared)
        return True

    def _tables(self) -> tuple[LearnedRows, ...]:
        return self.nodes, self.relations, self.words.rows

    def commit(self) -> None:
        for table in self._tables():
            table.commit()
        self.words.commit()
        self._answering_weights.copy_(self.optimiser.tensors["average"])

    def score(self, nodes: Ids, directed: Ids, depth: int) -> Scores:
        lists = self._shortlists(nodes, directed, min(depth, POOL // 2))
        batch, _, rows = self._inputs(lists, training=False)
        with torch.inference_mode():
            logits, rest = (part.cpu().numpy() for part in self.answering(batch, *rows))
        scores = Scores(lists.tile_starts * TILE, lists.candidates, logits.ravel(), rest)
        return _with_tail(scores, lists) if lists.tail.size else scores

    def _shortlists(self, nodes: Ids, directed: Ids, depth: int) -> Shortlists:
        if not hasattr(self._local, "space"):
            self._local.space = Workspace()
        return shortlists(
            self.history, self.catalogue, self._local.space, nodes, directed, self.width, depth
        )

    def _inputs(self, lists: Shortlists, training: bool) -> tuple[Batch, Involved, list[Tensor]]:
        batch, ids = assemble(lists, self.history, self.words, self.embeddings, self.device)
        # Even in training, nodes and words are read as of the last boundary. Rows moved by this
        # period's earlier steps would give away who is active in it.
        relations = self.relations.training if training else self.relations.answering
        tables = self.nodes.answering, relations, self.words.rows.answering
        rows = [self._tensor(table[chosen]) for table, chosen in zip(tables, ids, strict=True)]
        return batch, ids, [part.requires_grad_(training) for part in rows]

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def bind_nodes(self, nodes: Ids, keys: list[str]) -> None:
        if self.stored:
            found, rows = self.stored.nodes.bind(nodes, keys)
            self.nodes.assign(found.astype(np.int32), rows["values"])

    def bind_relations(self, relations: Ids, names: list[str]) -> None:
        if self.stored:
            found, rows = self.stored.relations.bind(relations, names)
            directed = (2 * found[:, None] + [0, 1]).ravel().astype(np.int32)
            self.relations.assign(
                directed, rows["values"].reshape(-1, len(self.relations.deviations))
            )

    def export_weights(self) -> weights.Weights:
        live = np.flatnonzero(self.catalogue.types >= 0)
        relations = self.relations.export()["values"]
        shared = weights.prefixed("words", self.words.learned())
        for name, tensor in self.answering.state_dict().items():
            shared[f"network/{name}"] = tensor.cpu().numpy().copy()
        settings = {"age": self.optimiser.age}
        per_relation = {"values": relations.reshape(-1, 2, relations.shape[1])}
        return weights.Weights(
            "default", settings, shared, live, {"values": self.nodes.answering[live]}, per_relation
        )

    def export(self) -> State:
        state = {"embeddings": self.embeddings[: self.nodes.size].copy()}
        state |= weights.prefixed("words", self.words.export(self.nodes.size))
        for name in ("nodes", "relations", "optimiser"):
            state |= weights.prefixed(name, getattr(self, name).export())
        return state

    def restore(self, state: State) -> None:
        self.embeddings = state["embeddings"].copy()
        for name in ("nodes", "relations", "words", "optimiser"):
            getattr(self, name).restore(weights.section(name, state))
        self._answering_weights.copy_(self.optimiser.tensors["average"])


def _with_tail(scores: Scores, lists: Shortlists) -> Scores:
    """Give the runners-up shares of the rest's probability, in order and below the shortlist."""
    listed = np.where(scores.nodes >= 0, scores.logits, np.inf)
    lowest = np.minimum.reduceat(listed, scores.starts[:-1])
    depth = lists.tail.shape[1]
    # Shares that fall as 1 / (n (n + 1)) sum to about half of the rest at most, at any depth.
    n = np.arange(2 * TILE, 2 * TILE + depth, dtype=np.float32)
    first = np.minimum(scores.rest - np.float32(np.log(4 * TILE)), lowest - np.float32(1e-3))
    tail = first[:, None] + np.log(n[0] * (n[0] + 1) / (n * (n + 1)))
    given = (np.exp(tail - scores.rest[:, None]) * (lists.tail >= 0)).sum(1)
    at = np.repeat(scores.starts[1:], depth)
    return Scores(
        scores.starts + depth * np.arange(len(scores.starts)),
        np.insert(scores.nodes, at, lists.tail.ravel()),
        np.insert(scores.logits, at, tail.ravel()),
        scores.rest + np.log1p(-given),
    )
