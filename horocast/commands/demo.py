"""`horocast demo`"""

import logging
import signal
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from horocast.commands import options
from horocast.commands.http_flags import http_options, token_of
from horocast.commands.options import option
from horocast.commands.record_lines import forecast_line, summary_line, surprise_line
from horocast.commands.terminal import start_logging
from horocast.forecaster.settings import ForecastSettings
from horocast.streams.kafka.connection import Connection
from horocast.streams.kafka.settings import TopicSettings
from horocast.streams.settings import ComputeSettings, Settings, pick

DAYS, YEAR = 28, 365
FEED_PACE = 5.0
_INTRODUCTION = """\
Real flights out of New York in 2013: which aircraft flew from which airport to where.
Each night Horocast forecasts the next day's destinations, then is scored on what happened,
by mean reciprocal rank (MRR; 1 is perfect), beside a simple baseline.
It also points out odd flights. One a week is made up, and is labelled as planted."""


@click.command("demo")
@option("--kafka", is_flag=True, help="Go through a real local Kafka. It needs Java and Maven.")
@option(
    "--days",
    type=click.IntRange(1, YEAR),
    help=f"Days of flights.  [default: {DAYS}; with --broker, {YEAR}]",
)
@option(
    "--pace",
    type=click.FloatRange(0, 86_400),
    help=f"The fewest seconds a day takes.  [default: 0; with --broker, {FEED_PACE:g}]",
)
@options.config_option
@http_options
@options.settings_options(ComputeSettings)
@options.settings_options(ForecastSettings, only=("max_forecasts",), max_forecasts=1000)
@options.settings_options(Connection, TopicSettings, broker=None)
def command(kafka: bool, days: int | None, pace: float | None, **values: Any) -> None:
    """Stream real flights, and show forecasts and live accuracy.

    With --broker on the command line, only send them there, for a `serve --interval 1d`.
    """
    # A variable or file that points at a real graph must not fill it with flights.
    source = click.get_current_context().get_parameter_source("broker")
    feeding = source is ParameterSource.COMMANDLINE
    if feeding and kafka:
        raise click.UsageError("--kafka starts a broker of its own, so it cannot take --broker")
    start_logging()
    logging.getLogger("streams").setLevel(logging.WARNING)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGTERM, before)
        if feeding:
            _feed(days or YEAR, FEED_PACE if pace is None else pace, values)
        else:
            _show(stack, kafka, days or DAYS, pace or 0, values)


def _show(stack: ExitStack, kafka: bool, days: int, pace: float, values: dict[str, Any]) -> None:
    token = token_of(values)
    click.echo(_INTRODUCTION + "\n")
    click.secho("Starting. The first run compiles its kernels; later ones are quick.", dim=True)

    from horocast.demo import flights as demo_flights
    from horocast.demo import local as demo
    from horocast.web.server import serving
    from horocast.web.status import Watched

    chosen = {name: values[name] for name in ("seed", "threads", "device", "max_forecasts")}
    chosen |= {"interval": demo_flights.INTERVAL, "timezone": demo_flights.TIMEZONE}
    settings = Settings.of(**chosen)
    watched: Watched
    if kafka:
        from horocast.demo.brokered import brokered
        from horocast.streams.kafka.broker import LocalBroker

        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="horocast-")))
        broker = stack.enter_context(LocalBroker(0, folder / "kafka"))
        click.echo(f"Apache Kafka is listening on {broker.address}")
        watched, runner = stack.enter_context(brokered(broker.address, settings, folder / "state"))
        learn = runner.learn
    else:
        from horocast.api.graph import Graph

        watched = local = demo.Local(Graph(**chosen))
        learn = local.learn
    url = stack.enter_context(serving(watched, settings, values["http"], token))
    click.echo(f"The page is at {click.style(url, underline=True)}\n")

    summaries = []
    for summary, forecasts in map(learn, demo.paced(demo_flights.days(days), pace)):
        summaries.append(summary)
        click.secho(summary_line(summary), bold=True)
        for surprise in demo.odd_flights(watched.reader, summary):
            click.secho(f"    odd: {surprise_line(surprise)}", fg="yellow")
        for forecast in forecasts:
            click.echo(f"    tomorrow: {forecast_line(forecast)}")
    click.secho(f"\n{demo.verdict(summaries)}", bold=True)
    if sys.stdout.isatty():
        click.echo(f"The page stays at {click.style(url, underline=True)} until Ctrl-C.")
        threading.Event().wait()


def _feed(days: int, pace: float, values: dict[str, Any]) -> None:
    from horocast.demo import brokered as demo_kafka
    from horocast.demo import flights as demo_flights
    from horocast.demo import local as demo
    from horocast.streams.events.messages import EVENTS
    from horocast.streams.events.periods import Calendar
    from horocast.streams.kafka.cluster import Cluster

    calendar = Calendar(demo_flights.INTERVAL, demo_flights.TIMEZONE)
    with Cluster(pick(Connection, values), pick(TopicSettings, values)) as cluster:
        cluster.create([EVENTS])
        for day, flights in enumerate(demo.paced(demo_flights.days(days), pace), 1):
            # No ticks: the service's periods may be cut in another time zone.
            demo_kafka.send(flights, cluster, calendar, close=False)
            click.echo(f"Day {day}: sent {len(flights):,} flights to {cluster.topic(EVENTS)}")
