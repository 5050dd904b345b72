"""`horocast watch`"""

import json
import sys
from contextlib import closing, suppress
from typing import Any

import click

from horocast.commands import options
from horocast.commands.terminal import forecast_line, start_logging, summary_line
from horocast.streams.kafka.connection import Connection
from horocast.streams.kafka.settings import TopicSettings
from horocast.streams.settings import pick


@click.command("watch")
@options.option("--source", multiple=True, help="Show only these sources' forecasts.")
@options.option("--from-start", is_flag=True, help="Begin with the oldest that Kafka still has.")
@options.option("--limit", type=click.IntRange(1), help="Stop after this many forecasts.")
@options.config_option
@options.settings_options(TopicSettings, only=("prefix",))
@options.settings_options(Connection)
def command(source: tuple[str, ...], from_start: bool, limit: int | None, **values: Any) -> None:
    """Print forecasts as they come: with the summaries on a terminal, as JSON Lines when piped."""
    from horocast.streams.events.messages import FORECASTS, PERIODS
    from horocast.streams.kafka.cluster import Cluster

    start_logging()
    readable, shown = sys.stdout.isatty(), 0
    kinds = [FORECASTS, PERIODS] if readable else [FORECASTS]
    with (
        Cluster(pick(Connection, values), pick(TopicSettings, values)) as cluster,
        closing(cluster.subscriber(kinds, from_start)) as subscriber,
        suppress(KeyboardInterrupt),
    ):
        for record in subscriber:
            message = json.loads(record.value)
            if record.topic == cluster.topic(PERIODS):
                click.secho(summary_line(message), bold=True)
            elif not source or message["source"] in source:
                start = message["period"]["start"]
                click.echo(f"{start}  {forecast_line(message)}" if readable else record.value)
                if (shown := shown + 1) == limit:
                    return
