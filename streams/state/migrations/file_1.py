"""Format 1 to 2: finds the parts of a file, and gives each to its own step."""

from typing import Any

from horocast.streams.state.migrations import (
    embedder_1,
    forecaster_1,
    graph_1,
    intake_1,
    training_1,
    walker_1,
)

_STAGES = {
    "intake": intake_1.upgrade,
    "walker": walker_1.upgrade,
    "embedder": embedder_1.upgrade,
    "forecaster": forecaster_1.upgrade,
}
# A checkpoint of this format does not name its role, but each role's state has a key of its own.
_ROLE_WITH = {"scribe": "intake", "walker": "walker", "trainer": "embedder", "atlas": "forecaster"}


def upgrade(file: dict[str, Any]) -> dict[str, Any]:
    if "pipeline" in file:
        stages = file["pipeline"].items()
        pipeline = {role: _STAGES[role](state, file["settings"]) for role, state in stages}
        return graph_1.upgrade(file | {"pipeline": pipeline})
    if "course" in file:
        return training_1.upgrade(file)
    (key,) = _ROLE_WITH.keys() & file["state"].keys()
    state = _STAGES[_ROLE_WITH[key]](file["state"], file["pinned"])
    kept = {name: value for name, value in file.items() if name != "settled"}
    return kept | {"state": state, "epoch": 0}
