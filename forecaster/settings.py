"""What users may set about forecasting."""

from dataclasses import dataclass, field
from typing import Any

MAX_TOP = 1000


def _setting(default: object, text: str, *choices: str) -> Any:
    return field(
        default=default, metadata={"help": text} | ({"choices": choices} if choices else {})
    )


@dataclass(frozen=True)
class ForecastSettings:
    model: str = _setting(
        "default",
        "ETH with history and embeddings, ETH as published, or no forecasts.",
        *("default", "eth", "none"),
    )
    preset: str = _setting(
        "icews14",
        "Which benchmark's hyperparameters --model eth uses.",
        *("icews14", "icews05-15", "yago", "wiki"),
    )
    ablation: str | None = _setting(
        None,
        "Run --model eth as one of the paper's ablations.",
        *("se", "tst", "q", "beta0", "beta1", "beta-learned"),
    )
    weights: str | None = _setting(None, "Start from this file, written by `horocast train`.")
    frozen: bool = _setting(False, "Keep the weights fixed. The history still grows.")
    top: int = _setting(10, "Candidates in each forecast.")
    max_forecasts: int = _setting(5000, "Most forecasts a period, besides the watch list.")
    active_for: int = _setting(
        365, "Forecast a (source, relation) for this many periods after its last event."
    )
    history_size: int = _setting(
        1_000_000, "Most distinct links remembered. Past it, the weakest are evicted."
    )
    shortlist: int = _setting(
        64, "Candidates that the default model's network scores for each query."
    )

    def __post_init__(self) -> None:
        for name, spec in self.__dataclass_fields__.items():
            choices, value = spec.metadata.get("choices"), getattr(self, name)
            if choices and value is not None and value not in choices:
                raise ValueError(f"--{name} must be one of {', '.join(choices)}, not {value!r}")
        for name, low, high in (
            ("top", 1, MAX_TOP),
            ("max_forecasts", 0, 10**7),
            ("active_for", 1, 10**9),
            ("history_size", 1, 2 * 10**8),
            ("shortlist", 1, 1024),
        ):
            if not low <= getattr(self, name) <= high:
                raise ValueError(f"--{name.replace('_', '-')} must be from {low} to {high:,}")
        if self.ablation and self.model != "eth":
            raise ValueError("--ablation needs --model eth")
