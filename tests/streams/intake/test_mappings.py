"""One mapping gives the same events from a topic, JSON Lines, Parquet and Python."""

import json
import unicodedata

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from horocast.api.frames import opened
from horocast.streams.errors import HorocastError
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.names import as_name
from horocast.streams.files import spool
from horocast.streams.intake.rows import Rows
from horocast.streams.intake.tables import table_rows
from tests.streams.intake.records import DAYS, NOON, as_dicts, causes, decode, record, shown

ORDER = {"source": "user", "target": "items[].sku", "weight": "items[].price"}


def order(user, *skus, **more):
    items = [
        {"sku": sku, "price": price, "kind": "gift" if sku == "bow" else "sale"}
        for price, sku in enumerate(skus)
    ]
    return {"user": user, "time": NOON, "items": items} | more


def feed(data, **mapping):
    rejected = []
    with opened(data, Mapping(**mapping), DAYS) as (events, _):
        rows = [table_rows(batch, NOON * 2, rejected) for batch in events.batches()]
    return as_dicts(Rows.join(rows)), {line.number - 1: fault for line, fault in rejected}


@pytest.fixture(params=["topic", "lines", "parquet", "dicts"])
def read(request, tmp_path):
    def read(records, **mapping):
        path = tmp_path / "events"
        if request.param == "topic":
            return decode(records, **mapping)
        if request.param == "lines":
            path.write_text("\n".join(map(json.dumps, records)))
        elif request.param == "parquet":
            pq.write_table(pa.Table.from_struct_array(pa.array(records)), path)
        return feed(records if request.param == "dicts" else path, **mapping)

    return read


def test_each_line_item_is_an_event(read):
    rows, faults = read([order("ann", "tea", "jam"), order("bo"), order("cy", "pie")], fields=ORDER)
    assert shown(rows, "source", "target", "weight", "time") == [
        ("ann", "tea", 0, NOON),
        ("ann", "jam", 1, NOON),
        ("cy", "pie", 0, NOON),
    ]
    assert not faults


def test_a_record_with_one_bad_item_is_rejected_whole_and_once(read):
    orders = [order("ann", "tea", "", None), order("bo", "jam"), order("cy", items=None)]
    rows, faults = read([*orders, order("", "tea", "jam")], fields=ORDER)
    assert shown(rows) == [("bo", "jam")]
    assert causes(faults) == {0: "bad_name", 2: "missing_field", 3: "bad_name"}
    assert faults[0].message == "event 2 of 3: target is empty"
    assert "items[].sku" in faults[2].message


def test_a_forget_needs_no_items(read):
    rows, _ = read(
        [order("ann", "tea", op="add"), order("ann", items=None, op="forget")], fields=ORDER
    )
    assert shown(rows) == [("ann", "tea"), ("ann", None)]


def test_arrays_within_arrays_and_single_elements(read):
    day = {"shop": "north", "orders": [order("ann", "tea", "jam"), order("bo", "pie")]}
    fields = {"source": "orders[].user", "time": "orders[0].time", "relation": "shop"}
    rows, _ = read([day], fields=fields | {"target": "orders[].items[].sku"})
    assert shown(rows) == [("ann", "tea"), ("ann", "jam"), ("bo", "pie")]
    second = {"source": "user", "target": "items[1].sku"}
    rows, faults = read(day["orders"], fields=second)
    assert (shown(rows), causes(faults)) == ([("ann", "jam")], {1: "missing_field"})


def test_a_path_goes_on_through_json_in_a_string(read):
    inner = json.dumps(order("ann", "tea", "jam"))
    records = [{"body": {"text": text}} for text in (inner, "not JSON", json.dumps(inner))]
    fields = {name: f"body.text.{path}" for name, path in (ORDER | {"time": "time"}).items()}
    rows, faults = read(records, fields=fields)
    assert (shown(rows), causes(faults)) == (
        [("ann", "tea"), ("ann", "jam")] * 2,
        {1: "missing_field"},
    )


def test_filters_skip_adds_and_pass_the_other_ops(read):
    records = [
        order("ann", "tea", "bow", kind="buy", paid=True),
        order("bo", "jam", kind="buy", paid=False),
        order(None, kind="login", items=None, time=None),
        order("cy", "pie", paid=True),
        order("di", kind="login", op="forget"),
    ]
    where = ("kind!=login,logout", "paid=true", "items[].kind=sale")
    rows, faults = read(records, fields=ORDER, where=where)
    assert (shown(rows), faults) == ([("ann", "tea"), ("cy", "pie"), ("di", None)], {})


def test_names_are_compared_in_nfc(read):
    composed, apart = "Zoë 한", unicodedata.normalize("NFD", "Zoë 한")
    event = dict.fromkeys(("source", "target", "relation", "source_type"), apart) | {"time": NOON}
    rows, _ = read([event], where=(f"relation={composed}",))
    assert shown(rows, "source", "target", "relation", "source_type") == [(composed,) * 4]
    assert as_name(apart) == composed


def test_a_weight_that_is_no_number_is_ignored_unless_it_was_mapped(read):
    given = ["-2.5", "1e3", None, "NaN", "heavy", "1e999"]
    events = [{"source": "a", "target": "b", "time": NOON, "weight": weight} for weight in given]
    rows, faults = read(events)
    assert ([row["weight"] for row in rows], faults) == ([-2.5, 1000, *[None] * 4], {})
    rows, faults = read(events, fields={"weight": "weight"})
    assert (len(rows), causes(faults)) == (4, {4: "bad_weight", 5: "bad_weight"})


def test_weights_of_every_json_type():
    given = [3, -0.5, True, [1], {"grams": 2}, 10**400, float("inf"), float("nan")]
    events = [{"source": "a", "target": "b", "weight": weight} for weight in given]
    assert [row["weight"] for row in decode(events)[0]] == [3, -0.5, *[None] * 6]
    assert list(decode(events, fields={"weight": "weight"})[1]) == [2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({"fields": {"source": "from[]", "target": "to[]"}}, "by one array"),
        ({"where": ("items[].kind=sale",)}, "no --field goes through it"),
        ({"where": ("price>=5",)}, "--where takes"),
        ({"fields": {"time": "@envelope.ts_ms"}}, "needs --format debezium"),
    ],
)
def test_a_mapping_that_cannot_work_is_refused(mapping, message):
    with pytest.raises(HorocastError, match=message):
        decode([], **mapping)


def test_a_record_may_be_a_batch():
    one, two, bad = ({"source": name, "target": "x"} for name in ("ann", "bo", ""))
    lines = f"{json.dumps(one)}\r\n\n{json.dumps(two)}\n".encode()
    pretty, twice = json.dumps(one, indent=1).encode(), json.dumps([one, two])
    rows, faults = decode([[one, two], lines, pretty, twice, [one, bad], [one, 7], lines + b"{"])
    assert shown(rows, "source", "offset") == [
        *[("ann", 0), ("bo", 0), ("ann", 1), ("bo", 1)],
        *[("ann", 2), ("ann", 3), ("bo", 3)],
    ]
    assert causes(faults) == {4: "bad_name", 5: "bad_field", 6: "malformed"}


def test_keys_headers_and_the_topic():
    fields = {
        "source": "@key",
        "target": "@timestamp",
        "relation": "@header.ce.type",
        "source_type": "@topic",
    }
    wrapped = {"schema": {"type": "string"}, "payload": "cy"}
    keys = [b"ann", "bo", wrapped, 7, (2**33).to_bytes(8), (9).to_bytes(4), None, b"\xff"]
    headers = [("ce.type", b"stale"), ("ce.type", b"viewed"), ("trace", None)]
    rows, faults = decode(
        [record({"@timestamp": "x"}, key, headers) for key in keys], fields=fields
    )
    assert [row["source"] for row in rows] == ["ann", "bo", "cy", "7", str(2**33), "9"]
    assert set(shown(rows, "target", "relation", "source_type")) == {("x", "viewed", "t")}
    assert causes(faults) == {6: "missing_field", 7: "bad_name"}


def test_a_path_into_a_key_serves_every_event_of_its_record():
    batch = record([{"target": "tea"}, {"target": "jam"}], {"who": {"id": 7}}, [("kind", b"buy")])
    other = record({"target": "pie"}, {"who": {"id": 8}}, [("kind", b"view")])
    rows, _ = decode([other, batch], fields={"source": "@key.who.id"}, where=("@header.kind=buy",))
    assert shown(rows) == [("7", "tea"), ("7", "jam")]


@pytest.mark.parametrize(
    "time",
    [
        b"[2026, 3, 1, 12, 0, 0, 250000999]",
        b'"2026-03-01T13:00:00.25+01:00[Europe/Paris]"',
        b"1772366400.250000000",
        b'1772366400250, "score": NaN, "most": -Infinity',
        b'{"$date": {"$numberLong": "1772366400250"}}',
        b'{"long": 1772366400250}',
    ],
)
def test_times_as_java_and_mongodb_write_them(time):
    rows, _ = decode([b'{"source": "a", "target": "b", "time": %s}' % time])
    assert shown(rows, "time") == [(NOON + 0.25,)]


def test_a_topic_reads_spelled_dates_but_does_not_guess_their_order():
    times = ["Sun, 1 Mar 2026 12:00:00 GMT", "2026/03/01 12:00", "01/03/2026 12:00", "13/03/2026"]
    rows, faults = decode([{"source": "a", "target": "b", "time": time} for time in times])
    assert (shown(rows, "time"), list(faults)) == ([(NOON,)] * 2, [2, 3])
    assert "--date-format" in faults[2].message


def test_a_record_s_timestamp_in_microseconds_is_rejected():
    event = {"source": "a", "target": "b"}
    rows, faults = decode([record(event, timestamp=NOON * 10**6), event])
    assert (shown(rows, "time"), causes(faults)) == ([(NOON,)], {0: "bad_time"})


def test_a_dict_of_lists_is_columns():
    columns = {"source": ["ann", 7], "target": pd.Series(["tea", "jam"]), "time": NOON}
    assert shown(feed(columns)[0]) == [("ann", "tea"), ("7", "jam")]
    with pytest.raises(HorocastError, match="differ in length: source has 1, target has 2"):
        feed(columns | {"source": ["ann"]})
    one = {"source": "ann", "target": "tea", "time": [2026, 3, 1, 12, 0], "tags": ["a", "b"]}
    assert shown(feed(one)[0], "target", "time") == [("tea", NOON)]


def test_a_few_dicts_need_no_temporary_file_and_many_need_no_memory(monkeypatch):
    events = [{"source": n, "target": "b", "time": f"{n % 20 + 1}/03/2026"} for n in range(50)]
    with monkeypatch.context() as patch:
        patch.delattr(spool.Scratch, "new_path")
        few = feed(iter(events))
    monkeypatch.setattr(spool, "IN_MEMORY", 10)
    assert feed(iter(events)) == few
    assert [row["source"] for row in few[0][:4]] == ["0", "20", "40", "1"]
