"""A graph's topics, and the settings that each must have so that nothing expires too soon."""

import logging

from kafka.errors import InvalidConfigurationError, PolicyViolationError

from horocast.streams.errors import HorocastError
from horocast.streams.events import messages
from horocast.streams.kafka.admin import Admin
from horocast.streams.kafka.failures import kafka_errors
from horocast.streams.log.entries import DELTAS, LOG, SUMMARY_PARTS, VECTORS, WALKS

PROGRESS, FORGOTTEN, HANDOVER = "_progress", "_forgotten", "_handover"
PUBLIC = (
    *(messages.QUERIES, messages.FORECASTS, messages.ANSWERS, messages.SURPRISES),
    *(messages.PERIODS, messages.EMBEDDINGS, messages.REJECTED),
)
# The topics that are trimmed behind the checkpoints of these roles.
READERS = {
    LOG: ("intake", "walker", "embedder", "forecaster"),
    WALKS: ("embedder",),
    DELTAS: ("embedder",),
    VECTORS: ("forecaster",),
    SUMMARY_PARTS: ("forecaster",),
}
# Each shard of these roles writes a partition of its own.
WRITES = {
    "intake": [LOG],
    "walker": [WALKS],
    "embedder": [DELTAS, VECTORS],
    "forecaster": [SUMMARY_PARTS],
}
INTERNAL = (*READERS, PROGRESS, FORGOTTEN, HANDOVER)

_UNTIL_TRIMMED = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_COMPACTED = {"cleanup.policy": "compact"}
_REQUIRED = {
    **dict.fromkeys((*READERS, HANDOVER), _UNTIL_TRIMMED),
    **dict.fromkeys((messages.EMBEDDINGS, PROGRESS, FORGOTTEN), _COMPACTED),
}
# Kafka frees disk by the segment, so a trim has no effect until the segment has rolled.
_PREFERRED = {"segment.bytes": str(128 << 20), "segment.ms": str(3600 * 1000)}

log = logging.getLogger(__name__)


def create_topic(admin: Admin, name: str, kind: str, partitions: int) -> None:
    required = _REQUIRED.get(kind, {})
    with kafka_errors(f"cannot create the topic {name}"):
        try:
            admin.create(name, partitions, required | (_PREFERRED if kind in INTERNAL else {}))
        except (PolicyViolationError, InvalidConfigurationError):
            # Managed clusters often keep the segments' settings to themselves.
            admin.create(name, partitions, required)


def check_topic_settings(admin: Admin, name: str, kind: str) -> None:
    """Mend a topic that someone else created or changed, or stop."""
    if not (required := _REQUIRED.get(kind)):
        return
    if not (found := admin.configs(name)):
        log.warning("without DescribeConfigs, cannot check that %s has %s", name, _spell(required))
        return
    wrong = {key: value for key, value in required.items() if found.get(key, value) != value}
    if not wrong:
        return
    present = _spell({key: found[key] for key in wrong})
    if reason := admin.alter(name, wrong):
        raise HorocastError(
            f"the topic {name} has {present}, which would lose data: set {_spell(wrong)}. "
            f"Horocast could not ({reason})"
        )
    log.warning("the topic %s had %s, and now has %s", name, present, _spell(wrong))


def _spell(configs: dict[str, str]) -> str:
    return " and ".join(f"{key}={value}" for key, value in configs.items())
