"""`horocast evaluate`"""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from horocast.commands import options
from horocast.commands.terminal import progress, report_rejection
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
_PERIOD_SPLITS, _EVENT_SPLITS = (0.8, 0.9), (0.7, 0.85)


@click.command("evaluate")
@click.argument("files", nargs=-1, required=True)
@options.option(
    "--valid-from",
    metavar="TIME",
    help="Frozen weights learn nothing from here on. By default, after 80% of the events, or "
    "70% for next events.",
)
@options.option(
    "--test-from",
    metavar="TIME",
    help="The test starts here. By default, after 90% of the events, or "
    "85% for next events and surprises.",
)
@options.option(
    "--protocol",
    type=click.Choice(("period", "next-event")),
    default="period",
    help="Rank each event from its period's start, or from all the events before its time.",
)
@options.option(
    "--direction",
    type=click.Choice(("both", "forward", "backward")),
    help="Ask for targets (forward), for sources, or both. By default both for "
    "periods, and forward for next events.",
)
@options.option(
    "--plant",
    type=click.FloatRange(0, 1, min_open=True),
    metavar="SHARE",
    help="Test the surprises instead, on this share of made-up events, such as 0.01.",
)
@options.option(
    "--labels",
    metavar="COLUMN",
    help="Test the surprises instead, on the events that this column marks as odd.",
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
    """Backtest the forecasts on FILES, frozen and online, beside plain baselines.

    FILES may be one folder with train.txt, valid.txt and test.txt, whose lines are source,
    relation, target and time. It gives the splits, and the interval if its times are whole steps.
    """
    if plot and not (plot.suffix in _PICTURES and plot.parent.is_dir()):
        raise HorocastError(f"--plot takes a {', '.join(_PICTURES)} file in a folder that exists")
    folder = len(files) == 1 and any(Path(files[0], name).exists() for name in _FOLDER_FILES)
    if folder:
        files = tuple(str(Path(files[0], name)) for name in _FOLDER_FILES)
        values["field"] = values["field"] or [f"{k}={v}" for k, v in _FOLDER_FIELDS.items()]
    elif not values["interval"]:
        raise click.UsageError("Missing option '--interval'.")
    mapping = options.mapping_of(values)
    values["interval"] = values["interval"] or _step_of(files, mapping)
    settings = Settings.of(**values)
    calendar = settings.calendar

    from horocast.streams.events.times import parse_time_flag
    from horocast.streams.files.reader import read_events

    odd, by_event = bool(values["plant"] or values["labels"]), values["protocol"] == "next-event"
    if odd and plot:
        raise HorocastError(
            "--plot draws the forecasts' accuracy, so leave out --plant and --labels"
        )
    with read_events(files, mapping, calendar) as events:
        shares = _EVENT_SPLITS if odd or by_event else _PERIOD_SPLITS
        (valid, test), last = _split_times(events, files[1:] if folder else (), shares)
        if test_from:
            test = parse_time_flag("--test-from", test_from, calendar, mapping.time_unit)
        valid = (
            parse_time_flag("--valid-from", valid_from, calendar, mapping.time_unit)
            if valid_from
            else min(valid, test)
        )
        test = test if test_from else max(valid, test)
        if not (odd or by_event):
            valid, test = (calendar.start(calendar.index(float(time))) for time in (valid, test))
        if test > last:
            raise HorocastError(
                f"there is nothing to test: the last event is at {calendar.label(last)}"
            )
        if odd:
            result, rejections = _test_surprises(settings, files, mapping, events, test, values)
        else:
            direction = values["direction"] or ("forward" if by_event else "both")
            result, rejections = _test_forecasts(
                settings, events, (by_event, direction, valid, test), plot
            )
            result["valid_from"] = calendar.label(valid)
        result |= {
            "test_from": calendar.label(test),
            "rejected": len(rejections),
            "skipped": events.skipped,
        }
    for line, fault in sorted(rejections)[:_SHOWN]:
        report_rejection(line, fault)
    if sys.stdout.isatty():
        from horocast.commands.results import show

        show(result)
    else:
        click.echo(json.dumps(result))


def _test_forecasts(
    settings: Settings,
    events: "EventFile",
    protocol: tuple[bool, str, float, float],
    plot: Path | None,
) -> tuple[dict[str, Any], list[Any]]:
    from horocast.offline.backtest import Backtest, Protocol

    backtest = Backtest(settings, Protocol(*protocol), plotted=plot is not None)
    with progress("Evaluating", events.rows) as advance:
        backtest.run(events, advance)
    if not (result := backtest.results()):
        raise HorocastError("every row to be tested was refused")
    if plot:
        backtest.plot(plot)
    return result, backtest.rejections


def _test_surprises(
    settings: Settings,
    files: tuple[str, ...],
    mapping: Mapping,
    events: "EventFile",
    start: float,
    values: dict[str, Any],
) -> tuple[dict[str, Any], list[Any]]:
    from horocast.offline import odd_events
    from horocast.offline.batches import whole_log
    from horocast.streams.files.reader import read_events

    entries, rejections = whole_log(settings, events)
    if not any(entry.edges for entry in entries):
        raise HorocastError("every row was refused")
    found = {}
    for kind in odd_events.PLANTS if values["plant"] else ():
        marked = odd_events.planted(entries, kind, values["plant"], start, settings.compute.seed)
        with progress(f"Scoring with {kind} events", events.rows) as advance:
            found[kind] = odd_events.score(settings, marked, start, advance)
    if values["labels"]:
        as_ids = replace(mapping, fields=mapping.fields | {"id": values["labels"]})
        with (
            read_events(files, as_ids, settings.calendar) as labels,
            progress("Scoring", events.rows) as advance,
        ):
            found["labelled"] = odd_events.score(
                settings, odd_events.labelled(entries, labels), start, advance
            )
    return {"surprises": found}, rejections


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


def _split_times(
    events: "EventFile", split_files: tuple[str, ...], shares: tuple[float, float]
) -> tuple[list[float], float]:
    """When the validation and test periods begin unless flags say otherwise, and the last time."""
    times = _times(events)
    starts = [_times(events, origin)[0] for origin in split_files]
    return starts or [times[int(share * len(times))] for share in shares], times[-1]
