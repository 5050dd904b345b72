"""A real single-node Apache Kafka on loopback, for trying Horocast and for its tests."""

import hashlib
import json
import logging
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from horocast.streams.errors import HorocastError

HOST = "127.0.0.1"
_POM = Path(__file__).with_name("pom.xml")
_START_SECONDS, _STOP_SECONDS = 120, 30
_READY = b"Kafka Server started"

# A small broker beside the service gains nothing from compiler and collector threads.
_JVM = (
    "-Xms128m",
    "-Xmx1g",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)
_SINGLE_NODE = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "offsets.topic.num.partitions": "1",
    "offsets.topic.replication.factor": "1",
    "transaction.state.log.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "group.initial.rebalance.delay.ms": "0",
    # After a kill, the broker cannot register again until its old session has run out.
    "broker.session.timeout.ms": "2000",
    "broker.heartbeat.interval.ms": "500",
    "log.cleaner.dedupe.buffer.size": str(32 * 2**20),
    "num.network.threads": "2",
    "num.io.threads": "2",
    "background.threads": "2",
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Security:
    """TLS for the clients' listener; with a user SCRAM too, and with `mutual` client certificates.

    `keystore` is a PEM file with the broker's PKCS #8 key and its certificate for 127.0.0.1.
    """

    keystore: Path
    cafile: Path
    username: str | None = None
    password: str = field(default="", repr=False)
    mutual: bool = False

    def properties(self) -> dict[str, str]:
        protocol = "SASL_SSL" if self.username else "SSL"
        properties = {
            "listener.security.protocol.map": f"CLIENTS:{protocol},CONTROLLER:PLAINTEXT",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": str(self.keystore.resolve()),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": str(self.cafile.resolve()),
            "listener.name.clients.ssl.client.auth": "required" if self.mutual else "none",
        }
        if self.username:
            properties["sasl.enabled.mechanisms"] = "SCRAM-SHA-256"
            properties["sasl.mechanism.inter.broker.protocol"] = "SCRAM-SHA-256"
            properties["listener.name.clients.scram-sha-256.sasl.jaas.config"] = (
                "org.apache.kafka.common.security.scram.ScramLoginModule required"
                f" username={json.dumps(self.username)} password={json.dumps(self.password)};"
            )
        return properties


class LocalBroker:
    """Keeps its data and `broker.log` in `directory`. Port 0 means any free port."""

    def __init__(
        self,
        port: int,
        directory: str | Path,
        secure: Security | None = None,
        properties: dict[str, str] | None = None,
    ) -> None:
        self.port = port or free_port()
        self.address = f"{HOST}:{self.port}"
        self.directory = Path(directory)
        self._secure, self._properties = secure, properties or {}
        self._log = self.directory / "broker.log"
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> Self:
        """Return once the broker accepts clients."""
        if self._process and self._process.poll() is None:
            return self
        free_port(self.port)
        java = [find_java(), *_JVM, "-cp", str(fetch_jars() / "*")]
        try:
            self._configure()
            if not (self.directory / "data" / "meta.properties").exists():
                self._launch([*java, "kafka.tools.StorageTool", *self._format_arguments()])
                if self.wait():
                    raise self._failure("could not format its folder")
            self._launch([*java, "kafka.Kafka", "server.properties"])
            self._await_ready()
        except OSError as error:
            raise HorocastError(f"the broker cannot use {self.directory}: {error}") from None
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            try:
                self._process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                self.kill()

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def wait(self) -> int:
        """Block until the broker exits, and give its exit status."""
        return self._process.wait() if self._process else 0

    def _configure(self) -> None:
        controller = f"{HOST}:{free_port()}"
        properties = {
            **_SINGLE_NODE,
            "listener.security.protocol.map": "CLIENTS:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "advertised.listeners": f"CLIENTS://{self.address}",
            **(self._secure.properties() if self._secure else {}),
            **self._properties,
            "listeners": f"CLIENTS://{self.address},CONTROLLER://{controller}",
            "inter.broker.listener.name": "CLIENTS",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": "data",
        }
        self.directory.mkdir(parents=True, exist_ok=True)
        path = self.directory / "server.properties"
        path.touch(0o600)
        # Java's properties files take JSON's escapes.
        path.write_text("".join(f"{k}={json.dumps(str(v))[1:-1]}\n" for k, v in properties.items()))

    def _format_arguments(self) -> list[str]:
        arguments = [
            "format",
            "--config",
            "server.properties",
            "--cluster-id",
            uuid.uuid4().hex[:22],
        ]
        if self._secure and self._secure.username:
            user = f"name={self._secure.username},password={self._secure.password}"
            arguments += ["--add-scram", f"SCRAM-SHA-256=[{user}]"]
        return arguments

    def _launch(self, command: list[str]) -> None:
        # Ctrl-C must not reach the broker while its clients are still finishing their work.
        deaf = ["/bin/sh", "-c", 'trap "" INT; exec "$@"', "sh", *command]
        with self._log.open("ab") as output:
            self._logged_from = output.tell()
            self._process = subprocess.Popen(
                deaf, cwd=self.directory, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    def _await_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while _READY not in self._output():
            if self._process is None or self._process.poll() is not None:
                raise self._failure("exited as it started")
            if time.monotonic() > deadline:
                raise self._failure(f"did not start in {_START_SECONDS} s")
            time.sleep(0.05)

    def _output(self) -> bytes:
        with self._log.open("rb") as output:
            output.seek(self._logged_from)
            return output.read()

    def _failure(self, what: str) -> HorocastError:
        cause = re.search(r"\w+(?:Exception|Error): (.+)", self._output().decode(errors="replace"))
        return HorocastError(f"Kafka {what}{f': {cause[1]}' if cause else ''} (see {self._log})")


def free_port(port: int = 0) -> int:
    """This port if it is free, or for 0 any free one."""
    try:
        with socket.create_server((HOST, port)) as server:
            return int(server.getsockname()[1])
    except (OSError, OverflowError):
        raise HorocastError(
            f"port {port} is in use or not allowed; choose another --port"
        ) from None


def find_java() -> str:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    said = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    version = re.search(r'version "(\d+)', said)
    if not java or not version or int(version[1]) < 17:
        found = f"{java} is older" if version else f"{'JAVA_HOME' if home else 'PATH'} has none"
        raise HorocastError(
            f"the local broker needs Java 17 or later, and {found}; install it"
            " (`apt install default-jre-headless` or `brew install openjdk`)"
        )
    return java


def fetch_jars() -> Path:
    """The folder of Kafka's jars, which Maven fills on first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "horocast"
    jars = cache / f"kafka-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:12]}"
    if jars.is_dir():
        return jars
    maven = shutil.which("mvn")
    if not maven:
        raise HorocastError(
            "the local broker needs Maven (mvn) to fetch Apache Kafka once; install it"
            " (`apt install maven` or `brew install maven`)"
        )
    log.warning("Fetching Apache Kafka with Maven, once, into %s", jars)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as work:
            shutil.copy(_POM, work)
            command = [maven, "-B", "-q", "dependency:copy-dependencies", "-DoutputDirectory=jars"]
            done = subprocess.run(command, cwd=work, capture_output=True, text=True)
            if done.returncode:
                said = (done.stdout + done.stderr).strip().partition("\n")[0]
                raise HorocastError(f"Maven could not fetch Apache Kafka: {said}")
            Path(work, "jars").rename(jars)
    except OSError as error:
        # Another process may have fetched them meanwhile.
        if not jars.is_dir():
            raise HorocastError(f"cannot keep Kafka's jars in {cache}: {error}") from None
    return jars
