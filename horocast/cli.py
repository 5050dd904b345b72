"""The `horocast` command."""

import importlib
import os
import sys

import click

from horocast.streams.errors import HorocastError

COMMANDS = {
    "demo": "Stream a real sample, and show forecasts and live accuracy.",
    "serve": "Run the service on Kafka.",
    "inspect": "Show the events that a topic or a file gives, and suggest flags.",
    "backup": "Copy a running graph's state, for `serve --rebuild`.",
    "replay": "Run the same stages over files, with no broker.",
    "send": "Produce files to Kafka, in time order.",
    "watch": "Follow forecasts, surprises or another output, or save it as Parquet.",
    "evaluate": "Backtest the forecasts on a file.",
    "train": "Train for several epochs, and save the weights.",
    "embed": "Embed files, and export or evaluate the vectors.",
    "broker": "Run a single-node Apache Kafka on this machine.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"horocast.commands.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="horocast")
def horocast() -> None:
    """Fresh hyperbolic embeddings and link forecasts for a stream of events.

    Every flag is also a HOROCAST_* variable, and a key in the TOML file given by --config.
    """


def main() -> None:
    try:
        horocast(prog_name="horocast")
    except (HorocastError, OSError) as error:
        from horocast.commands.terminal import plain

        click.echo(f"Error: {plain(str(error), lines=True)}", err=True)
        sys.stdout.flush()
        # Another role's thread may be in the middle of a long step that no longer matters.
        os._exit(1)
