import socket

import pytest
from kafka import KafkaConsumer, KafkaProducer

from horocast.streams.errors import HorocastError
from horocast.streams.kafka.broker import LocalBroker, free_port
from horocast.streams.kafka.connection import Connection
from horocast.streams.kafka.java import fetch_jars, find_java


def test_records_outlive_a_kill(kafka_installed, tmp_path):
    with LocalBroker(0, tmp_path / "São Paulo, 1") as broker:
        producer = KafkaProducer(bootstrap_servers=broker.address)
        producer.send("kept", b"one").get(30)
        producer.close()
        broker.kill()
        with pytest.raises(HorocastError, match="nothing answers"):
            Connection(broker.address).check()
        broker.start()
        consumer = KafkaConsumer(
            "kept",
            bootstrap_servers=broker.address,
            auto_offset_reset="earliest",
            consumer_timeout_ms=30_000,
        )
        assert next(consumer).value == b"one"
        consumer.close()
    assert free_port(broker.port) == broker.port


def test_a_bad_property_is_reported(kafka_installed, tmp_path):
    with pytest.raises(HorocastError, match=r"num\.partitions"):
        LocalBroker(0, tmp_path, properties={"num.partitions": "many"}).start()


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(HorocastError, match=f"port {port} is in use"):
            LocalBroker(port, tmp_path).start()


def test_missing_tools_are_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    with pytest.raises(HorocastError, match="needs Java 17"):
        find_java()
    with pytest.raises(HorocastError, match="needs Maven"):
        fetch_jars()
    (tmp_path / "java").write_text("#!/bin/sh\necho 'openjdk version \"11.0.2\"' >&2\n")
    (tmp_path / "java").chmod(0o755)
    with pytest.raises(HorocastError, match="is older"):
        find_java()


def test_a_failed_fetch_leaves_nothing(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "mvn").write_text("#!/bin/sh\n/bin/mkdir jars\necho offline\nexit 1\n")
    (tmp_path / "mvn").chmod(0o755)
    with pytest.raises(HorocastError, match="could not fetch Apache Kafka: offline"):
        fetch_jars()
    assert not list((tmp_path / "horocast").iterdir())
