"""The objects under one s3:// address, with the library's errors put into words."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cached_property
from urllib.parse import urlsplit

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import S3Store

from horocast.streams.state.stores import Unavailable

# Short, since a checkpoint that fails is tried again while the stream goes on.
PATIENCE = timedelta(seconds=10)


class Objects:
    """The endpoint, region and credentials come from the usual AWS_ variables."""

    def __init__(self, address: str) -> None:
        self.address = address.rstrip("/")

    @cached_property
    def _store(self) -> S3Store:
        parts = urlsplit(self.address, allow_fragments=False)
        return S3Store(
            parts.netloc,
            prefix=parts.path.strip("/") or None,
            # Only an endpoint that the user spells with http:// is reached without TLS.
            client_options={"allow_http": True, "timeout": timedelta(minutes=2)},
            retry_config={"retry_timeout": PATIENCE},
        )

    def folders(self) -> list[str]:
        with self._errors():
            return list(self._store.list_with_delimiter()["common_prefixes"])

    def names(self, folder: str | None = None) -> list[str]:
        with self._errors():
            return [found["path"] for found in self._store.list(folder).collect()]

    def get(self, name: str) -> memoryview:
        with self._errors(FileNotFoundError):
            return memoryview(self._store.get(name).bytes())

    def put(self, name: str, data: bytes | memoryview) -> None:
        with self._errors():
            self._store.put(name, data, use_multipart=False)

    def create(self, name: str, data: bytes) -> bool:
        """Put it unless there is one, and say whether the object now holds this data."""
        try:
            with self._errors(AlreadyExistsError):
                self._store.put(name, data, mode="create")
        except AlreadyExistsError:
            return self.get(name) == data  # An earlier try may have lost only its answer.
        return True

    def delete(self, names: Iterable[str]) -> None:
        with self._errors():
            self._store.delete(list(names))

    @contextmanager
    def _errors(self, *expected: type[Exception]) -> Iterator[None]:
        try:
            yield
        except expected:
            raise
        except (BaseError, OSError, ValueError) as error:
            cause = str(error).partition("\n\nDebug source")[0].replace("\n", " ")
            raise Unavailable(f"cannot use {self.address}: {cause}") from None
