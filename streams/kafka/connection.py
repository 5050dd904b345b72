"""How every client reaches Kafka, under Kafka's own setting names."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from horocast.streams.errors import HorocastError

if TYPE_CHECKING:
    import ssl

PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_DEFAULT_PORT = 9092
_CHECK_SECONDS = 8


class _Secret(str):
    """Stays hidden when a client logs its settings."""

    def __repr__(self) -> str:
        return "'***'"


def _optional(help: str, **more: Any) -> Any:
    return field(default=None, repr=not more.get("secret"), metadata={"help": help, **more})


@dataclass(frozen=True)
class Connection:
    broker: str = field(
        default="localhost:9092", metadata={"help": "Kafka's HOST:PORT, or several with commas"}
    )
    security_protocol: str = field(
        default="PLAINTEXT", metadata={"help": "How to talk to Kafka", "choices": PROTOCOLS}
    )
    sasl_mechanism: str | None = _optional("How to log in, with SASL", choices=MECHANISMS)
    sasl_username: str | None = _optional("The user to log in as")
    sasl_password: str | None = _optional("Its password (safer in a file)", secret=True)
    sasl_password_file: str | None = _optional("A file that holds its password")
    ssl_cafile: str | None = _optional("PEM certificates to trust, instead of the system's")
    ssl_certfile: str | None = _optional("This client's PEM certificate, for mutual TLS")
    ssl_keyfile: str | None = _optional("Its PEM key, unless that is in the same file")
    ssl_password: str | None = _optional("The key's password (safer in a file)", secret=True)
    ssl_password_file: str | None = _optional("A file that holds the key's password")

    def __post_init__(self) -> None:
        self._addresses()
        if self.security_protocol not in PROTOCOLS:
            raise HorocastError(f"--security-protocol is one of {', '.join(PROTOCOLS)}")
        # Ignoring these would send in the clear what the user meant to protect.
        for kind in ("ssl", "sasl"):
            given = [name for name, value in vars(self).items() if name.startswith(kind) and value]
            if given and kind.upper() not in self.security_protocol:
                fitting = " or ".join(name for name in PROTOCOLS if kind.upper() in name)
                raise HorocastError(f"{_flag(given[0])} needs --security-protocol {fitting}")
            if {f"{kind}_password", f"{kind}_password_file"} <= set(given):
                raise HorocastError(f"give --{kind}-password or --{kind}-password-file, not both")
        if self.ssl_keyfile and not self.ssl_certfile:
            raise HorocastError("--ssl-keyfile needs --ssl-certfile")
        if self._sasl and self.sasl_mechanism not in MECHANISMS:
            raise HorocastError(f"SASL needs --sasl-mechanism, one of {', '.join(MECHANISMS)}")
        if self._sasl and not (
            self.sasl_username and (self.sasl_password or self.sasl_password_file)
        ):
            raise HorocastError(
                "SASL needs --sasl-username, and --sasl-password or --sasl-password-file"
            )

    def aiokafka(self) -> dict[str, Any]:
        """Keyword arguments for any aiokafka client."""
        servers = [_join(host, port) for host, port in self._addresses()]
        return {"bootstrap_servers": servers, **self._security()}

    def kafka_python(self) -> dict[str, Any]:
        """Keyword arguments for any kafka-python client, which spells them as aiokafka does."""
        return self.aiokafka()

    def check(self) -> None:
        """Connect and log in once. The clients' own errors would not say what is wrong."""
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        # On a thread, so that the caller may be inside an event loop.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(asyncio.run, self._check()).result()

    async def _check(self) -> None:
        advertised = await self._greet_any(self._addresses())
        if not set(advertised) & set(self._addresses()):
            try:
                await self._greet_any(advertised)
            except HorocastError as error:
                raise HorocastError(
                    f"{self.broker} answers, but its advertised.listeners sends clients to"
                    f" an address that fails: {error}"
                ) from None

    async def _greet_any(self, addresses: list[tuple[str, int]]) -> list[tuple[str, int]]:
        import asyncio

        failure = HorocastError(f"{self.broker} knows of no running broker")
        for greeting in asyncio.as_completed([self._greet(*address) for address in addresses]):
            try:
                return await greeting
            except HorocastError as error:
                failure = error
        raise failure

    async def _greet(self, host: str, port: int) -> list[tuple[str, int]]:
        """The addresses of the brokers that this one knows."""
        import asyncio

        from aiokafka.conn import AIOKafkaConnection
        from aiokafka.protocol.metadata import MetadataRequest

        link = AIOKafkaConnection(host, port, **self._security())
        reached = False
        try:
            async with asyncio.timeout(_CHECK_SECONDS):
                (await asyncio.open_connection(host, port))[1].close()
                reached = True
                await link.connect()
                return [
                    tuple(broker[1:3]) for broker in (await link.send(MetadataRequest([]))).brokers
                ]
        except Exception as error:
            raise HorocastError(self._diagnose(_join(host, port), reached, error)) from None
        finally:
            link.close()

    def _diagnose(self, address: str, reached: bool, error: Exception) -> str:
        import ssl

        from aiokafka import errors

        if not reached:
            return f"nothing answers at the address {address}; check --broker, and that Kafka is up"
        if isinstance(error, ssl.SSLCertVerificationError):
            return (
                f"TLS failed: the certificate of {address} is not trusted ({error.verify_message});"
                " check --ssl-cafile, and that --broker has the name on the certificate"
            )
        if isinstance(error, errors.SaslAuthenticationFailed):
            return f"{address} refused the username {self.sasl_username!r} or its password"
        if isinstance(error, errors.UnsupportedSaslMechanismError):
            return f"{address} does not offer --sasl-mechanism {self.sasl_mechanism}"
        if isinstance(error, errors.IllegalSaslStateError):
            return f"{address} does not use SASL; check --security-protocol"
        if "SSL" not in self.security_protocol:
            return (
                f"{address} does not answer as Kafka over {self.security_protocol}: it may want"
                " TLS or SASL (--security-protocol), or be another program (--broker)"
            )
        if isinstance(error, OSError) and not isinstance(error, TimeoutError):
            return f"TLS failed: {address} does not seem to use it; check --security-protocol"
        wanted = "another" if self.ssl_certfile else "a"
        return (
            f"{address} hung up or fell silent over TLS: it may want {wanted} client certificate"
            " (--ssl-certfile, --ssl-keyfile) or another --security-protocol"
        )

    @property
    def _sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    def _addresses(self) -> list[tuple[str, int]]:
        addresses = []
        for text in map(str.strip, self.broker.split(",")):
            bare = ":" not in text or text.endswith("]")
            host, _, port = (f"{text}:{_DEFAULT_PORT}" if bare else text).rpartition(":")
            if not host or set(host) & set("/@ ") or not port.isdecimal() or int(port) >= 2**16:
                # The text is not shown, as a URL may hold a password.
                raise HorocastError("--broker is an address HOST:PORT, or several with commas")
            addresses.append((host.strip("[]"), int(port)))
        return addresses

    def _security(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"security_protocol": self.security_protocol}
        if "SSL" in self.security_protocol:
            settings["ssl_context"] = self._context()
        if self._sasl:
            settings["sasl_mechanism"] = self.sasl_mechanism
            settings["sasl_plain_username"] = self.sasl_username
            settings["sasl_plain_password"] = self._secret("sasl_password")
        return settings

    def _context(self) -> "ssl.SSLContext":
        import ssl

        try:
            context = ssl.create_default_context(cafile=self.ssl_cafile)
        except OSError as error:
            raise HorocastError(f"TLS cannot use --ssl-cafile {self.ssl_cafile}: {error}") from None
        if self.ssl_certfile:
            try:
                # With no password at all, OpenSSL would prompt for one.
                password = self._secret("ssl_password")
                context.load_cert_chain(self.ssl_certfile, self.ssl_keyfile, password)
            except OSError as error:
                raise HorocastError(
                    f"TLS cannot use --ssl-certfile {self.ssl_certfile} ({error.strerror});"
                    " check it, --ssl-keyfile and the key's --ssl-password"
                ) from None
        return context

    def _secret(self, name: str) -> _Secret:
        path = getattr(self, f"{name}_file")
        if not path:
            return _Secret(getattr(self, name) or "")
        try:
            return _Secret(Path(path).read_text("utf-8-sig").rstrip("\r\n"))
        except (OSError, UnicodeError):
            raise HorocastError(f"cannot read {_flag(name)}-file {path} as text") from None


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
