"""Fresh hyperbolic embeddings and link forecasts for a stream of events."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from horocast.streams.errors import HorocastError

if TYPE_CHECKING:
    from horocast.api.graph import Graph, RefusedRows

__all__ = ["Graph", "HorocastError", "RefusedRows"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, since every command imports this package, even for --help.
    if name in __all__:
        return getattr(import_module("horocast.api.graph"), name)
    raise AttributeError(f"module 'horocast' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
