"""`horocast send`"""

from typing import Any

import click

from horocast.commands import options
from horocast.commands.terminal import progress, report, report_rejection, start_logging
from horocast.streams.errors import HorocastError
from horocast.streams.kafka.connection import Connection
from horocast.streams.kafka.settings import TopicSettings
from horocast.streams.settings import StreamSettings, pick

_REMARKS = {
    "refused": "bad rows were not sent",
    "skipped": "rows were left out by the mapping",
    "sent_before": "had already gone in a run that was interrupted",
    "ahead": "are dated ahead of the clock, and will be held until then",
}


@click.command("send")
@click.argument("files", nargs=-1, required=True)
@options.option("--close", is_flag=True, help="Then close the last period. It needs --interval.")
@options.config_option
@options.mapping_options
@options.settings_options(StreamSettings, only=("interval", "timezone"), interval=None)
@options.settings_options(Connection, TopicSettings)
def command(files: tuple[str, ...], close: bool, **values: Any) -> None:
    """Produce the events in FILES to Kafka, in time order. `-` is standard input."""
    start_logging()
    interval, timezone = values["interval"], values["timezone"]
    if close and not interval:
        raise HorocastError("--close needs --interval, to know where the last period ends")

    from horocast.streams.events.messages import EVENTS
    from horocast.streams.events.periods import Calendar
    from horocast.streams.files.reader import read_events
    from horocast.streams.kafka.cluster import Cluster
    from horocast.streams.kafka.sender import Sender

    calendar = Calendar(interval or "1d", timezone) if interval or timezone != "UTC" else None
    with (
        Cluster(pick(Connection, values), pick(TopicSettings, values)) as cluster,
        read_events(files, options.mapping_of(values), calendar) as events,
        progress("Sending", events.rows) as advance,
    ):
        cluster.create([EVENTS])
        sender, topic = Sender(events, advance), cluster.topic(EVENTS)
        sender.send(cluster, close)
    for line, fault in sorted(sender.rejections):
        report_rejection(line, fault)
    counts = {
        "refused": len(sender.rejections),
        "skipped": events.skipped,
        "sent_before": sender.sent_before,
        "ahead": sender.ahead,
    }
    remarks = (f"; {count:,} {_REMARKS[name]}" for name, count in counts.items() if count)
    result = {name: count for name, count in counts.items() if count or name == "refused"}
    report(
        {"topic": topic, "sent": sender.sent, **result},
        f"Sent {sender.sent:,} events to {topic}{''.join(remarks)}",
    )
    if sender.rejections and not sender.sent:
        raise HorocastError("every row was refused")
