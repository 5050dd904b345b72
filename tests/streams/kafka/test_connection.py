import asyncio
import logging
from dataclasses import replace

import pytest
from aiokafka import AIOKafkaProducer
from kafka import KafkaAdminClient, KafkaConsumer

from horocast.streams.errors import HorocastError
from horocast.streams.kafka.broker import free_port
from horocast.streams.kafka.connection import Connection

NO_SASL = {"sasl_mechanism": None, "sasl_username": None, "sasl_password_file": None}
NO_CERTIFICATE = {"ssl_certfile": None, "ssl_keyfile": None, "ssl_password": None}


def test_both_clients_work_over_mutual_tls_and_scram(secure_broker, prefix, caplog):
    caplog.set_level(logging.DEBUG)
    connection = secure_broker.connection

    async def produce():
        connection.check()
        settings = {"transactional_id": prefix, **connection.aiokafka()}
        async with AIOKafkaProducer(**settings) as producer, producer.transaction():
            await producer.send_and_wait(prefix, b"hello")

    admin = KafkaAdminClient(**connection.kafka_python())
    admin.create_topics({prefix: {"num_partitions": 1, "replication_factor": 1}})
    admin.close()
    asyncio.run(produce())
    consumer = KafkaConsumer(
        prefix,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        consumer_timeout_ms=30_000,
        **connection.kafka_python(),
    )
    assert next(consumer).value == b"hello"
    consumer.close()
    assert "-secret" not in caplog.text + repr(connection) + repr(connection.kafka_python())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sasl_password": "wrong", "sasl_password_file": None}, "'alice' or its password"),
        ({"sasl_mechanism": "PLAIN"}, "does not offer --sasl-mechanism PLAIN"),
        ({"ssl_cafile": None}, "TLS failed: the certificate .* is not trusted"),
        ({"ssl_cafile": "absent.crt"}, "TLS cannot use --ssl-cafile"),
        ({"ssl_password": None}, "the key's --ssl-password"),
        ({"sasl_password_file": "absent"}, "cannot read --sasl-password-file"),
        (NO_CERTIFICATE, "may want a client certificate"),
        ({"security_protocol": "SSL", **NO_SASL}, "--security-protocol"),
    ],
)
def test_check_says_what_is_wrong(secure_broker, change, message):
    with pytest.raises(HorocastError, match=message):
        replace(secure_broker.connection, **change).check()


def test_an_unknown_client_certificate_is_refused(secure_broker, certificates):
    files = {
        f"ssl_{k}file": str(certificates / f"stranger.{e}")
        for k, e in [("cert", "crt"), ("key", "key")]
    }
    with pytest.raises(HorocastError, match="another client certificate"):
        replace(secure_broker.connection, **files).check()


def test_check_notices_the_wrong_protocol(broker, secure_broker):
    with pytest.raises(HorocastError, match="may want TLS"):
        Connection(secure_broker.address).check()
    with pytest.raises(HorocastError, match="TLS failed"):
        Connection(broker.address, "SSL").check()
    with pytest.raises(HorocastError, match="does not use SASL"):
        Connection(broker.address, "SASL_PLAINTEXT", "SCRAM-SHA-256", "alice", "secret").check()


def test_one_good_address_is_enough(broker):
    closed = f"127.0.0.1:{free_port()}"
    Connection(f"{closed}, {broker.address}").check()
    with pytest.raises(HorocastError, match=f"nothing answers at the address {closed}"):
        Connection(closed).check()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"broker": "kafka://alice:secret@kafka:9092"}, "HOST:PORT"),
        ({"broker": "kafka:port"}, "HOST:PORT"),
        ({"security_protocol": "TLS"}, "is one of"),
        ({"ssl_cafile": "ca.crt"}, "needs --security-protocol SSL or SASL_SSL"),
        ({"security_protocol": "SSL", "sasl_password": "secret"}, "SASL_PLAINTEXT or SASL_SSL"),
        ({"security_protocol": "SASL_SSL"}, "--sasl-mechanism"),
        ({"security_protocol": "SASL_SSL", "sasl_mechanism": "PLAIN"}, "--sasl-username"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(HorocastError, match=message) as rejection:
        Connection(**settings)
    assert "secret" not in str(rejection.value)
