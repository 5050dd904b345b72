"""What users may set about forecasting."""

from dataclasses import dataclass, field
from typing import Any

MAX_TOP = 1000
MAX_SHORTLIST = 1024
FEWEST_FORECASTS, MOST_FORECASTS = 5_000, 200_000


def _setting(default: object, text: str, *choices: str) -> Any:
    return field(
        default=default, metadata={"help": text} | ({"choices": choices} if choices else {})
    )


@dataclass(frozen=True)
class ForecastSettings:
    model: str = _setting(
        "default",
        "The live ranker, ETH as published, or no forecasts.",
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
    only_new: bool = _setting(False, "Publish forecasts of new links only.")
    max_forecasts: int | None = _setting(
        None,
        "Most forecasts a period, besides the watch list. By default, as many as the period "
        f"before had events, from {FEWEST_FORECASTS:,} to {MOST_FORECASTS:,}.",
    )
    backlog_forecasts: bool = _setting(
        False, "While catching up, also publish forecasts for periods that have already closed."
    )
    surprise_rate: float = _setting(
        0.001, "The share of events to publish as surprises. 1 is all, and 0 turns scoring off."
    )
    active_for: int = _setting(
        365, "Forecast a (source, relation) for this many periods after its last event."
    )
    history_size: int = _setting(
        10_000_000, "Most distinct links remembered. Past it, the weakest are evicted."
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
            ("history_size", 1, 10**8),
            ("shortlist", 1, MAX_SHORTLIST),
            ("surprise_rate", 0, 1),
        ):
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise ValueError(f"--{name.replace('_', '-')} must be from {low} to {high:,}")
        if self.ablation and self.model != "eth":
            raise ValueError("--ablation needs --model eth")


@dataclass(frozen=True)
class Mode:
    """What a run wants of the forecaster. The defaults are a service's."""

    learns: bool = True  # the model's weights move
    forecasts: bool = True
    grades: bool = True  # each period's summary has its accuracy
    rates: bool = True  # the probabilities learn
    # Rank every event: as of the start of its "periods", or as of the "events" before it.
    ranks: str | None = None
    both_ways: bool = True
    baselines: tuple[str, ...] = ()
