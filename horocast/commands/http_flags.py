"""The HTTP flags that `serve` and `demo` share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from horocast.commands.options import option, stack
from horocast.streams.errors import HorocastError
from horocast.web import DEFAULT_ADDRESS

http_options: Callable[[Any], Any] = stack(
    option(
        "--http",
        metavar="HOST:PORT",
        help=f"Metrics, probes and the page.  [default: {DEFAULT_ADDRESS}]",
    ),
    option("--http-token", help="The page's password, needed off loopback (safer in a file)."),
    option("--http-token-file", metavar="FILE", help="A file that holds it."),
)


def token_of(values: dict[str, Any]) -> str | None:
    token: str | None = values["http_token"]
    if path := values["http_token_file"]:
        if token is not None:
            raise HorocastError("give --http-token or --http-token-file, not both")
        try:
            token = Path(path).read_text("utf-8-sig")
        except (OSError, ValueError) as error:
            raise HorocastError(f"--http-token-file {path}: {error}") from None
    if token is not None and not (token.strip() and token.strip().isprintable()):
        raise HorocastError("the --http-token must be one line of text, and not empty")
    return token and token.strip()
