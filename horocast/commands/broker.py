"""`horocast broker`"""

import signal
from pathlib import Path

import click

from horocast.commands.options import config_option, option
from horocast.commands.terminal import start_logging
from horocast.streams.errors import HorocastError


@click.command("broker")
@option("--port", type=click.IntRange(0, 65535), default=9092, help="0 takes any free port.")
@option("--dir", required=True, type=click.Path(file_okay=False, path_type=Path), help="Its data.")
@config_option
def command(port: int, dir: Path) -> None:
    """Run a real single-node Apache Kafka on 127.0.0.1, until Ctrl-C. It needs Java and Maven."""
    from horocast.streams.kafka.broker import LocalBroker

    start_logging()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with LocalBroker(port, dir) as broker:
            click.echo(f"Kafka is listening on {broker.address}")
            status = broker.wait()
    except KeyboardInterrupt:
        return
    raise HorocastError(f"Kafka exited with status {status}; see {dir / 'broker.log'}")
