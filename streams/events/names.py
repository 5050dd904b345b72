"""What a name is. Topics, files, Python, queries and the watch list all ask here."""

import math
import unicodedata
from datetime import date
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from horocast.streams.events.columns import rewrite, text_bytes
from horocast.streams.events.jsontext import kind_of

# Beyond this a float has lost the digits that told it from its neighbours.
EXACT = 2**53
# In UTF-8, all that NFC can change starts with this byte or a higher one.
_COMBINING = 0xCC


class NotAName(ValueError):
    """A value of a type that no name has."""


def as_name(value: Any) -> str:
    """A value as a name, in NFC: 7 and 7.0 are "7". Raises ValueError if it cannot be one."""
    return composed(spelled(value))


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def compose(texts: pa.Array) -> pa.Array:
    data = text_bytes(texts)
    return rewrite(texts, composed) if np.count_nonzero(data >= _COMBINING) else texts


def spelled(value: Any) -> str:
    if isinstance(value, str | bytes):
        try:
            return (value if isinstance(value, bytes) else value.encode()).decode()
        except UnicodeError:
            raise ValueError("it is not text in UTF-8") from None
    if isinstance(value, float | Decimal):
        if not math.isfinite(value) or value != int(value):
            raise ValueError(f"{value} is not a name: write it as text or as a whole number")
        if isinstance(value, float) and abs(value) > EXACT:
            raise ValueError(f"{value} has lost digits as a float: write it as text")
        return str(int(value))
    if isinstance(value, int | UUID | date) and not isinstance(value, bool):
        return str(value)
    raise NotAName(f"a name is text or a whole number, not {kind_of(value)}")
