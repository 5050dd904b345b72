"""Where each field of an event is found in a user's own records."""

from dataclasses import dataclass, field

from horocast.streams.errors import HorocastError

FIELDS = (
    *("source", "relation", "target", "time"),
    *("source_type", "target_type", "id", "op", "weight"),
)
FORMATS = ("json", "debezium")


@dataclass(frozen=True)
class Mapping:
    # An event field to a dotted path, a column name, or a column number from 1.
    fields: dict[str, str] = field(default_factory=dict)
    constants: dict[str, str] = field(default_factory=dict)
    format: str = "json"
    time_unit: str | None = None
    date_format: str | None = None
    # On a topic not written for Horocast, `id` and `op` may mean anything.
    foreign: bool = False

    def __post_init__(self) -> None:
        for name in (*self.fields, *self.constants):
            if name not in FIELDS:
                raise HorocastError(f"an event has no field {name!r}; it has {', '.join(FIELDS)}")
        if both := sorted(self.fields.keys() & self.constants.keys()):
            raise HorocastError(f"{both[0]} is given by both --field and --set")
        if self.format not in FORMATS:
            raise HorocastError(f"--format is one of {', '.join(FORMATS)}, not {self.format!r}")
