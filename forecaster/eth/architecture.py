"""ETH's hyperparameters, and their values for the paper's four benchmarks."""

from dataclasses import dataclass, replace

# Table 3: -se, -tst, -q, β = 0, β = 1 and β learned directly.
ABLATIONS = ("se", "tst", "q", "beta0", "beta1", "beta-learned")


@dataclass(frozen=True)
class Architecture:
    dim: int = 200  # d, and also w
    layers: int = 2  # l
    history: int = 10  # m
    relu: bool = True  # γ
    ablation: str | None = None
    # The paper leaves the rest open, or sets it otherwise: see docs/eth.md.
    encoder_norm: float = 7.0
    score_norm: float = 5.0
    graph_is_state: bool = False  # which argument of Eq. 5 is the GRU's state
    table_dropout: float = 0.6
    graph_dropout: float = 0.2
    output_dropout: float = 0.1
    smoothing: float = 0.2
    mirroring: float = 0.5  # the chance that training swaps a window's snapshot for a later one
    deviation: float = 0.02  # of the entity and relation tables at the start
    averaging: float = 0.998  # decay of the moving average of weights that answers

    def __post_init__(self) -> None:
        if self.ablation is not None and self.ablation not in ABLATIONS:
            raise ValueError(f"unknown ablation {self.ablation!r}: use {', '.join(ABLATIONS)}")


_EVENTS = Architecture()
_FACTS = Architecture(
    layers=1,
    history=2,
    encoder_norm=4.0,
    score_norm=14.0,
    graph_is_state=True,
    graph_dropout=0.0,
    output_dropout=0.0,
    smoothing=0.1,
    mirroring=0.0,
    deviation=1.0,
    averaging=0.997,
)
PRESETS = {
    "icews14": _EVENTS,
    "icews05-15": replace(_EVENTS, history=24, relu=False, mirroring=0.0),
    "yago": _FACTS,
    "wiki": _FACTS,
}
