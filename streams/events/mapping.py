"""Where each field of an event is found in a user's own records."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, Self

from horocast.streams.errors import HorocastError
from horocast.streams.events.paths import EACH, split_arrays
from horocast.streams.events.registry_settings import RegistrySettings

NAME_FIELDS = ("source", "relation", "target", "source_type", "target_type", "id")
FIELDS = (*NAME_FIELDS[:3], "time", *NAME_FIELDS[3:], "op", "weight")
FORMATS = ("json", "debezium")
TIME_UNITS = ("d", "s", "ms", "us", "ns")


class Condition(NamedTuple):
    path: str
    values: tuple[str, ...]
    negated: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"([^=]*?[^=!<>\s])\s*(!?)==?(.+)", text.strip(), re.DOTALL)
        if not match:
            raise HorocastError(f"--where takes PATH=VALUE,... or PATH!=VALUE,..., not {text!r}")
        return cls(match[1], tuple(value.strip() for value in match[3].split(",")), bool(match[2]))


class Plan(NamedTuple):
    """A mapping's paths, each as a number of arrays to enter and a path from there."""

    arrays: tuple[str, ...]  # each within an element of the one before
    fields: dict[str, tuple[int, str]]
    conditions: tuple[tuple[int, Condition], ...]
    paths: tuple[str, ...]  # all that is read, as written


@dataclass(frozen=True)
class Mapping:
    # An event field to a path, a column name, or a column number from 1.
    fields: dict[str, str] = field(default_factory=dict)
    constants: dict[str, str] = field(default_factory=dict)
    format: str = "json"
    time_unit: str | None = None
    date_format: str | None = None
    # On a topic not written for Horocast, `id` and `op` may mean anything.
    foreign: bool = False
    where: tuple[str, ...] = ()
    registry: RegistrySettings | None = None
    plan: Plan = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        for name in (*self.fields, *self.constants):
            if name not in FIELDS:
                raise HorocastError(f"an event has no field {name!r}; it has {', '.join(FIELDS)}")
        if both := sorted(self.fields.keys() & self.constants.keys()):
            raise HorocastError(f"{both[0]} is given by both --field and --set")
        if self.format not in FORMATS:
            raise HorocastError(f"--format is one of {', '.join(FORMATS)}, not {self.format!r}")
        if self.time_unit not in (None, "µs", *TIME_UNITS):
            units = ", ".join(TIME_UNITS)
            raise HorocastError(f"--time-unit is one of {units}, not {self.time_unit!r}")
        foreign = self.foreign or self.format == "debezium"
        unread = (*self.constants, *(("id", "op") if foreign else ()))
        plan = _plan(tuple(self.fields.items()), unread, tuple(self.where))
        object.__setattr__(self, "plan", plan)

    def path(self, name: str) -> str:
        return self.fields.get(name, name)


@lru_cache(256)
def _plan(
    mapped: tuple[tuple[str, str], ...], unread: tuple[str, ...], where: tuple[str, ...]
) -> Plan:
    paths = {name: name for name in FIELDS if name not in unread} | dict(mapped)
    conditions = list(map(Condition.parse, where))
    deepest = max(paths.values(), key=lambda path: len(split_arrays(path)), default="")
    arrays = split_arrays(deepest)[:-1]

    def place(path: str) -> tuple[int, str]:
        *entered, rest = split_arrays(path)
        if tuple(entered) != arrays[: len(entered)]:
            other = f"{deepest} goes through another" if arrays else "no --field goes through it"
            raise HorocastError(
                f"{path} goes through an array, but {other}; a record is fanned out by one"
                f" array, so write [0] in place of {EACH} to read only the first element"
            )
        return len(entered), rest

    placed = [(place(condition.path), condition) for condition in conditions]
    return Plan(
        arrays,
        {name: place(path) for name, path in paths.items()},
        tuple((depth, condition._replace(path=rest)) for (depth, rest), condition in placed),
        tuple(dict.fromkeys([*paths.values(), *(condition.path for condition in conditions)])),
    )
