"""`horocast train`"""

from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from horocast.commands import options
from horocast.commands.terminal import progress, report, report_rejection
from horocast.streams.errors import HorocastError, settings_errors
from horocast.streams.settings import GROUPS, Settings, flag

_SHOWN = 5
# These shape forecasts or a live stream, and do nothing here.
_UNUSED = {"frozen", "top", "max_forecasts", "active_for", "watch_list", "lateness"}
_UNUSED |= {"only_new", "backlog_forecasts", "surprise_rate"}
_FLAGS = [spec.name for group in GROUPS for spec in fields(group) if spec.name not in _UNUSED]
_ETH_FLAGS = ["model", "preset", "ablation", "weights", "seed", "max_nodes"]
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("train")
@click.argument("files", nargs=-1, required=True)
@options.option("--valid-from", required=True, metavar="TIME", help="Where validation starts.")
@options.option("--test-from", required=True, metavar="TIME", help="Where the test starts.")
@options.option("--out", required=True, type=_FILE, help="The file for the best weights.")
@options.option("--epochs", type=click.IntRange(1), default=50, help="Most epochs to run.")
@options.option(
    "--patience",
    type=click.IntRange(1),
    default=3,
    help="Stop after this many epochs with no better validation MRR.",
)
@options.option(
    "--snapshots",
    type=click.IntRange(1, 100),
    help="For --model eth: the history length, in place of the preset's.",
)
@options.option("--plot", type=_FILE, help="For --model eth: draw its diagnostics to this PNG.")
@options.config_option
@options.mapping_options
@options.settings_options(*GROUPS, only=_FLAGS)
def command(
    files: tuple[str, ...], out: Path, epochs: int, patience: int, plot: Path | None, **values: Any
) -> None:
    """Train on FILES, and save the weights that do best on validation.

    Others start from them with --weights. Run the same command again to resume.
    """
    settings, mapping = Settings.of(**values), options.mapping_of(values)
    _check(values, out, plot)

    from horocast.offline import training
    from horocast.offline.accuracy import by_event
    from horocast.streams.events.times import parse_time_flag
    from horocast.streams.files.reader import read_events

    calendar = settings.calendar
    split = {
        name: calendar.index(parse_time_flag(flag(name), values[name], calendar, mapping.time_unit))
        for name in ("valid_from", "test_from")
    }
    with read_events(files, mapping, calendar) as events:
        log = training.Log(settings, events, *split.values())
    for line, fault in sorted(log.rejections)[:_SHOWN]:
        report_rejection(line, fault)
    shaping = _ETH_FLAGS if settings.forecast.model == "eth" else _FLAGS
    pinned = settings.pinned(*(name for name in shaping if name not in ("threads", "device")))
    pinned |= split | {"snapshots": values["snapshots"], "events": log.fingerprint}

    with TemporaryDirectory() as scratch, settings_errors():
        trainer = (
            training.EthTrainer(settings, log, values["snapshots"])
            if settings.forecast.model == "eth"
            else training.StreamTrainer(settings, log, Path(scratch))
        )
        run = training.Training(trainer, out, pinned)
        run.resume()
        while not run.done(epochs, patience):
            with progress(f"Epoch {len(run.mrrs) + 1}", trainer.steps) as advance:
                run.epoch(advance)
            click.echo(f"Epoch {len(run.mrrs)}: validation MRR {run.mrrs[-1]:.4f}", err=True)
        test = by_event(ranks) if len(ranks := trainer.test(out)) else None
        if plot and isinstance(trainer, training.EthTrainer):
            trainer.plot(out, plot)

    result = {
        "out": str(out),
        "epochs": len(run.mrrs),
        "best_epoch": run.best_epoch,
        "valid_mrr": max(run.mrrs),
        "test": test,
        "rejected": len(log.rejections),
    }
    tested = f", test MRR {test['mrr']:.4f}" if test else ""
    report(
        result,
        f"Saved epoch {run.best_epoch} of {len(run.mrrs)} to {out}: validation MRR "
        f"{max(run.mrrs):.4f}{tested}. {len(log.rejections):,} rows were refused.",
    )


def _check(values: dict[str, Any], out: Path, plot: Path | None) -> None:
    """Refuse now what would otherwise fail after hours."""
    if values["model"] == "none":
        raise HorocastError("--model none has no weights to train")
    if values["model"] != "eth" and (plot or values["snapshots"]):
        raise HorocastError("--plot and --snapshots need --model eth")
    if values["weights"] and Path(values["weights"]).resolve() == out.resolve():
        raise HorocastError("--out would overwrite --weights: give another file")
    for path in filter(None, (out, plot)):
        if not path.parent.is_dir():
            raise HorocastError(f"there is no folder {path.parent}")
