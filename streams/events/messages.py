"""The public topics and the shapes of their records."""

from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple

from msgspec import UNSET, Meta, Struct, UnsetType

from horocast.streams.events import limits

EVENTS, QUERIES = "events", "queries"
FORECASTS, ANSWERS, PERIODS = "forecasts", "answers", "periods"
EMBEDDINGS, SURPRISES, REJECTED = "embeddings", "surprises", "rejected"

DEFAULT_TYPE, DEFAULT_RELATION = "node", "link"

Name = Annotated[str, Meta(min_length=1, max_length=limits.NAME_LENGTH)] | int | float
Time = str | int | float


class Records(NamedTuple):
    """Keys and values for a public topic. They may be rendered lazily, and are read once."""

    topic: str
    pairs: Iterable[tuple[bytes, bytes | None]]


class Event(Struct, gc=False, omit_defaults=True):
    """An edge, a retraction or a tick. An edge needs only `source` and `target`."""

    source: Name | None = None
    target: Name | None = None
    relation: Name | None = None
    time: Time | None = None
    source_type: Name | None = None
    target_type: Name | None = None
    id: Name | None = None
    op: Literal["add", "delete", "forget", "tick"] | None = None
    weight: float | None = None


class Query(Struct):
    """Asks for the targets of a source, the sources of a target, or about one link."""

    id: Name | None = None
    source: Name | None = None
    target: Name | None = None
    relation: Name | None = None
    source_type: Name | None = None
    target_type: Name | None = None
    top: Annotated[int, Meta(ge=1, le=limits.TOP)] | None = None
    only_new: bool = False
    exclude_linked: bool = False
    exclude: list[Name] | None = None
    among: list[Name] | None = None
    explain: bool = False


class Period(Struct, frozen=True):
    """A span of event time, start included and end excluded."""

    start: Time
    end: Time


class Reason(Struct):
    """Past events that weigh on a candidate."""

    source: str
    source_type: str
    relation: str
    target: str
    target_type: str
    period: Period
    count: int
    weight: float


class Candidate(Struct, gc=False):
    node: str
    type: str
    score: float
    probability: float
    new: bool
    expected_weight: float | UnsetType = UNSET
    rank: float | UnsetType | None = UNSET
    surprise: float | UnsetType = UNSET
    rarity: float | UnsetType = UNSET
    because: list[Reason] | UnsetType = UNSET


class Forecast(Struct, gc=False, omit_defaults=True):
    """The likely targets of one source and relation in the period just opened."""

    id: str
    period: Period
    source: str
    source_type: str
    relation: str
    candidates: list[Candidate]
    cold_start: bool = False


class Problem(Struct):
    code: str
    message: str


class Answer(Struct):
    """The answer to one query: candidates, or an error."""

    id: Name | None
    period: Period | UnsetType | None = UNSET
    as_of: Time | UnsetType | None = UNSET
    source: str | UnsetType = UNSET
    source_type: str | UnsetType = UNSET
    relation: str | UnsetType = UNSET
    target: str | UnsetType = UNSET
    target_type: str | UnsetType = UNSET
    candidates: list[Candidate] | UnsetType = UNSET
    cold_start: bool | UnsetType = UNSET
    error: Problem | UnsetType = UNSET


class Summary(Struct, kw_only=True):
    """A closed period, the accuracy in it, and how many forecasts the next one has."""

    period: Period
    events: int
    late: int
    scored: int = 0
    mrr: float | None = None
    hits_at_1: float | None = None
    hits_at_10: float | None = None
    baseline: str | None = None
    baseline_mrr: float | None = None
    coverage: float | None = None
    published_hit_rate: float | None = None
    hierarchy: float | None = None
    next_period: Period
    next_forecasts: int = 0
    omitted: int = 0


class Embedding(Struct, gc=False):
    """A node's point in the Poincaré ball at the end of a period."""

    node: str
    type: str
    period: Period
    vector: list[float]


class Origin(Struct, gc=False, omit_defaults=True):
    """Where an event was read: a topic's partition and offset, or a file's line."""

    topic: str | None = None
    partition: int | None = None
    offset: int | None = None
    file: str | None = None
    line: int | None = None


class Surprise(Struct, gc=False, kw_only=True):
    """An event that was odd when it came."""

    id: str | UnsetType = UNSET
    time: Time
    source: str
    source_type: str
    relation: str
    target: str
    target_type: str
    weight: float | UnsetType = UNSET
    surprise: float
    rarity: float
    reasons: list[str]
    origin: Origin | UnsetType = UNSET
