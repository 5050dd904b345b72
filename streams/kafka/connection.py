"""How every client reaches Kafka, under Kafka's own setting names."""

import os
import re
from dataclasses import dataclass, field
from typing import Any

from horocast.streams.credentials import flag, optional, read_secret, tls_context
from horocast.streams.errors import HorocastError

PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
OAUTH, MSK = "OAUTHBEARER", "AWS_MSK_IAM"
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", OAUTH, MSK)
_DEFAULT_PORT = 9092


@dataclass(frozen=True)
class Connection:
    broker: str = field(
        default="localhost:9092", metadata={"help": "Kafka's HOST:PORT, or several with commas"}
    )
    security_protocol: str = field(
        default="PLAINTEXT", metadata={"help": "How to talk to Kafka", "choices": PROTOCOLS}
    )
    sasl_mechanism: str | None = optional("How to log in, with SASL", choices=MECHANISMS)
    sasl_username: str | None = optional("The user to log in as")
    sasl_password: str | None = optional("Its password (safer in a file)", secret=True)
    sasl_password_file: str | None = optional("A file that holds its password")
    sasl_token_url: str | None = optional(
        "With OAUTHBEARER, the token endpoint; the username and password are the client's"
    )
    sasl_token_scope: str | None = optional("The scope to ask it for")
    sasl_token_file: str | None = optional("Or a file that holds a token, read at each login")
    sasl_extensions: str | None = optional("NAME=VALUE,... to send with the token")
    sasl_aws_region: str | None = optional("With AWS_MSK_IAM, if --broker does not show it")
    ssl_cafile: str | None = optional("PEM certificates to trust, instead of the system's")
    ssl_certfile: str | None = optional("This client's PEM certificate, for mutual TLS")
    ssl_keyfile: str | None = optional("Its PEM key, unless that is in the same file")
    ssl_password: str | None = optional("The key's password (safer in a file)", secret=True)
    ssl_password_file: str | None = optional("A file that holds the key's password")

    def __post_init__(self) -> None:
        self.addresses()
        if self.security_protocol not in PROTOCOLS:
            raise HorocastError(f"--security-protocol is one of {', '.join(PROTOCOLS)}")
        # Ignoring these would send in the clear what the user meant to protect.
        for kind in ("ssl", "sasl"):
            given = [name for name, value in vars(self).items() if name.startswith(kind) and value]
            if given and kind.upper() not in self.security_protocol:
                fitting = " or ".join(name for name in PROTOCOLS if kind.upper() in name)
                raise HorocastError(f"{flag(given[0])} needs --security-protocol {fitting}")
            if {f"{kind}_password", f"{kind}_password_file"} <= set(given):
                raise HorocastError(f"give --{kind}-password or --{kind}-password-file, not both")
        if self.ssl_keyfile and not self.ssl_certfile:
            raise HorocastError("--ssl-keyfile needs --ssl-certfile")
        if self.uses_sasl:
            self._check_login()

    def _check_login(self) -> None:
        mechanism = self.sasl_mechanism
        if mechanism not in MECHANISMS:
            raise HorocastError(f"SASL needs --sasl-mechanism, one of {', '.join(MECHANISMS)}")
        for start, needed in (("sasl_token", OAUTH), ("sasl_ext", OAUTH), ("sasl_aws", MSK)):
            given = [name for name, value in vars(self).items() if name.startswith(start) and value]
            if given and mechanism != needed:
                raise HorocastError(f"{flag(given[0])} needs --sasl-mechanism {needed}")
        if mechanism == MSK:
            if self.security_protocol != "SASL_SSL":
                raise HorocastError(f"{MSK} needs --security-protocol SASL_SSL")
            self.aws_region()
        elif mechanism == OAUTH and bool(self.sasl_token_url) == bool(self.sasl_token_file):
            raise HorocastError(f"{OAUTH} needs one of --sasl-token-url and --sasl-token-file")
        elif self.sasl_token_url and not re.fullmatch(r"https?://[^@\s]+", self.sasl_token_url):
            raise HorocastError("--sasl-token-url is an https:// address with no login in it")
        elif not self.sasl_token_file and not (
            self.sasl_username and (self.sasl_password or self.sasl_password_file)
        ):
            raise HorocastError(
                "SASL needs --sasl-username, and --sasl-password or --sasl-password-file"
            )
        self.extensions()

    def aiokafka(self) -> dict[str, Any]:
        """Keyword arguments for any aiokafka client."""
        settings = self.kafka_python()
        if tokens := settings.get("sasl_oauth_token_provider"):
            from horocast.streams.kafka.tokens import AsyncTokens

            settings["sasl_oauth_token_provider"] = AsyncTokens(tokens)
        return settings

    def kafka_python(self) -> dict[str, Any]:
        """Keyword arguments for any kafka-python client."""
        servers = [join_address(host, port) for host, port in self.addresses()]
        settings: dict[str, Any] = {"bootstrap_servers": servers}
        settings["security_protocol"] = self.security_protocol
        if "SSL" in self.security_protocol:
            settings["ssl_context"] = tls_context(self, "ssl", read_secret(self, "ssl_password"))
        if self.sasl_mechanism in (OAUTH, MSK):
            from horocast.streams.kafka.tokens import tokens_for

            settings |= {"sasl_mechanism": OAUTH, "sasl_oauth_token_provider": tokens_for(self)}
        elif self.uses_sasl:
            settings["sasl_mechanism"] = self.sasl_mechanism
            settings["sasl_plain_username"] = self.sasl_username
            settings["sasl_plain_password"] = read_secret(self, "sasl_password")
        return settings

    def check(self) -> None:
        """Connect and log in once. The clients' own errors would not say what is wrong."""
        from horocast.streams.kafka.login_check import check_login

        check_login(self)

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    def extensions(self) -> dict[str, str]:
        pairs = [pair.strip() for pair in (self.sasl_extensions or "").split(",") if pair]
        if not all(re.fullmatch(r"[A-Za-z]+=[ -~]+", pair) for pair in pairs):
            raise HorocastError("--sasl-extensions takes NAME=VALUE,..., with names of letters")
        return dict(pair.split("=", 1) for pair in pairs)

    def aws_region(self) -> str:
        in_name = re.search(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com", self.broker)
        region = self.sasl_aws_region or (in_name and in_name[1]) or os.environ.get("AWS_REGION")
        if not region:
            raise HorocastError(f"{MSK} needs --sasl-aws-region, as --broker does not show it")
        return region

    def addresses(self) -> list[tuple[str, int]]:
        addresses = []
        for text in map(str.strip, self.broker.split(",")):
            bare = ":" not in text or text.endswith("]")
            host, _, port = (f"{text}:{_DEFAULT_PORT}" if bare else text).rpartition(":")
            if not host or set(host) & set("/@ ") or not port.isdecimal() or int(port) >= 2**16:
                # The text is not shown, as a URL may hold a password.
                raise HorocastError("--broker is an address HOST:PORT, or several with commas")
            addresses.append((host.strip("[]"), int(port)))
        return addresses


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
