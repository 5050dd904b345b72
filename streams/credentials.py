"""Passwords and certificates, for Kafka and for a schema registry."""

from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from horocast.streams.errors import HorocastError

if TYPE_CHECKING:
    import ssl


class Secret(str):
    """Stays hidden when a client logs its settings."""

    def __repr__(self) -> str:
        return "'***'"


def optional(help: str, **more: Any) -> Any:
    return field(default=None, repr=not more.get("secret"), metadata={"help": help, **more})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def read_secret(settings: object, name: str) -> Secret:
    """The setting `name`, or what is in the file that the setting `name`_file gives."""
    path = getattr(settings, f"{name}_file", None)
    if not path:
        return Secret(getattr(settings, name, None) or "")
    try:
        return Secret(Path(path).read_text("utf-8-sig").rstrip("\r\n"))
    except (OSError, UnicodeError):
        raise HorocastError(f"cannot read {flag(name)}-file {path} as text") from None


def tls_context(settings: object, prefix: str, password: str = "") -> "ssl.SSLContext":
    """From the settings `prefix`_cafile, `prefix`_certfile and `prefix`_keyfile."""
    import ssl

    cafile, certfile, keyfile = (
        getattr(settings, f"{prefix}_{name}") for name in ("cafile", "certfile", "keyfile")
    )
    try:
        context = ssl.create_default_context(cafile=cafile)
    except OSError as error:
        raise HorocastError(f"TLS cannot use {flag(prefix)}-cafile {cafile}: {error}") from None
    if certfile:
        try:
            # With None for a password, OpenSSL would prompt for one.
            context.load_cert_chain(certfile, keyfile, password)
        except OSError as error:
            locked = "the key's --ssl-password" if prefix == "ssl" else "that it has no password"
            raise HorocastError(
                f"TLS cannot use {flag(prefix)}-certfile {certfile} ({error.strerror});"
                f" check it, {flag(prefix)}-keyfile and {locked}"
            ) from None
    return context
