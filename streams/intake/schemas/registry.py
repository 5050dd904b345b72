"""The part of Confluent's registry API that a reader needs. Other registries speak it too."""

import base64
import json
import urllib.request
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import quote

from horocast.streams.credentials import read_secret, tls_context
from horocast.streams.errors import Unavailable
from horocast.streams.events.registry_settings import RegistrySettings

_TIMEOUT = 5
# Subject, version or schema. A 404 without one of these comes from a wrong URL, or a proxy.
_NOT_FOUND = (40401, 40402, 40403)


class BadSchema(ValueError):
    """The registry answered, and has no schema that can read the record."""


class Schema(NamedTuple):
    kind: str  # AVRO, PROTOBUF or JSON
    text: str
    references: dict[str, str]  # the text of each by its name, after those that it needs itself


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        self.url = str(settings.schema_registry).rstrip("/")
        self._login = None
        if user := settings.schema_registry_username:
            login = f"{user}:{read_secret(settings, 'schema_registry_password')}"
            self._login = f"Basic {base64.b64encode(login.encode()).decode()}"
        tls = self.url.startswith("https")
        self._context = tls_context(settings, "schema_registry") if tls else None

    def schema(self, number: int) -> Schema:
        found, references = self._get(f"/schemas/ids/{number}"), dict[str, str]()
        self._gather(found, references, set())
        return Schema(found.get("schemaType") or "AVRO", found["schema"], references)

    def _gather(self, found: Any, references: dict[str, str], seen: set[str]) -> None:
        for reference in found.get("references") or ():
            if reference["name"] not in seen:
                seen.add(reference["name"])
                subject, version = quote(reference["subject"], safe=""), int(reference["version"])
                # A subject may be deleted, softly, while records that need it are still there.
                other = self._get(f"/subjects/{subject}/versions/{version}?deleted=true")
                self._gather(other, references, seen)
                references[reference["name"]] = other["schema"]

    def _get(self, path: str) -> Any:
        request = urllib.request.Request(self.url + path, headers={"Accept": "application/json"})
        if self._login:
            request.add_unredirected_header("Authorization", self._login)
        try:
            with urllib.request.urlopen(request, timeout=_TIMEOUT, context=self._context) as reply:
                found = _json(reply)
        except HTTPError as error:
            with error:
                if error.code == 404 and _json(error).get("error_code") in _NOT_FOUND:
                    raise BadSchema(f"{self.url} does not have it") from None
            raise self._unavailable(_explain(error)) from None
        except (OSError, HTTPException) as error:
            raise self._unavailable(_explain(error)) from None
        if not isinstance(found.get("schema"), str):
            raise self._unavailable("does not answer as a registry; check --schema-registry")
        return found

    def _unavailable(self, problem: str) -> Unavailable:
        return Unavailable(f"the schema registry at {self.url} {problem}")


def _json(reply: Any) -> dict[str, Any]:
    try:
        found = json.load(reply)
    except (ValueError, OSError, HTTPException):
        return {}
    return found if isinstance(found, dict) else {}


def _explain(error: Exception) -> str:
    if isinstance(error, HTTPError):
        return {
            401: "wants a login; check --schema-registry-username and its password",
            403: "does not let this user read schemas",
            404: "has no registry API at that path; check --schema-registry",
        }.get(error.code, f"answers with HTTP status {error.code}")
    reason = getattr(error, "reason", error)
    if problem := getattr(reason, "verify_message", None):
        return f"has a certificate that is not trusted ({problem}); check --schema-registry-cafile"
    return f"does not answer ({getattr(reason, 'strerror', None) or reason})"
