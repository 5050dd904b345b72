"""Where a graph's events come from, and whether Kafka still has those that are unread."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from horocast.streams.errors import HorocastError
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.messages import EVENTS
from horocast.streams.intake.intake import Intake
from horocast.streams.kafka.cluster import Cluster
from horocast.streams.kafka.failures import gap_error
from horocast.streams.log.entries import LOG

RECREATED = "was recreated or cut back"


@dataclass(frozen=True)
class Sources:
    topics: dict[str, Mapping]
    history: Sequence[str] = ()
    history_mapping: Mapping | None = None
    cutover: float | None = None


def check_exist(cluster: Cluster, sources: Sources) -> None:
    if missing := sources.topics.keys() - cluster.admin.topics() - {cluster.topic(EVENTS)}:
        raise HorocastError(
            f"--events-topic {min(missing)} does not exist, or this user may not describe it"
        )


def mappings_of(cluster: Cluster, sources: Sources) -> dict[str, Mapping]:
    """The topics' mappings. In another graph's own events, `id` and `op` count."""
    existing = cluster.admin.topics()
    graphs = {name.removesuffix(LOG) + EVENTS for name in existing if name.endswith(f".{LOG}")}
    return {
        name: replace(mapping, foreign=False) if name in graphs else mapping
        for name, mapping in sources.topics.items()
    }


def check_history(intake: Intake, sources: Sources) -> None:
    if not intake.writer.seq:
        intake.cutover = sources.cutover
    if sources.cutover not in (None, intake.cutover):
        raise HorocastError("--cutover cannot be added or changed once a graph has begun")
    if intake.cutover is not None and not intake.history_done and not sources.history:
        raise HorocastError("the backfill is unfinished: give the same --history again")


def check_gaps(cluster: Cluster, intake: Intake, sources: Sources, accept: bool) -> None:
    """Stop at unread records that Kafka no longer has, or with `accept` skip them."""
    for name in sources.topics:
        topic = cluster.describe(name)
        recreated = not topic.may_be(intake.topic_ids.get(name))
        for partition, bookmark in list(intake.bookmarks.items()):
            if bookmark.topic != name:
                continue
            exists = bookmark.partition < topic.partitions
            first, end = cluster.extent(partition) if exists else (0, 0)
            anew = recreated or bookmark.position > end
            if not anew and bookmark.first_unread >= first:
                continue
            if not accept:
                lost = f"no longer has offsets {bookmark.first_unread} to {first - 1}"
                raise gap_error(*partition, RECREATED if anew else lost)
            intake.skip_to(partition, first, anew)
        intake.topic_ids[name] = topic.id


def check_same_topics(cluster: Cluster, intake: Intake, names: set[str]) -> None:
    """A fetch goes by name, so it would read on in a new topic as if it were the old one."""
    for name in names:
        if not cluster.describe(name).may_be(intake.topic_ids[name]):
            raise gap_error(name, 0, RECREATED)
