"""What users may set about walks and training."""

from dataclasses import dataclass, field
from typing import Any

TILE = 16
"""Rows that are trained together: walk nodes, then the negatives that they share."""


def _setting(default: object, text: str, **metadata: object) -> Any:
    return field(default=default, metadata={"help": text, **metadata})


def _check_range(settings: object, name: str, low: float, high: float) -> None:
    value = getattr(settings, name)
    if not low <= value <= high:
        flag = name.replace("_", "-")
        raise ValueError(f"--{flag} must be between {low} and {high}, not {value}")


@dataclass(frozen=True)
class WalkSettings:
    alpha: float = _setting(0.9, "α: the chance that a walk stays at its node type (Eq. 4).")
    beta: float = _setting(0.3, "β: the chance that a walk stays at its timestamp (Eq. 3).")
    walks_per_node: int = _setting(1, "Walks kept at each node, to be continued later.")
    walk_length: int = _setting(5, "Nodes in a walk, at most.")
    reverse_length: int = _setting(4, "Nodes in the walks made backwards from a new edge, at most.")
    ignore_types: bool = _setting(False, "Ablation: walk without regard to node types.")
    ignore_time: bool = _setting(False, "Ablation: walk without regard to the order of edges.")

    def __post_init__(self) -> None:
        _check_range(self, "alpha", 0, 1)
        _check_range(self, "beta", 0, 1)
        _check_range(self, "walks_per_node", 1, 100)
        _check_range(self, "walk_length", 2, 255)
        _check_range(self, "reverse_length", 2, self.walk_length)


@dataclass(frozen=True)
class TrainSettings:
    dim: int = _setting(16, "The embeddings' dimension.")
    negatives: int = _setting(5, "Negative samples for each pair of nodes (Eq. 7).")
    walk_window: int = _setting(5, "Nodes up to this many hops apart in a walk form a pair.")
    embedding_rate: float = _setting(0.001, "The embeddings' learning rate (Eq. 10).")
    newcomer_boost: float = _setting(
        20.0, "How many times that rate is added for a node with few edges; the paper has 0."
    )
    sharpness: int = _setting(
        16, "A power of two that scales distances inside Eq. 7's sigmoid; the paper has 1."
    )
    geometry: str = _setting(
        "poincare",
        "The embeddings' space; euclidean is an ablation.",
        choices=("poincare", "euclidean"),
    )

    def __post_init__(self) -> None:
        _check_range(self, "dim", 2, 512)
        _check_range(self, "negatives", 1, 10)
        _check_range(self, "walk_window", 1, TILE - 1 - self.negatives)
        _check_range(self, "embedding_rate", 1e-6, 1)
        _check_range(self, "newcomer_boost", 0, 100)
        if self.sharpness not in (1, 2, 4, 8, 16, 32):
            raise ValueError(f"--sharpness must be a power of two up to 32, not {self.sharpness}")
        if self.geometry not in ("poincare", "euclidean"):
            raise ValueError(f"--geometry must be poincare or euclidean, not {self.geometry}")
