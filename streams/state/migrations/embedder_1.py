"""Format 1 to 2: an embedder worker's state. Its counters get names."""

from typing import Any

_COUNTS = ("size", "seen", "pool", "batches", "pairs")


def upgrade(state: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    trainer = dict(state["trainer"])
    trainer |= zip(_COUNTS, trainer.pop("counts").tolist(), strict=True)
    trainer["loss"] = float(trainer["loss"][0])
    kept = {name: value for name, value in state.items() if name != "reconciled"}
    return kept | {"trainer": trainer}
