"""Fixtures for tests on a real Apache Kafka, which they start themselves."""

import os
import shutil
import subprocess
import uuid
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from horocast.cli import horocast
from horocast.streams.errors import HorocastError
from horocast.streams.kafka.broker import LocalBroker, Security
from horocast.streams.kafka.connection import Connection
from horocast.streams.kafka.java import fetch_jars, find_java


def _refuse_skips(report):
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"in CI a skip is a failure: {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _refuse_skips((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _refuse_skips((yield))


@pytest.fixture(scope="session")
def kafka_installed():
    """For tests that start a LocalBroker of their own, to kill it for instance."""
    try:
        find_java()
    except HorocastError as error:
        pytest.skip(str(error))
    try:
        fetch_jars()
    except HorocastError as error:
        if shutil.which("mvn"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def broker(kafka_installed, tmp_path_factory):
    """One running LocalBroker for all tests; `broker.address` is its HOST:PORT."""
    with LocalBroker(0, tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture
def prefix():
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """A folder of NAME.crt and NAME.key: `ca` signs `broker` and `client`, but not `stranger`."""
    if not shutil.which("openssl"):
        pytest.skip("making certificates needs openssl")
    folder = tmp_path_factory.mktemp("certificates")
    leaf = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE"
    for name, options in {
        "ca": "-nodes -addext keyUsage=keyCertSign",
        "stranger": "-nodes",
        "broker": f"-nodes {leaf} -addext subjectAltName=IP:127.0.0.1",
        "client": f"-passout pass:key-secret {leaf}",
    }.items():
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -days 2"
            f" -subj /CN={name} -keyout {name}.key -out {name}.crt {options}"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    pair = (folder / "broker.key").read_text() + (folder / "broker.crt").read_text()
    (folder / "broker.pem").write_text(pair)
    return folder


@pytest.fixture(scope="session")
def secure_broker(kafka_installed, certificates, tmp_path_factory):
    """A broker that wants mutual TLS and SCRAM, with a `connection` and `flags` that reach it."""
    password = "scram-secret"
    (certificates / "password").write_text(password + "\n")
    security = Security(
        certificates / "broker.pem", certificates / "ca.crt", "alice", password, mutual=True
    )
    with LocalBroker(0, tmp_path_factory.mktemp("secure-kafka"), security) as running:
        settings = {
            "broker": running.address,
            "security_protocol": "SASL_SSL",
            "sasl_mechanism": "SCRAM-SHA-256",
            "sasl_username": "alice",
            "sasl_password_file": str(certificates / "password"),
            "ssl_cafile": str(certificates / "ca.crt"),
            "ssl_certfile": str(certificates / "client.crt"),
            "ssl_keyfile": str(certificates / "client.key"),
            "ssl_password": "key-secret",
        }
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
        yield SimpleNamespace(
            address=running.address, connection=Connection(**settings), flags=flags
        )


@pytest.fixture
def cli():
    """Runs a command in this process, and gives what it printed. Its errors are raised."""

    def run(*arguments, **options):
        arguments = list(map(str, arguments))
        result = CliRunner().invoke(horocast, arguments, catch_exceptions=False, **options)
        assert result.exit_code == 0, result.output
        return result

    return run
