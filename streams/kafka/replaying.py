"""Intake's return to where it was, through the log that it wrote after its checkpoint."""

from collections.abc import Sequence

from horocast.streams.intake.intake import Intake
from horocast.streams.kafka.feed import read_to_end
from horocast.streams.kafka.frames import Assembler
from horocast.streams.kafka.records import Record
from horocast.streams.kafka.role import Role
from horocast.streams.log.entries import LOG


async def replay_log(role: Role, intake: Intake, start: int) -> int:
    """Returns the log's end. The role must have fenced the intake before it."""
    assembler, partition = Assembler(), (role.cluster.topic(LOG), 0)
    # A rebuild's log begins where the slowest role of the copy was.
    known = min(intake.writer.seq, role.context.generation.seq)

    def replay(records: Sequence[Record]) -> None:
        for entry, _, _ in assembler.messages(LOG, partition, records):
            if entry.seq > known:
                intake.replay(entry)

    async for fetched in read_to_end(role.cluster, {partition: start}):
        for records, read in fetched.values():
            await role.work(replay, records)
            start = read.position
    return start
