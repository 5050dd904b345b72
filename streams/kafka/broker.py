"""A real single-node Apache Kafka on loopback, for trying Horocast and for its tests."""

import json
import re
import socket
import subprocess
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from horocast.streams.errors import HorocastError
from horocast.streams.kafka.java import fetch_jars, find_java

HOST = "127.0.0.1"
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


class Quorum(NamedTuple):
    """A broker's place in a cluster. Its members must be started at the same time."""

    cluster_id: str
    controller_ports: list[int]
    node: int = 1  # counted from 1


class LocalBroker:
    """Keeps its data and `broker.log` in `directory`. Port 0 means any free port."""

    def __init__(
        self,
        port: int,
        directory: str | Path,
        secure: Security | None = None,
        properties: dict[str, str] | None = None,
        quorum: Quorum | None = None,
    ) -> None:
        self._quorum = quorum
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
        _, ports, node = self._quorum or Quorum("", [free_port()])
        voters = [f"{number}@{HOST}:{port}" for number, port in enumerate(ports, 1)]
        properties = {
            **_SINGLE_NODE,
            "listener.security.protocol.map": "CLIENTS:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "advertised.listeners": f"CLIENTS://{self.address}",
            **(self._secure.properties() if self._secure else {}),
            **self._properties,
            "listeners": f"CLIENTS://{self.address},CONTROLLER://{HOST}:{ports[node - 1]}",
            "node.id": node,
            "inter.broker.listener.name": "CLIENTS",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(voters),
            "log.dirs": "data",
        }
        self.directory.mkdir(parents=True, exist_ok=True)
        path = self.directory / "server.properties"
        path.touch(0o600)
        # Java's properties files take JSON's escapes.
        path.write_text("".join(f"{k}={json.dumps(str(v))[1:-1]}\n" for k, v in properties.items()))

    def _format_arguments(self) -> list[str]:
        cluster_id = self._quorum.cluster_id if self._quorum else uuid.uuid4().hex[:22]
        arguments = ["format", "--config", "server.properties", "--cluster-id", cluster_id]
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
