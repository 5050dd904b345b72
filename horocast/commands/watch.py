"""`horocast watch`"""

import json
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from threading import Event
from typing import Any

import click

from horocast.commands import options
from horocast.commands.options import option
from horocast.commands.record_lines import LINES
from horocast.commands.terminal import start_logging
from horocast.streams.events.messages import EMBEDDINGS, FORECASTS, PERIODS, REJECTED
from horocast.streams.kafka.connection import Connection
from horocast.streams.kafka.settings import TopicSettings
from horocast.streams.settings import pick

_POLL_MS = 200


@click.command("watch")
@click.argument("output", type=click.Choice(list(LINES)), default=FORECASTS)
@option("--source", multiple=True, help="Keep only these sources' records.")
@option("--from-start", is_flag=True, help="Begin with the oldest that Kafka still has.")
@option("--until-end", is_flag=True, help="Read what the topic holds now, and stop.")
@option("--limit", type=click.IntRange(1), help="Stop after this many records.")
@option(
    "--resume",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Keep a bookmark in this file, and carry on from it.",
)
@option(
    "--parquet-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write Parquet files to this folder, and carry on from those that it has.",
)
@options.config_option
@options.settings_options(TopicSettings, only=("prefix",))
@options.settings_options(Connection)
def command(
    output: str,
    source: tuple[str, ...],
    from_start: bool,
    until_end: bool,
    limit: int | None,
    resume: Path | None,
    parquet_dir: Path | None,
    **values: Any,
) -> None:
    """Follow an output, forecasts by default: as text on a terminal, as JSON Lines when piped."""
    if source and output in (PERIODS, REJECTED):
        raise click.UsageError(f"--source does not apply to {output}")

    from horocast.streams.events.names import composed
    from horocast.streams.kafka.cluster import Cluster
    from horocast.watching.follower import Follower
    from horocast.watching.sinks import ParquetFolder, Printer

    start_logging()
    names, key = set(map(composed, source)), "node" if output == EMBEDDINGS else "source"
    sink = (
        ParquetFolder(parquet_dir, output, resume)
        if parquet_dir
        else Printer(partial(_show, output), resume)
    )
    with ExitStack() as stack:
        cluster = Cluster(pick(Connection, values), pick(TopicSettings, values))
        stack.enter_context(cluster)
        follower = Follower(cluster, output, sink.saved, from_start or until_end)
        stack.enter_context(closing(follower))
        summaries = None
        if output == FORECASTS and sys.stdout.isatty() and not (parquet_dir or resume or until_end):
            summaries = stack.enter_context(closing(Follower(cluster, PERIODS, None, from_start)))
        stopping = stack.enter_context(_stop_signals())

        sink.deliver(follower.bookmark, now=True)
        while not (stopping.is_set() or limit == 0 or (until_end and follower.at_end)):
            if until_end:
                follower.check_progress()
            read = follower.poll(_POLL_MS)
            kept = (value for value in read if not source or json.loads(value).get(key) in names)
            for value in islice(kept, limit):
                sink.write(value)
                limit = limit and limit - 1
            for value in summaries.poll(0) if summaries else ():
                _show(PERIODS, value)
            sink.deliver(follower.bookmark, now=False)
        sink.deliver(follower.bookmark, now=True)


def _show(output: str, value: bytes) -> None:
    if sys.stdout.isatty():
        click.secho(LINES[output](json.loads(value)), bold=output == PERIODS)
    else:
        sys.stdout.buffer.write(value + b"\n")


@contextmanager
def _stop_signals() -> Iterator[Event]:
    """The first signal stops between polls, where the bookmark is exact. A second stops at once."""
    stopping = Event()

    def stop(*_: object) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt
        stopping.set()

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, stop))
        yield stopping
