"""`horocast evaluate`"""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from horocast.commands import options
from horocast.commands.terminal import progress, report_refusal
from horocast.streams.errors import HorocastError
from horocast.streams.events.mapping import Mapping
from horocast.streams.settings import GROUPS, Settings

if TYPE_CHECKING:
    from horocast.streams.files.reader import EventFile

_SHOWN = 5
_FOLDER_FILES = ("train.txt", "valid.txt", "test.txt")
_FOLDER_FIELDS = {"source": "1", "relation": "2", "target": "3", "time": "4"}
_PICTURES = (".png", ".svg", ".pdf")
# Where the splits begin by default, as shares of the events.
_VALID, _TEST = 0.8, 0.9


@click.command("evaluate")
@click.argument("files", nargs=-1, required=True)
@options.option(
    "--valid-from",
    metavar="TIME",
    help="Frozen weights learn nothing from here on. By default, after 80% of the events.",
)
@options.option(
    "--test-from",
    metavar="TIME",
    help="The test periods start here. By default, after 90% of the events.",
)
@options.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw accuracy over time, as PNG, SVG or PDF.",
)
@options.config_option
@options.mapping_options
@options.settings_options(*GROUPS, interval=None)
def command(
    files: tuple[str, ...],
    valid_from: str | None,
    test_from: str | None,
    plot: Path | None,
    **values: Any,
) -> None:
    """Backtest the forecasts on FILES, frozen and online, beside plain recurrence.

    FILES may be one folder with train.txt, valid.txt and test.txt, whose lines are source,
    relation, target and time. It gives the splits, and the interval if its times are whole steps.
    """
    if plot and not (plot.suffix in _PICTURES and plot.parent.is_dir()):
        raise HorocastError(f"--plot takes a {', '.join(_PICTURES)} file in a folder that exists")
    folder = len(files) == 1 and Path(files[0]).is_dir()
    if folder:
        files = tuple(str(Path(files[0], name)) for name in _FOLDER_FILES)
        values["field"] = values["field"] or [f"{k}={v}" for k, v in _FOLDER_FIELDS.items()]
    elif not values["interval"]:
        raise click.UsageError("Missing option '--interval'.")
    mapping = options.mapping_of(values)
    values["interval"] = values["interval"] or _step_of(files, mapping)
    settings = Settings.of(**values)
    calendar = settings.calendar

    from horocast.offline.backtest import Backtest
    from horocast.streams.events.times import parse_time_flag
    from horocast.streams.files.reader import read_events

    with read_events(files, mapping, calendar) as events:
        (valid, test), last = _split_times(events, files[1:] if folder else ())
        if test_from:
            test = parse_time_flag("--test-from", test_from, calendar, mapping.time_unit)
        valid = (
            parse_time_flag("--valid-from", valid_from, calendar, mapping.time_unit)
            if valid_from
            else min(valid, test)
        )
        test = test if test_from else max(valid, test)
        periods = calendar.index(float(valid)), calendar.index(float(test))
        backtest = Backtest(settings, *periods, plotted=plot is not None)
        if backtest.test_from > calendar.index(last):
            raise HorocastError(
                f"there is nothing to test: the last event is at {calendar.label(last)}"
            )
        with progress("Evaluating", events.rows) as advance:
            backtest.run(events, advance)
    for line, fault in sorted(backtest.refusals)[:_SHOWN]:
        report_refusal(line, fault)
    result = backtest.results()
    if not result:
        raise HorocastError("every row to be tested was refused")
    result |= {
        "valid_from": calendar.label(calendar.start(backtest.valid_from)),
        "test_from": calendar.label(calendar.start(backtest.test_from)),
        "rejected": len(backtest.refusals),
    }
    if sys.stdout.isatty():
        _show(result)
    else:
        click.echo(json.dumps(result))
    if plot:
        backtest.plot(plot)


def _step_of(files: tuple[str, ...], mapping: Mapping) -> str:
    """The benchmarks count time in steps of 1, 15 or 24."""
    import numpy as np

    from horocast.streams.files.reader import read_events

    with read_events(files, mapping, None) as events:
        times = np.unique(_times(events))
        if not events.calendar.steps or (times % 1).any():
            raise HorocastError("these times are not whole steps, so --interval is needed")
    return str(np.gcd.reduce(np.diff(times).astype(np.int64)) or 1)


def _times(events: "EventFile", origin: str | None = None) -> Any:
    import numpy as np

    parts = [np.zeros(0)]
    for batch in events.batches():
        times, origins = batch["time"].to_numpy(zero_copy_only=False), batch["origin"]
        if origin:
            times = times[origins.indices.to_numpy() == origins.dictionary.index(origin).as_py()]
        parts.append(times[~np.isnan(times)])
    if not sum(map(len, parts)):
        raise HorocastError(f"{origin or 'the input'} has no events")
    return np.concatenate(parts)


def _split_times(events: "EventFile", split_files: tuple[str, ...]) -> tuple[list[float], float]:
    """When the validation and test periods begin unless flags say otherwise, and the last time."""
    times = _times(events)
    starts = [_times(events, origin)[0] for origin in split_files]
    return starts or [times[int(share * len(times))] for share in (_VALID, _TEST)], times[-1]


def _show(result: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Table

    from horocast.offline.backtest import HITS, LINKS, MODES, SPLITS

    console = Console()
    for split in (split for split in SPLITS if split in result):
        table = Table("links", "model", title=f"{split}, from {result[f'{split}_from']}")
        for heading in ("queries", "MRR", *(f"Hits@{k}" for k in HITS)):
            table.add_column(heading, justify="right")
        for links in LINKS:
            for mode in (mode for mode in MODES if mode in result[split]):
                queries, *means = result[split][mode][links].values()
                cells = ("-" if mean is None else f"{100 * mean:.2f}" for mean in means)
                table.add_row(links, mode, f"{queries:,}", *cells)
            table.add_section()
        console.print(table)
    if result["rejected"]:
        console.print(f"{result['rejected']:,} rows were refused.")
