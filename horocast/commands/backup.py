"""`horocast backup`"""

import asyncio
from typing import Any

import click

from horocast.commands import options
from horocast.commands.terminal import report, start_logging
from horocast.streams.kafka.connection import Connection
from horocast.streams.kafka.settings import TopicSettings
from horocast.streams.settings import pick


@click.command("backup")
@options.option("--state", required=True, help="The folder or s3:// address that the roles use.")
@options.option("--out", required=True, help="An empty folder or s3:// address, for the copy.")
@options.config_option
@options.settings_options(TopicSettings, only=("prefix",))
@options.settings_options(Connection)
def command(state: str, out: str, **values: Any) -> None:
    """Copy a graph's state while it runs.

    `serve --rebuild --state COPY` restores it for as long as Kafka has the events since.
    """
    start_logging()

    from horocast.streams.kafka.backup import back_up
    from horocast.streams.kafka.cluster import Cluster
    from horocast.streams.kafka.failures import kafka_errors
    from horocast.streams.state.locations import locate

    source, target = locate(state), locate(out)
    with (
        Cluster(pick(Connection, values), pick(TopicSettings, values)) as cluster,
        kafka_errors("cannot take the backup"),
    ):
        shards = asyncio.run(back_up(cluster, source, target))
    report(
        {"out": out, "checkpoints": list(map(str, shards))},
        f"Copied {len(shards)} checkpoints to {out}.",
    )
