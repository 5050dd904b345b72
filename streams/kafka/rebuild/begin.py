"""`serve --rebuild`: deciding whether a new generation is needed, and beginning it.

Every check comes before the first change, and the change is one transaction. After it the roles
start as they always do, so a rebuild that is interrupted goes on by itself.
"""

import asyncio
import logging
from collections.abc import Collection

from msgspec.structs import replace

from horocast.streams.errors import HorocastError
from horocast.streams.intake.intake import Intake
from horocast.streams.kafka import sources
from horocast.streams.kafka.cluster import Cluster
from horocast.streams.kafka.frames import Frames
from horocast.streams.kafka.progress import (
    WRITERS,
    Progress,
    keyed,
    listed,
    progress_record,
    read_latest,
    read_progress,
)
from horocast.streams.kafka.publisher import Outgoing, Publisher
from horocast.streams.kafka.rebuild.copy import Copy, Messages
from horocast.streams.kafka.rebuild.generation import Generation, generation_of
from horocast.streams.kafka.rebuild.published import check_calendar, published_so_far
from horocast.streams.kafka.role import Context
from horocast.streams.kafka.saver import check_graph
from horocast.streams.kafka.settings import ROLES
from horocast.streams.kafka.sources import Sources
from horocast.streams.kafka.topics import PROGRESS, READERS
from horocast.streams.log.entries import LOG, Entry
from horocast.streams.state.checkpoints import check_pinned
from horocast.streams.state.locations import locate

log = logging.getLogger(__name__)


async def current_generation(
    context: Context, given: Sources, roles: Collection[str]
) -> Generation:
    """The generation that this process's roles are to run in."""
    cluster = context.cluster
    generation = await read_latest(cluster, "rebuild", 0, Generation) or Generation()
    if not context.service.rebuild:
        return generation
    copy = await asyncio.to_thread(Copy, locate(context.state), roles)
    for saved in copy.checkpoints:
        check_graph(saved, cluster.describe(cluster.topic(LOG)).id, cluster, context.state)
    if "intake" not in roles:
        return await _await_intake(context, copy, generation)
    begun = generation.number or cluster.extent((cluster.topic(LOG), 0))[1]
    # With nothing, a log that is still whole would do, were it not that settings may change.
    usable = bool(copy.checkpoints) and await asyncio.to_thread(
        copy.is_current, cluster, generation
    )
    if usable or not (begun or copy.checkpoints):
        return generation
    await check_calendar(cluster, context.settings)
    planned, unread = await asyncio.to_thread(_plan, context, given, copy)
    return await _begin(context, generation, planned, unread)


async def _await_intake(context: Context, copy: Copy, generation: Generation) -> Generation:
    cluster, told = context.cluster, False
    while not await asyncio.to_thread(copy.is_current, cluster, generation):
        if context.stopping.is_set() or await _is_new_shard(context, copy):
            break
        if not told:
            log.warning("waiting for intake to be started with --rebuild, from the same copy")
        told = True
        await asyncio.sleep(0.5)
        generation = await read_latest(cluster, "rebuild", 0, Generation) or generation
    return generation


async def _is_new_shard(context: Context, copy: Copy) -> bool:
    """One that has no checkpoint yet, and gets its state from shard 0."""
    if not context.service.index or copy.checkpoints:
        return False
    layouts = [(await read_progress(context.cluster, role)).layout for role in copy.roles]
    shards = context.service.shards
    return all(each and (each.shards != shards or each.handover[1]) for each in layouts)


def _plan(context: Context, given: Sources, copy: Copy) -> tuple[Generation, Messages]:
    """Where to start, once it is sure that Kafka has the events from there on."""
    cluster, settings, accept = context.cluster, context.settings, context.service.accept_gap
    for saved in copy.checkpoints:
        check_pinned(saved["pinned"], settings.pinned("dim", "model", "geometry"), context.state)
    intake, unread = Intake(settings, given.topics, given.cutover), copy.unread()
    if own := copy.roles["intake"].get(0):
        intake.restore(own["state"])
        entries = [e for e in unread.get((LOG, 0), {}).values() if isinstance(e, Entry)]
        # Up to the end of a transaction, which is where intake can resume.
        end = max((entry.seq for entry in entries if entry.resume), default=0)
        for entry in entries:
            if intake.writer.seq < entry.seq <= end:
                intake.replay(entry)
        if intake.writer.seq and copy.is_whole(unread, intake.writer.seq):
            sources.check_history(intake, given)
            sources.check_gaps(cluster, intake, given, accept)
            origin = {"copied_from": generation_of(own), "forgotten_from": own.get("forgotten", 0)}
            return Generation(seq=intake.writer.seq, **origin), unread
    if copy.checkpoints:
        log.warning(
            "--state %s is not a whole copy, so the rebuild starts from nothing", context.state
        )
    for partition in (key for name in given.topics for key in cluster.partitions(name)):
        if (first := cluster.extent(partition)[0]) and not (accept or given.history):
            raise HorocastError(
                f"partition {partition[1]} of {partition[0]} no longer has offsets 0 to "
                f"{first - 1}. Give a whole copy of --state, or those events with --history; "
                "--accept-gap rebuilds without them"
            )
    return Generation(), {}


async def _begin(
    context: Context, old: Generation, planned: Generation, unread: Messages
) -> Generation:
    cluster = context.cluster
    shards = cluster.describe(cluster.topic(PROGRESS)).partitions // len(WRITERS)
    writers = [(role, n) for role in ROLES for n in range(1 if role == "intake" else shards)]
    async with Publisher(cluster, cluster.group("rebuild", 0)) as publisher:
        await asyncio.gather(*(_fence(cluster, *writer) for writer in writers))
        progress = {writer: await read_progress(cluster, *writer) for writer in writers}
        internal = [key for kind in READERS for key in cluster.partitions(cluster.topic(kind))]
        published = await published_so_far(cluster, context.settings, old, progress)
        new = replace(
            planned,
            number=old.number + 1,
            starts=listed({key: cluster.extent(key)[1] for key in internal}),
            published=published.published,
            read=published.read,
            history_done=published.history_done,
        )
        afresh = Progress("rebuild", generation=new.number, rebuilding=True)
        afresh.calendar = context.settings.calendar_flags
        outgoing = [progress_record(cluster, *writer, afresh) for writer in writers]
        for (kind, number), messages in unread.items():
            topic = cluster.topic(kind)
            kept = [messages[seq] for seq in sorted(messages) if seq <= new.seq]
            outgoing.append(Outgoing(topic, Frames(kept, await publisher.room(topic)), number))
        await publisher.commit([*outgoing, progress_record(cluster, "rebuild", 0, new)])
    # Nothing reads the old generation again, and it may hold names that are to be forgotten.
    await asyncio.to_thread(cluster.admin.delete_before, keyed(new.starts))
    log.info("rebuilding from %s", "the copy in --state" if new.seq else "nothing")
    return new


async def _fence(cluster: Cluster, role: str, shard: int) -> None:
    async with Publisher(cluster, cluster.group(role, shard)):
        pass
