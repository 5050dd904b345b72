"""`horocast inspect`"""

import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import click

from horocast.commands import options
from horocast.commands.terminal import plain, report, start_logging
from horocast.streams.events.registry_settings import RegistrySettings
from horocast.streams.kafka.connection import Connection
from horocast.streams.kafka.settings import TopicSettings
from horocast.streams.settings import StreamSettings, pick

_WIDTH = 400  # characters of a record


@click.command("inspect")
@click.argument("files", nargs=-1)
@options.option("--events-topic", multiple=True, help="Look at these topics.")
@options.option("--records", default=3, type=click.IntRange(0, 1000), help="How many to show.")
@options.config_option
@options.format_option
@options.mapping_options
@options.settings_options(StreamSettings, only=("interval", "timezone"), interval=None)
@options.settings_options(Connection)
@options.settings_options(TopicSettings, only=("prefix",))
def command(files: tuple[str, ...], records: int, **values: Any) -> None:
    """Show what the flags make of the first records of FILES or a topic, and suggest better ones.

    With neither, it looks at the --config file's topics, or else the graph's own.
    """
    from horocast.inspection.findings import examine
    from horocast.inspection.samples import FileSample, TopicSample
    from horocast.streams.events.periods import Calendar
    from horocast.streams.files.spool import Scratch

    start_logging()
    interval, timezone = values["interval"], values["timezone"]
    calendar = Calendar(interval or "1d", timezone) if interval or timezone != "UTC" else None
    for path in files:
        if path != "-" and not os.path.exists(path):
            raise click.UsageError(f"there is no file {path}; for a topic, give --events-topic")
        with closing(Scratch()) as scratch:
            mapping = options.mapping_of(values | {"format": "json"})
            _show(examine(FileSample(path, scratch), mapping, calendar, records))
    named = values["events_topic"]
    mappings = options.topic_mappings(named, values)
    if named or files:
        mappings = {name: mappings[name] for name in named}
    elif not mappings:
        mappings = {f"{values['prefix']}.events": options.mapping_of(values)}
    for topic, mapping in mappings.items():
        sample = TopicSample(topic, pick(Connection, values), pick(RegistrySettings, values))
        mapping = replace(mapping, foreign=False) if sample.is_a_graph_s else mapping
        _show(examine(sample, mapping, calendar, records))


def _show(found: dict[str, Any]) -> None:
    report(found, "\n".join(map(plain, _lines(found))))


def _lines(found: dict[str, Any]) -> Iterator[str]:
    for record in found["records"]:
        text = (
            record["record"] if len(record["record"]) <= _WIDTH else record["record"][:_WIDTH] + "…"
        )
        yield f"{record['place']}: {text}" if "place" in record else text
        if record.get("rejected"):
            yield "  → rejected, {cause}: {message}".format(**record["rejected"])
        elif record.get("events") == []:
            yield "  → skipped"
        for event in record.get("events", ())[:10]:
            yield "  → " + " ".join(f"{name}={value}" for name, value in event.items())
    if found["paths"]:
        yield from ("", "Paths: " + ", ".join(found["paths"][:100]))
    yield ""
    yield found["problem"] or f"{found['name']}: the first records give {found['events']:,} events"
    for cause in found["rejected"]:
        yield "{count:,} rejected as {cause}, such as {place}: {message}".format(**cause)
    yield from (f"Warning: {warning}" for warning in found["warnings"])
    if suggestion := found["suggestion"]:
        yield from ("", f"A guess, which gives {suggestion['events']:,} events:")
        yield f"  {suggestion['flags']}"
