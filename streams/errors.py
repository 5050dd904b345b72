"""The one error that commands show without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class HorocastError(Exception):
    """Something that the user can put right. The message says what, and how."""


class Unavailable(HorocastError):
    """Another service is down or keeps us out. Nothing has changed, so try again later."""


@contextmanager
def settings_errors() -> Iterator[None]:
    """`embedder` and `forecaster` know nothing of commands, and refuse a setting by ValueError."""
    try:
        yield
    except ValueError as error:
        raise HorocastError(str(error)) from None
