"""The values at the end of a path, as a column of text or of numbers."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from horocast.streams.events.columns import blank, from_texts, holds_text, text_lengths, to_numpy
from horocast.streams.events.jsontext import kind_of
from horocast.streams.events.logical import DATE, DECIMAL, UUID_BYTES, decimal_of, uuid_of
from horocast.streams.events.names import EXACT, NotAName, spelled
from horocast.streams.events.times import midnights
from horocast.streams.events.values import Values

Errors = dict[int, ValueError]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_STRING = pa.string()
_TYPES = {str: _STRING, int: pa.int64(), float: pa.float64()}
# An object of one of these keys stands for its value, in MongoDB's JSON or in Avro's.
_WRAPPERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("$oid", "$uuid", "string", "int", "long", "float", "double"), lambda v: v),
    **dict.fromkeys(("$numberInt", "$numberLong"), int),
    **dict.fromkeys(("$numberDecimal", "$numberDouble"), Decimal),
    "$date": lambda v: v if isinstance(v, str) else _EPOCH + timedelta(milliseconds=v),
}


def texts(values: Values, spell: Callable[[Any], str] = spelled) -> tuple[pa.Array, Errors]:
    """Each value as text, with null and an error for one that `spell` does not take."""
    column = _uniform(values)
    if column is not None and pa.types.is_floating(column.type):
        numbers = to_numpy(column)
        whole = ((numbers == np.floor(numbers)) & (np.abs(numbers) <= EXACT)).all()
        column = column.cast(pa.int64()) if whole else None
    if column is None:
        return _one_by_one(values, spell)
    return column if column.type == _STRING else column.cast(_STRING), {}


def numbers_or_texts(values: Values) -> tuple[pa.Array, Errors]:
    """For times and weights: numbers and Arrow's times as they are, and the rest as text."""
    column, logical = _uniform(values), values.shape.logical
    if column is None:
        return _one_by_one(values, _spell_number)
    if isinstance(logical, pa.DataType) and column.type not in (_STRING, pa.float64()):
        counts = column.cast(pa.int64(), safe=False)
        column = midnights(counts) if logical == DATE else counts.cast(logical)
    return column, {}


def objects(values: Values) -> list[Any]:
    """As Python objects that need their schema no longer."""
    if values.data is not None and isinstance(values.shape.logical, pa.DataType):
        return Values(numbers_or_texts(values)[0], values.size).objects()
    return _with_digits(values)


def spell_any(value: Any) -> str:
    """As `--where` compares it."""
    if isinstance(value, bool):
        return str(value).lower()
    with suppress(ValueError):
        return spelled(value)
    return _spell_number(value)


def _uniform(values: Values) -> pa.Array | None:
    """The values with no Python for each, if they are all text, or numbers or times of one type."""
    data = values.data
    if values.shape.logical is DECIMAL:
        return None
    if isinstance(data, list):
        if (type(data[0]) is str or data[0] is None) and values.shape.logical is None:
            try:
                return pa.array(data, _STRING)
            except (pa.ArrowException, UnicodeError):
                pass
        kinds = set(map(type, data)) - {type(None)}
        if len(kinds) > 1 or (kind := _TYPES.get(kinds.pop())) is None:
            return None
        try:
            data = pa.array(data, kind)
        except (OverflowError, pa.ArrowException, UnicodeError):
            return None
    if pa.types.is_dictionary(data.type):
        data = data.dictionary_decode()
    kind = data.type
    if pa.types.is_floating(kind):
        data = data.cast(pa.float64())
        # Data frames write NaN for a missing number.
        return blank(data, np.isnan(to_numpy(data)))
    if pa.types.is_integer(kind) or pa.types.is_temporal(kind):
        return data
    if kind != _STRING:
        if values.shape.logical is UUID_BYTES or not holds_text(kind):
            return None
        try:
            data = data.cast(_STRING)
        except pa.ArrowInvalid:
            return None
    return blank(data, text_lengths(data) == 0) if values.shape.empty_is_null else data


def _one_by_one(values: Values, spell: Callable[[Any], str]) -> tuple[pa.Array, Errors]:
    spellings: list[str | None] = []
    errors: Errors = {}
    for value in _with_digits(values):
        try:
            value = _unwrapped(value) if type(value) is dict else value
            spellings.append(None if value is None or value != value else spell(value))
        except ValueError as error:
            errors[len(spellings)] = error
            spellings.append(None)
    return from_texts(spellings), errors


def _with_digits(values: Values) -> list[Any]:
    if values.shape.logical is DECIMAL:
        return [decimal_of(value, values.shape.scale) for value in values.objects()]
    plain = values.objects()
    return list(map(uuid_of, plain)) if values.shape.logical is UUID_BYTES else plain


def _unwrapped(value: Any) -> Any:
    if type(value) is not dict:
        return value
    with suppress(KeyError, ValueError, TypeError, ArithmeticError):
        if len(value) == 1:
            ((key, inner),) = value.items()
            inner = _WRAPPERS[key](_unwrapped(inner))
            return value if isinstance(inner, Decimal) and inner.is_snan() else inner
        # Debezium's decimal of no fixed scale, and Confluent's for Protobuf.
        if value.keys() - {"precision"} == {"scale", "value"} and abs(value["scale"]) < 10_000:
            return decimal_of(value["value"], value["scale"])
    return value


def _spell_number(value: Any) -> str:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, str | bytes):
        return spelled(value)
    # Jackson writes Java's dates so: [year, month, day, hour, minute, second, nanosecond].
    if isinstance(value, list) and 3 <= len(value) <= 7:
        with suppress(TypeError, ValueError, OverflowError):
            return datetime(*value[:6], *(nanos // 1000 for nanos in value[6:])).isoformat()
    raise NotAName(f"it must be text or a number, not {kind_of(value)}")
