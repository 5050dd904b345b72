"""Making the forecaster, and tying it to the weights file that it began with."""

from typing import TYPE_CHECKING

from horocast.streams.errors import HorocastError, settings_errors
from horocast.streams.events.periods import DAY
from horocast.streams.settings import Settings
from horocast.streams.stages.forecasting.shared import Shared
from horocast.streams.stages.rendering import encode

if TYPE_CHECKING:
    from horocast.forecaster.forecaster import Forecaster

OTHER_WEIGHTS = "this graph began with other --weights, which cannot change: give the same"


@settings_errors()
def load_forecaster(shared: Shared, shard: tuple[int, int]) -> "tuple[Forecaster | None, str]":
    """With the fingerprint of its weights file, if it has one."""
    settings, compute = shared.settings, shared.settings.compute
    if settings.forecast.model == "none":
        return None, ""
    from horocast.forecaster.forecaster import Forecaster  # its kernels are slow to import
    from horocast.forecaster.weights import fingerprint

    made = Forecaster(
        settings.forecast,
        settings.train.dim,
        compute.seed,
        settings.threads,
        compute.device,
        shared.lock,
        shard,
        # Plain steps have no day, so their period stands in for it.
        day=1.0 if settings.calendar.steps else DAY / settings.calendar.length,
    )
    return made, fingerprint(settings.forecast.weights) if settings.forecast.weights else ""


def checked_weights(settings: Settings, given: str, saved: str | None) -> str:
    """The fingerprint to keep. The default model has its weights in its state, so needs no file."""
    optional = settings.forecast.model != "eth" and not given
    if saved is not None and saved != given and not optional:
        raise HorocastError(OTHER_WEIGHTS)
    return given or saved or ""


def weight_keys(names: list[str], types: list[str]) -> list[str]:
    """What these nodes are called in a weights file."""
    return [encode(pair).decode() for pair in zip(types, names, strict=True)]
