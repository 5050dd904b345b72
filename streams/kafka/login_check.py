"""One trial login, which says what is wrong in terms of the flags."""

import asyncio
import ssl
from concurrent.futures import ThreadPoolExecutor

from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection
from aiokafka.protocol.metadata import MetadataRequest

from horocast.streams.errors import HorocastError
from horocast.streams.kafka.connection import MSK, OAUTH, Connection, join_address

_CHECK_SECONDS = 8


def check_login(connection: Connection) -> None:
    if tokens := connection.kafka_python().get("sasl_oauth_token_provider"):
        tokens.token()
    # On a thread, so that the caller may be inside an event loop.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, _check(connection)).result()


async def _check(connection: Connection) -> None:
    advertised = await _greet_any(connection, connection.addresses())
    if not set(advertised) & set(connection.addresses()):
        try:
            await _greet_any(connection, advertised)
        except HorocastError as error:
            raise HorocastError(
                f"{connection.broker} answers, but its advertised.listeners sends clients to"
                f" an address that fails: {error}"
            ) from None


async def _greet_any(
    connection: Connection, addresses: list[tuple[str, int]]
) -> list[tuple[str, int]]:
    failure = HorocastError(f"{connection.broker} knows of no running broker")
    for greeting in asyncio.as_completed([_greet(connection, *address) for address in addresses]):
        try:
            return await greeting
        except HorocastError as error:
            failure = error
    raise failure


async def _greet(connection: Connection, host: str, port: int) -> list[tuple[str, int]]:
    """The addresses of the brokers that this one knows."""

    settings = connection.aiokafka()
    del settings["bootstrap_servers"]
    link = AIOKafkaConnection(host, port, **settings)
    reached = logged_in = False
    try:
        async with asyncio.timeout(_CHECK_SECONDS):
            (await asyncio.open_connection(host, port))[1].close()
            reached = True
            await link.connect()
            logged_in = True
            brokers = (await link.send(MetadataRequest([]))).brokers
            if not brokers and connection.sasl_mechanism in (OAUTH, MSK):
                raise PermissionError
            return [tuple(broker[1:3]) for broker in brokers]
    except Exception as error:
        if logged_in and connection.sasl_mechanism in (OAUTH, MSK):
            # The client takes the broker's objection for a welcome, and fails only afterwards.
            advice = (
                "the IAM policy"
                if connection.sasl_mechanism == MSK
                else "its issuer, audience and scope"
            )
            raise HorocastError(
                f"{join_address(host, port)} refused the token; check {advice}"
            ) from None
        raise HorocastError(
            _diagnose(connection, join_address(host, port), reached, error)
        ) from None
    finally:
        link.close()


def _diagnose(connection: Connection, address: str, reached: bool, error: Exception) -> str:

    if not reached:
        return f"nothing answers at the address {address}; check --broker, and that Kafka is up"
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"TLS failed: the certificate of {address} is not trusted ({error.verify_message});"
            " check --ssl-cafile, and that --broker has the name on the certificate"
        )
    if isinstance(error, errors.SaslAuthenticationFailed):
        return f"{address} refused the username {connection.sasl_username!r} or its password"
    if isinstance(error, errors.UnsupportedSaslMechanismError):
        return f"{address} does not offer --sasl-mechanism {connection.sasl_mechanism}"
    if isinstance(error, errors.IllegalSaslStateError):
        return f"{address} does not use SASL; check --security-protocol"
    if "SSL" not in connection.security_protocol:
        return (
            f"{address} does not answer as Kafka over {connection.security_protocol}: it may want"
            " TLS or SASL (--security-protocol), or be another program (--broker)"
        )
    if isinstance(error, OSError) and not isinstance(error, TimeoutError):
        return f"TLS failed: {address} does not seem to use it; check --security-protocol"
    wanted = "another" if connection.ssl_certfile else "a"
    return (
        f"{address} hung up or fell silent over TLS: it may want {wanted} client certificate"
        " (--ssl-certfile, --ssl-keyfile) or another --security-protocol"
    )
