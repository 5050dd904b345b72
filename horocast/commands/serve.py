"""`horocast serve`"""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from horocast.commands import options
from horocast.commands.http_flags import http_options, token_of
from horocast.commands.options import option
from horocast.commands.terminal import start_logging
from horocast.streams.errors import HorocastError
from horocast.streams.kafka.connection import Connection
from horocast.streams.kafka.settings import (
    ROLES,
    SHARDED,
    ServiceSettings,
    TopicSettings,
    check_topic,
)
from horocast.streams.settings import GROUPS, Settings, pick

if TYPE_CHECKING:
    from horocast.streams.kafka.service import Service

log = logging.getLogger(__name__)


@click.command("serve")
@click.argument("more_history", nargs=-1, metavar="")
@option("--state", required=True, help="A folder or an s3:// address, for checkpoints.")
@http_options
@option("--role", multiple=True, type=click.Choice(ROLES), help="Run only these roles.")
@option("--events-topic", multiple=True, help="Read these existing topics, from their start.")
@option("--history", multiple=True, metavar="FILE...", help="Learn from these files first.")
@option(
    "--cutover", metavar="TIME", help="Events before it come from --history, the rest from Kafka."
)
@option("--log-format", type=click.Choice(("text", "json")), default="text", help="How to log.")
@options.config_option
@options.format_option
@options.mapping_options
@options.settings_options(Connection, TopicSettings, ServiceSettings, *GROUPS)
def command(**values: Any) -> None:
    """Run the service on Kafka: events in; forecasts, answers and embeddings out."""
    start_logging(values["log_format"])
    token = token_of(values)
    service = service_of(values, values["role"] or ROLES)

    from horocast.streams.kafka.standalone import Standalone
    from horocast.web.server import serving

    context = service.context
    with context.cluster, serving(service, context.settings, values["http"], token) as url:
        log.info("the page and /metrics are at %s", url)
        Standalone(service).run()


def service_of(values: dict[str, Any], roles: Sequence[str]) -> "Service":
    """The service that the values of these flags describe."""
    settings, service = Settings.of(**values), pick(ServiceSettings, values)
    topics, connection = pick(TopicSettings, values), pick(Connection, values)
    if service.shards > 1 and not set(roles) <= set(SHARDED):
        raise HorocastError(
            "--shard needs --role walker, embedder or forecaster: intake is not sharded"
        )
    history = (*values["history"], *values["more_history"])
    if history and not values["history"]:
        raise click.UsageError(f"Got unexpected extra argument ({history[0]})")
    if bool(history) != (values["cutover"] is not None):
        raise HorocastError("--history and --cutover go together")
    mappings = options.topic_mappings(values["events_topic"], values)
    for name in mappings:
        check_topic(name, "--events-topic")
    mappings = mappings or {f"{topics.prefix}.events": options.mapping_of(values)}

    from horocast.streams.events.times import parse_time_flag
    from horocast.streams.kafka.cluster import Cluster
    from horocast.streams.kafka.service import Service
    from horocast.streams.kafka.sources import Sources

    cutover = (
        parse_time_flag("--cutover", values["cutover"], settings.calendar, values["time_unit"])
        if history
        else None
    )
    sources = Sources(mappings, history, options.mapping_of(values | {"format": "json"}), cutover)
    return Service(settings, service, Cluster(connection, topics), values["state"], sources, roles)
