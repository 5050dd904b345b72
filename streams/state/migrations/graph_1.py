"""Format 1 to 2: a `Graph.save` file, whose stages have had their own steps."""

from typing import Any

# A saved graph has every setting, so these were most likely never chosen.
_OLD_DEFAULTS = {"max_forecasts": 5000, "history_size": 1_000_000, "max_jump": 10}


def chosen(settings: dict[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in settings.items() if (k, v) not in _OLD_DEFAULTS.items()}


def upgrade(file: dict[str, Any]) -> dict[str, Any]:
    file["pipeline"]["intake"]["resume"]["position"]["events"] = int(file.pop("unclosed"))
    return file | {"settings": chosen(file["settings"]), "surprises": []}
