"""How a schema registry is reached."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from horocast.streams.credentials import flag, optional
from horocast.streams.errors import HorocastError


@dataclass(frozen=True)
class RegistrySettings:
    schema_registry: str | None = optional(
        "The URL of a schema registry, for Avro, Protobuf and JSON Schema records"
    )
    schema_registry_username: str | None = optional("The user or API key to log in to it with")
    schema_registry_password: str | None = optional("Its password (safer in a file)", secret=True)
    schema_registry_password_file: str | None = optional("A file that holds its password")
    schema_registry_cafile: str | None = optional("PEM certificates to trust for the registry")
    schema_registry_certfile: str | None = optional("This client's PEM certificate, for mutual TLS")
    schema_registry_keyfile: str | None = optional("Its PEM key, unless that is in the same file")

    def __post_init__(self) -> None:
        given = [name for name, value in vars(self).items() if value]
        if not given:
            return
        if not self.schema_registry:
            raise HorocastError(f"{flag(given[0])} needs --schema-registry")
        # The URL is not shown, as it may hold a password.
        if "@" in self.schema_registry:
            raise HorocastError(
                "--schema-registry takes no login in its URL; give --schema-registry-username"
                " and --schema-registry-password-file"
            )
        try:
            url = urlsplit(self.schema_registry)
            sound = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            sound = False
        if not sound:
            raise HorocastError("--schema-registry is a URL, such as http://registry:8081")
        tls = [name for name in given if name.endswith(("cafile", "certfile", "keyfile"))]
        if tls and url.scheme != "https":
            raise HorocastError(f"{flag(tls[0])} needs an https:// address for --schema-registry")
        if self.schema_registry_keyfile and not self.schema_registry_certfile:
            raise HorocastError("--schema-registry-keyfile needs --schema-registry-certfile")
        if sum("password" in name for name in given) != bool(self.schema_registry_username):
            raise HorocastError(
                "--schema-registry-username goes with one of --schema-registry-password"
                " and --schema-registry-password-file"
            )
