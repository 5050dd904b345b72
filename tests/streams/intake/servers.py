"""A real schema registry, PostgreSQL and Kafka Connect, each on loopback."""

import hashlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from benchmarks.harness.graphs import wait_for
from horocast.streams.kafka.broker import fetch_jars, find_java, free_port

POM = Path(__file__).with_name("pom.xml")
QUICK_JVM = ("-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xmx512m")


def jars():
    folder = fetch_jars().with_name(f"tests-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}")
    if not folder.is_dir():
        with tempfile.TemporaryDirectory(dir=folder.parent) as work:
            shutil.copy(POM, work)
            maven = "mvn -B -q dependency:copy-dependencies -DoutputDirectory=jars"
            subprocess.run(maven.split(), cwd=work, check=True)
            (archive,) = Path(work, "jars").glob("*.tar.gz")
            shutil.unpack_archive(archive, archive.with_name("registry"), filter="data")
            Path(work, "jars").rename(folder)
    return folder


@contextmanager
def running(command, log, port, stop=signal.SIGKILL, **options):
    """A process, once it listens."""

    def listens():
        assert process.poll() is None, log.read_text()[-3000:]
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with (
        log.open("w") as out,
        subprocess.Popen(command, stdout=out, stderr=out, **options) as process,
    ):
        try:
            wait_for(listens)
            yield process
        finally:
            process.send_signal(stop)


@contextmanager
def schema_registry(folder):
    """Apicurio, in memory. Yields the URL of its Confluent API."""
    (runner,), port = jars().glob("registry/*-runner.jar"), free_port()
    listen = ("-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}")
    with running(
        [find_java(), *QUICK_JVM, *listen, "-jar", runner], folder / "log", port, cwd=folder
    ):
        yield f"http://127.0.0.1:{port}/apis/ccompat/v6"


class Postgres:
    def __init__(self, programs):
        self.port, self._programs = free_port(), programs

    def sql(self, statements):
        """The rows of the result, as tuples of text."""
        psql = [self._programs / "psql", f"postgresql://postgres@127.0.0.1:{self.port}", "-XqAt"]
        done = subprocess.run(
            [*psql, "-v", "ON_ERROR_STOP=1"], input=statements, capture_output=True, text=True
        )
        assert not done.returncode, done.stderr
        return [tuple(line.split("|")) for line in done.stdout.splitlines()]


@contextmanager
def postgres(log):
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if not found:
        pytest.skip("PostgreSQL is not installed")
    programs = Path(found).resolve().parent
    database = Postgres(programs)
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder}
        if os.geteuid() == 0:  # which PostgreSQL will not run as
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        initdb = [
            programs / "initdb",
            "-Upostgres",
            "-Atrust",
            "-EUTF8",
            "--locale=C",
            "-N",
            folder,
        ]
        subprocess.run(initdb, check=True, capture_output=True, **options)
        server = [programs / "postgres", "-D", folder, "-F", "-h127.0.0.1", f"-p{database.port}"]
        server += ["--wal_level=logical", "--unix_socket_directories="]
        with running(server, log, database.port, signal.SIGQUIT, **options):
            wait_for(lambda: "ready to accept" in log.read_text())
            yield database


@contextmanager
def kafka_connect(folder, broker, connectors):
    """A standalone worker that runs these connectors, with JSON for keys and values."""
    port, converter = free_port(), "org.apache.kafka.connect.json.JsonConverter"
    worker = {
        "bootstrap.servers": broker,
        "key.converter": converter,
        "value.converter": converter,
        "offset.storage.file.filename": folder / "offsets",
        "listeners": f"http://127.0.0.1:{port}",
        "plugin.discovery": "service_load",
    }
    files = [folder / f"{number}.properties" for number in range(len(connectors) + 1)]
    for file, properties in zip(files, [worker, *connectors], strict=True):
        file.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    java = [find_java(), *QUICK_JVM, "-cp", jars() / "*"]
    command = [*java, "org.apache.kafka.connect.cli.ConnectStandalone", *files]
    with running(command, folder / "connect.log", port, cwd=folder):
        yield
