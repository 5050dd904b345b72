"""`horocast replay`"""

from pathlib import Path
from typing import Any

import click

from horocast.commands import options
from horocast.commands.terminal import progress, report, report_rejection
from horocast.streams.errors import HorocastError
from horocast.streams.settings import GROUPS, Settings

_SHOWN = 5


@click.command("replay")
@click.argument("files", nargs=-1, required=True)
@options.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the results.",
)
@options.option(
    "--queries",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="JSON Lines of queries, each with a time.",
)
@options.option("--parquet", is_flag=True, help="Write Parquet, with a row for each candidate.")
@options.config_option
@options.mapping_options
@options.settings_options(*GROUPS)
def command(
    files: tuple[str, ...], out: Path, queries: Path | None, parquet: bool, **values: Any
) -> None:
    """Run the same stages as `serve` over FILES, with no broker. `-` is standard input."""
    settings, mapping = Settings.of(**values), options.mapping_of(values)

    from horocast.offline.replaying import Replay, read_queries
    from horocast.streams.files.reader import read_events

    asked = read_queries(queries, settings.calendar, mapping) if queries else []
    with (
        read_events(files, mapping, settings.calendar) as events,
        progress("Replaying", events.rows) as advance,
    ):
        replay = Replay(settings, out, asked, parquet)
        replay.run(events, advance)
    for line, fault in sorted(replay.rejections)[:_SHOWN]:
        report_rejection(line, fault)
    counts = replay.counts
    if counts["rejected"] and not counts["events"]:
        name = "rejected.parquet" if parquet else "rejected.jsonl"
        raise HorocastError(f"every row was rejected; see {out / name}")
    report(
        {"out": str(out), **counts, "skipped": events.skipped},
        f"{counts['events']:,} events in {counts['periods']:,} periods gave "
        f"{counts['forecasts']:,} forecasts and {counts['surprises']:,} surprises; "
        f"{counts['rejected']:,} rows were rejected. See {out}",
    )
