import json
import random

import pytest

from horocast.streams.errors import HorocastError
from horocast.streams.events import limits
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.periods import Calendar
from horocast.streams.intake.decoder import decoder_for
from tests.streams.intake.driver import TODAY, Stream, edge

BAD = [
    (b"{oops", "malformed", "JSON"),
    (b"null", "bad_field", "object"),
    (b"[]", "bad_field", "object"),
    (b"", "malformed", "empty"),
    (None, "malformed", "tombstone"),
    (b'{"source": "\xff", "target": "b"}', "malformed", "UTF-8"),
    (b'{"source": "\\ud800", "target": "b"}', "malformed", "JSON"),
    (b"\0\0\0\0\x07\x06foo", "schema_registry", "schema registry"),
    ({"source": "a"}, "missing_field", "target"),
    ({"op": "forget"}, "missing_field", "source"),
    ({"op": "tick"}, "missing_field", "time"),
    ({"op": "delete"}, "missing_field", "source"),
    (edge("soon"), "bad_time", "soon"),
    (edge(2014), "bad_time", "--"),
    (edge(20140131), "bad_time", "--"),
    (edge(10**40), "bad_time", ""),
    (edge("10:00", source=""), "bad_name", "empty"),
    (edge("10:00", source=7.5), "bad_name", "7.5"),
    (edge("10:00", source=True), "bad_field", "source"),
    (edge("10:00", op="upsert"), "unknown_op", "upsert"),
    (edge("10:00", op=4), "unknown_op", "op"),
    (edge("10:00", source="x" * (limits.NAME_LENGTH + 1)), "too_large", "4096"),
    (edge("10:00", note="x" * limits.RECORD_BYTES), "too_large", "bytes"),
    (b'{"x":' + b"[" * 100_000, "too_large", "nests"),
]


@pytest.mark.parametrize(("value", "cause", "words"), BAD, ids=range(len(BAD)))
def test_a_bad_record_is_rejected_once_with_its_cause_and_its_neighbours_go_on(value, cause, words):
    stream = Stream().put(value, edge("10:00"), value, edge("10:01")).wait()
    assert (stream.causes(), stream.learned()) == ([cause] * 2, 2)
    assert [rejection.record.offset for rejection in stream.rejections] == [0, 2]
    assert words in stream.rejections[0].fault.message


def test_names_are_text_and_nodes_are_typed():
    names = [7, 7.0, "7", "007", 2**70, "[{" * 300]
    stream = Stream().put(*(edge("10:00", name, "b", other={"x": [1]}) for name in names))
    stream.put(edge("10:00", 7, "b", source_type="movie")).wait()
    directory = stream.intake.writer.registrar.directory
    assert sorted(zip(*directory.describe(directory.live()), strict=True)) == [
        *[("007", "node"), (str(2**70), "node"), ("7", "movie"), ("7", "node")],
        *[("[{" * 300, "node"), ("b", "node")],
    ]


def test_time_defaults_to_the_record_s_timestamp():
    stream = Stream().put({"source": "a", "target": "b"}).fetch()
    assert stream.entries[0].edges.time.tolist() == [TODAY]


def test_one_relation_too_many_is_refused_and_the_rest_go_on(monkeypatch):
    monkeypatch.setattr(limits, "RELATIONS", 2)
    monkeypatch.setattr(limits, "TYPES", 2)
    stream = Stream().put(*(edge("10:00", relation=name) for name in "pqrp"))
    stream.put(*(edge("10:00", relation="p", target_type=name) for name in "tut")).wait()
    assert (stream.causes(), stream.learned()) == (["too_many"] * 2, 5)


def test_a_cloud_event_is_read_by_its_mapping():
    fields = {"source": "data.user", "target": "data.item.sku", "relation": "type"}
    mapping = Mapping(fields, {"source_type": "user"}, foreign=True)
    event = {"specversion": "1.0", "id": "1", "source": "/shop", "type": "bought", "op": "?"}
    event |= {"time": "2026-03-02T10:00:00Z", "data": {"user": 7, "item": {"sku": "s"}}}
    stream = Stream(mapping=mapping).put(event, event, event | {"data": {"user": 7}})
    stream.put(event | {"type": None}, event | {"data": None}).wait()
    assert stream.graph() == [("7", "bought", "s")] * 2
    assert stream.causes() == ["missing_field"] * 3
    assert "data.item.sku" in stream.rejections[0].fault.message


def test_a_path_through_another_field_is_refused():
    with pytest.raises(HorocastError, match="map source"):
        Stream(mapping=Mapping({"target": "source.name"}))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("form", ["json", "debezium"])
def test_every_mangled_record_is_accounted_for_as_it_would_be_alone(seed, form):
    rng = random.Random(seed)
    odd = [None, "", "x", 0, -1, 1e300, 2**64, True, [], {}, "add", "\0", "2026-03-02T10:00:00Z"]
    values = []
    for _ in range(60):
        record = edge("10:00") | {
            rng.choice(["source", "target", "time", "relation"]): rng.choice(odd)
        }
        value = bytearray(
            json.dumps(record if form == "json" else {"op": "c", "after": record}).encode()
        )
        if rng.random() < 0.4:
            value[rng.randrange(len(value))] = rng.randrange(256)
        values.append(bytes(value))
    decoder = decoder_for(Mapping(format=form), Calendar("1h"))
    records, together, alone = Stream().put(*values).logs[0], [], []
    rows = decoder.decode(records, TODAY, together)
    singles = [decoder.decode([record], TODAY, alone) for record in records]
    # A table's row with a NULL has no edge, and is skipped.
    nulls = sum(b"null" in value for value in values) if form == "debezium" else 0
    assert len(values) - nulls <= len(rows) + len(together) <= len(values)
    assert [(r.record, r.fault.cause) for r in together] == [
        (r.record, r.fault.cause) for r in alone
    ]
    assert rows.text.to_pylist() == [text for one in singles for text in one.text.to_pylist()]
    assert rows.facts["time"].tolist() == [t for one in singles for t in one.facts["time"].tolist()]
