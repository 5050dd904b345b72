"""Tokens for SASL OAUTHBEARER: from an OAuth server, a file, or Amazon's signer."""

import asyncio
import base64
import json
import ssl
import threading
import time
import urllib.request
from collections.abc import Callable
from functools import cache
from http.client import HTTPException
from typing import TYPE_CHECKING
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode

import aiokafka.abc
import aiokafka.errors
import kafka.net.sasl.oauth

from horocast.streams.credentials import Secret, read_secret
from horocast.streams.errors import HorocastError, Unavailable

if TYPE_CHECKING:
    from horocast.streams.kafka.connection import Connection

_TIMEOUT = 5
_USED = 0.5  # of a token's life, so that a connection never starts on one that is about to end


class Tokens(kafka.net.sasl.oauth.AbstractTokenProvider):  # type: ignore[misc]
    """One token for all of a process's clients, renewed before it expires."""

    def __init__(self, connection: "Connection", clock: Callable[[], float] = time.time) -> None:
        self._connection, self._clock = connection, clock
        self._lock = threading.Lock()
        self._token, self._renew_at, self._expires_at = "", 0.0, 0.0

    def token(self) -> str:
        with self._lock:
            if (now := self._clock()) >= self._renew_at:
                try:
                    self._token, life = self._fetch()
                    self._renew_at, self._expires_at = now + _USED * life, now + life
                except Unavailable:
                    if now >= self._expires_at:
                        raise
            return Secret(self._token)

    def extensions(self) -> dict[str, str]:
        return self._connection.extensions()

    def _fetch(self) -> tuple[str, float]:
        """A token, and the seconds for which it holds."""
        if self._connection.sasl_token_file:
            # Whatever writes the file renews it, so it is read at every login.
            return read_secret(self._connection, "sasl_token").strip(), 0
        return self._from_server() if self._connection.sasl_token_url else self._from_amazon()

    def _from_server(self) -> tuple[str, float]:
        """The client credentials grant of RFC 6749."""
        connection, url = self._connection, str(self._connection.sasl_token_url)
        form = {"grant_type": "client_credentials", "scope": connection.sasl_token_scope}
        request = urllib.request.Request(
            url, urlencode({k: v for k, v in form.items() if v}).encode()
        )
        login = connection.sasl_username or "", read_secret(connection, "sasl_password")
        basic = base64.b64encode(":".join(map(quote_plus, login)).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {basic}")
        context = ssl.create_default_context()
        if connection.ssl_cafile:
            context.load_verify_locations(connection.ssl_cafile)
        try:
            with urllib.request.urlopen(request, timeout=_TIMEOUT, context=context) as reply:
                grant = json.load(reply)
            return str(grant["access_token"]), float(grant.get("expires_in") or 60)
        except HTTPError as error:
            error.close()
            problem = f"answers with HTTP status {error.code}"
            if error.code in (400, 401, 403):
                problem = f"gives no token to {login[0]!r}; check its secret and --sasl-token-scope"
        except (OSError, HTTPException) as error:
            problem = f"does not answer ({getattr(error, 'reason', error)})"
        except (ValueError, KeyError, TypeError):
            problem = "does not answer with a token; check --sasl-token-url"
        raise Unavailable(f"the OAuth server at {url} {problem}")

    def _from_amazon(self) -> tuple[str, float]:
        try:
            from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
        except ImportError:
            raise HorocastError(
                "AWS_MSK_IAM needs Amazon's signer: install Horocast with its `msk` extra"
            ) from None
        try:
            token, expires_ms = generate_auth_token(self._connection.aws_region())
        except Exception as error:  # each source of credentials fails in its own way
            raise Unavailable(f"found no AWS credentials to sign in to MSK with: {error}") from None
        return token, expires_ms / 1000 - time.time()


class AsyncTokens(aiokafka.abc.AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, tokens: Tokens) -> None:
        self._tokens, self.extensions = tokens, tokens.extensions

    async def token(self) -> str:
        try:
            return await asyncio.to_thread(self._tokens.token)
        except Unavailable as error:
            # The client tries again after this kind of error, as when a broker is down.
            raise aiokafka.errors.KafkaConnectionError(str(error)) from error


tokens_for = cache(Tokens)
