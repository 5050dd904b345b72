"""Change events of every kind that Debezium documents, written out here."""

import base64
import json

import pytest

from horocast.streams.events.mapping import Mapping
from horocast.streams.events.periods import Calendar
from tests.streams.intake.driver import Stream, at
from tests.streams.intake.records import NOON, causes, decode, record, shown

FIELDS = {"source": "user", "target": "sku", "time": "at"}


def row(user, sku, **more):
    return {"user": user, "sku": sku, "at": int(at("10:00") * 1e6)} | more


class Table(Stream):
    def __init__(self, wrapped=False, fields=FIELDS, **mapping):
        super().__init__(mapping=Mapping(fields, format="debezium", **mapping))
        self._wrapped = wrapped

    def change(self, op, key, after=None, before=None):
        value, key = op and {"op": op, "before": before, "after": after}, key and {"id": key}
        if self._wrapped:
            value, key = (x and {"schema": {"v": op}, "payload": x} for x in (value, key))
        return self.put(value, key=key and json.dumps(key).encode())

    def edges(self):
        return [f"{source}-{target}" for source, _, target in self.wait().graph()]


@pytest.mark.parametrize("wrapped", [False, True])
def test_the_graph_follows_the_rows(wrapped):
    table = Table(wrapped)
    for key, op in enumerate("rrcccc", 1):
        table.change(op, key, row("ann", "pen"))
    table.change("d", 1, before=row("", "")).change(None, 1)
    table.change("u", 2, row("ann", "ink"))
    table.change("u", 3, row("ann", "pen"), before=row("ann", "pen"))
    table.change("u", 4, row("ann", None)).change("c", 7, row(None, "pen")).change("m", None)
    assert table.edges() == ["ann-ink", *["ann-pen"] * 3]
    assert table.change("t", None).change("c", 1, row("bo", "cap")).edges() == ["bo-cap"]
    assert not table.causes()


def test_what_compaction_and_a_second_snapshot_leave():
    table = Table().change("u", 1, row("ann", "pen"), before=row("ann", "pen"))
    table.change("r", 2, row("bo", "pen")).change("r", 3, row("cy", "pen"))
    assert table.edges() == ["ann-pen", "bo-pen", "cy-pen"]
    table.change("r", 1, row("ann", "pen")).change("r", 2, row("bo", "ink")).change(None, 3)
    assert (table.edges(), table.learned()) == (["ann-pen", "bo-ink"], 4)


def test_a_mapped_id_is_found_in_the_row_or_in_a_tombstone_s_key():
    table = Table(fields=FIELDS | {"id": "id"})
    for number, user in enumerate(("ann", "bo", "cy"), 1):
        table.change("c", number, row(user, "pen", id=number))
    assert table.change("d", None, before={"id": 1}).change(None, 2).edges() == ["cy-pen"]


def test_a_row_that_leaves_the_filter_is_retracted_and_may_come_back():
    table = Table(where=("state=paid",)).change("c", 1, row("ann", "pen", state="open"))
    assert table.edges() == []
    for state, edges in [("paid", ["ann-pen"]), ("refunded", []), ("paid", ["ann-pen"])]:
        assert table.change("u", 1, row("ann", "pen", state=state)).edges() == edges
    assert not table.causes()


def test_an_array_column_is_the_row_s_set_of_edges():
    table = Table(fields=FIELDS | {"target": "sku[]"}).change("c", 1, row("ann", ["pen", "ink"]))
    assert table.change("u", 1, row("ann", ["ink", "cap"])).edges() == ["ann-cap", "ann-ink"]
    assert (table.change("u", 1, row("ann", [])).edges(), table.learned()) == ([], 3)


def test_a_placeholder_is_never_a_node():
    table = Table().change("c", 1, row("ann", "pen"))
    assert table.change("u", 1, row("ann", "__debezium_unavailable_value")).edges() == ["ann-pen"]
    assert "REPLICA IDENTITY" in table.rejections[0].fault.message


def test_two_tables_may_have_the_same_ids():
    change = {"op": "c", "after": row("ann", "pen", id=7)}
    mapping = Mapping(FIELDS | {"id": "id"}, format="debezium")
    stream = (
        Stream(mapping=mapping)
        .put(change, change)
        .put(change | {"op": "u", "after": row("ann", "ink", id=7)})
    )
    for other in stream.logs[0][1:]:
        other.topic = "other"
    assert stream.fetch(1).wait().graph() == [("ann", "link", "ink"), ("ann", "link", "pen")]


def test_what_cannot_be_applied_is_rejected_with_its_cause():
    sound = row("ann", "pen")
    changes = [{"op": "d", "before": sound}, {"op": "u", "after": sound}, {"op": "x"}, sound]
    keyed = [{"op": "u"}, {"op": "c", "after": {"user": "ann", "at": NOON}}]
    rows, faults = decode(
        [*changes, *(record(c, 1) for c in keyed), None], fields=FIELDS, format="debezium"
    )
    assert not rows
    for offset, words in enumerate(["a key", "a key", "'x'", "not a change", "`after`", "sku"]):
        assert words in faults.pop(offset).message
    assert not faults


def test_dates_decimals_and_the_envelope():
    def wrapped(after, **types):
        columns = [{"field": name} | kind for name, kind in types.items()]
        schema = {"fields": [{"field": "after", "fields": columns}]}
        return {"schema": schema, "payload": {"op": "c", "after": after}}

    digits = base64.b64encode((100_100).to_bytes(3)).decode()
    decimal = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    day = {"user": digits, "sku": "pen", "at": 20513}
    plain = {
        "op": "c",
        "after": day | {"user": {"scale": 2, "value": digits}},
        "source": {"ts_ms": NOON * 1000},
    }
    mapping = {"fields": FIELDS, "format": "debezium", "calendar": Calendar("1d", "America/Lima")}
    rows, faults = decode(
        [wrapped(day, user=decimal, at={"name": "io.debezium.time.Date"}), plain], **mapping
    )
    assert shown(rows, "source", "time") == [("1001", midnight := NOON - 7 * 3600)]
    assert (causes(faults), "--time-unit d" in faults[1].message) == ({1: "bad_time"}, True)
    assert shown(decode([plain], time_unit="d", **mapping)[0], "source", "time") == [
        ("1001", midnight)
    ]
    mapping["fields"] = FIELDS | {"time": "@envelope.source.ts_ms"}
    assert shown(decode([plain, {"payload": plain}], **mapping)[0], "time") == [(NOON,)] * 2


def test_mongodb_s_documents():
    def document(**more):
        return json.dumps(
            {"user": {"$oid": "0a1b"}, "at": {"$date": int(at("10:00") * 1000)}} | more
        )

    table = (
        Table()
        .change("c", 1, document(sku={"$numberLong": "7"}))
        .change("c", 2, document(sku="pen"))
    )
    assert table.edges() == ["0a1b-7", "0a1b-pen"]
    assert (table.change("u", 2, document()).edges(), table.causes()) == (["0a1b-7"], [])
