"""Who may see the page and its API, which show users' data."""

import hashlib
import hmac
import ipaddress
from base64 import b64decode
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web


class Guard:
    def __init__(self, token: str | None, loopback: bool) -> None:
        self._digest = None if token is None else _digest(_bytes(token))
        self._loopback = loopback

    def check(self, request: web.Request) -> None:
        """Raise the response that turns this request away, if any."""
        headers = request.headers
        if self._digest is not None:
            offered = _digest(_credential(headers.get("Authorization", "")))
            if not hmac.compare_digest(offered, self._digest):
                raise web.HTTPUnauthorized(
                    text="give the --http-token, as a bearer token or as any user's password",
                    headers={"WWW-Authenticate": 'Basic realm="Horocast", charset="UTF-8"'},
                )
        elif not self._loopback:
            raise web.HTTPForbidden(
                text="off loopback, the page and its API need --http-token or --http-token-file"
            )
        # Another site can point a name of its own at 127.0.0.1, but cannot forge this header.
        elif not _names_loopback(headers.get("Host", "")):
            raise web.HTTPForbidden(
                text="use localhost or a loopback address, or set --http-token to use another name"
            )
        # Other sites cannot read a reply, but could tell by its timing whether a name exists.
        foreign = headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
        if foreign and request.path != "/":
            raise web.HTTPForbidden(text="other sites may link to the page, and nothing more")


def _names_loopback(header: str) -> bool:
    with suppress(ValueError):
        host = urlsplit(f"//{header}").hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    return False


def _credential(header: str) -> bytes:
    scheme, _, value = header.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(value).partition(b":")[2]
    return _bytes(value.strip()) if scheme.lower() == "bearer" else b""


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _digest(secret: bytes) -> bytes:
    """Of one length, so that comparing does not show the token's."""
    return hashlib.sha256(secret).digest()
