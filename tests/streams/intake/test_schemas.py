"""Avro, Protobuf and JSON Schema, as Confluent's serializers write them for a real registry."""

import base64
import json
import ssl
import threading
import urllib.request
from datetime import UTC, date, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pool, json_format, message_factory

from benchmarks.harness.graphs import Graph
from horocast.streams.credentials import flag
from horocast.streams.errors import Unavailable
from horocast.streams.events.periods import Calendar
from horocast.streams.events.registry_settings import RegistrySettings
from horocast.streams.intake.schemas.protobuf import ProtobufReader
from horocast.streams.intake.schemas.registry import Schema as Registered
from horocast.streams.kafka.broker import free_port
from tests.streams.intake import servers
from tests.streams.intake.records import NOON, causes, decode, record, shown

MOMENT = datetime.fromtimestamp(NOON, UTC)
ITEM = """syntax = "proto3"; package shop; import "confluent/type/decimal.proto";
    import "confluent/meta.proto";
    message Item { string sku = 1 [(confluent.field_meta) = {doc: "?"}]; double price = 2;
                   confluent.type.Decimal code = 3; }"""
ORDER = """syntax = "proto3"; package shop;
    import "item.proto"; import "google/protobuf/timestamp.proto";
    message Other { message Inner { string source = 1; string target = 2; string relation = 3; } }
    message Order { enum Kind { VIEW = 0; BUY = 1; }
        int64 user = 1; repeated Item items = 2; Kind kind = 3; google.protobuf.Timestamp at = 4;
        map<string, string> labels = 5; Order parent = 6; }"""


@pytest.fixture(scope="module")
def url(kafka_installed, tmp_path_factory):
    with servers.schema_registry(tmp_path_factory.mktemp("registry")) as url:
        yield url


@pytest.fixture
def client(url):
    return SchemaRegistryClient({"url": url})


@pytest.fixture
def read(url):
    return lambda records, **mapping: decode(records, registry=RegistrySettings(url), **mapping)


@pytest.fixture
def write(client, prefix):
    def write(kind, schema, values, part="value", **options):
        config = {"subject.name.strategy": lambda *_: f"{prefix}-{part}"} | options
        if kind is AvroSerializer:
            serializer = kind(
                client, schema if isinstance(schema, Schema) else json.dumps(schema), conf=config
            )
        else:
            serializer = kind(schema, client, conf=config)
        return [serializer(value, SerializationContext(prefix, part)) for value in values]

    return write


def avro(name="Event", **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name} | more


@pytest.mark.parametrize(
    "extra", ["bytes", ["null", "int", "bytes"]], ids=["batched", "one by one"]
)
def test_avro_s_logical_types(write, read, extra):
    schema = avro(
        source=logical("bytes", "decimal", precision=9, scale=2),
        target=["null", logical("string", "uuid")],
        relation={"type": "enum", "name": "Kind", "symbols": ["buy"]},
        weight=logical("bytes", "decimal", precision=9, scale=3),
        time=["null", logical("long", "timestamp-micros")],
        clock=logical("long", "local-timestamp-millis"),
        day=logical("int", "date"),
        labels={"type": "map", "values": "string"},
        extra=extra,
    )
    event = {"source": Decimal("1001.00"), "target": UUID(int=5), "relation": "buy"}
    event |= {"weight": Decimal("-0.125"), "time": MOMENT, "clock": MOMENT.replace(tzinfo=None)}
    event |= {"day": date(2026, 3, 1), "labels": {"shop": "north"}, "extra": b"\xff"}
    records = write(AvroSerializer, schema, [event | {"target": None, "time": None}, event])
    tokyo = Calendar("1d", "Asia/Tokyo")
    rows, faults = read(records, calendar=tokyo, fields={"source_type": "labels.shop"})
    assert shown(rows, "source", "relation", "target", "weight", "time", "source_type") == [
        ("1001", "buy", str(UUID(int=5)), -0.125, NOON, "north")
    ]
    assert causes(faults) == {0: "missing_field"}
    for path, hours in (("clock", 9), ("day", 21)):
        rows, _ = read(records, calendar=tokyo, fields={"time": path})
        assert shown(rows, "time") == [(NOON - hours * 3600,)]
    assert causes(read(records[1:], fields={"source": "extra"})[1]) == {0: "bad_name"}


def test_avro_with_references_keys_and_a_schema_that_changes(client, write, read, prefix):
    item = avro("Item", sku="string") | {"namespace": "shop"}
    client.register_schema(f"{prefix}/item", Schema(json.dumps(item), "AVRO"))
    items = {"type": "array", "items": "shop.Item"}
    references = [SchemaReference("shop.Item", f"{prefix}/item", 1)]
    old, new = (
        Schema(json.dumps(avro(**fields)), "AVRO", references)
        for fields in ({"items": items}, {"note": "long", "relation": "string", "items": items})
    )
    order = {"items": [{"sku": "tea"}, {"sku": "jam"}], "note": 1, "relation": "bought"}
    first, second = (write(AvroSerializer, schema, [order])[0] for schema in (old, new))
    (key,) = write(AvroSerializer, avro("Key", user="long"), [{"user": 7}], "key")
    values = [first, second, first[:-3], first, order]
    rows, faults = read(
        [record(v, key) for v in values], fields={"source": "@key.user", "target": "items[].sku"}
    )
    assert shown(rows) == [("7", "tea"), ("7", "jam")] * 4
    assert shown(rows[::2], "offset", "relation") == [
        (0, "link"),
        (1, "bought"),
        (3, "link"),
        (4, "bought"),
    ]
    assert causes(faults) == {2: "malformed"}


def test_a_recursive_avro_schema_and_a_key_that_is_a_string(write, read):
    schema = avro("Post", by="string", parent=["null", "Post"])
    values = write(AvroSerializer, schema, [{"by": "bo", "parent": {"by": "ann", "parent": None}}])
    (key,) = write(AvroSerializer, {"type": "string"}, ["re"], "key")
    fields = {"source": "by", "target": "parent.by", "relation": "@key"}
    assert shown(read([record(*values, key)], fields=fields)[0], *fields) == [("bo", "ann", "re")]


def test_debezium_in_avro(write, read):
    stamp = {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}
    row = avro("Value", source="string", target=["null", "string"], time=stamp)
    schema = avro("Envelope", before=["null", row], after=["null", "Value"], op="string")
    after = {"source": "ann", "target": "tea", "time": NOON * 10**6}
    changes = [("c", after), ("u", after | {"target": None}), ("d", None)]
    values = write(
        AvroSerializer, schema, [{"op": op, "after": a, "before": None} for op, a in changes]
    )
    keys = [write(AvroSerializer, avro(n, id="int"), [{"id": 1}], "key")[0] for n in ("K", "L")]
    records = [record(value, keys[n % 2]) for n, value in enumerate([*values, None])]
    rows, faults = read(records, calendar=Calendar("1d", "Asia/Tokyo"), format="debezium")
    assert shown(rows, "target", "time") == [("tea", NOON - 9 * 3600), *[(None, None)] * 3]
    assert (len(set(shown(rows, "id"))), faults) == (1, {})


def messages():
    """Classes for ORDER, as protoc would have generated them."""
    compiled = ProtobufReader(Registered("PROTOBUF", ORDER, {"item.proto": ITEM}))
    pool = descriptor_pool.DescriptorPool()
    for file in compiled._files.values():
        pool.Add(file)
    found = map(pool.FindMessageTypeByName, ("shop.Order", "shop.Other.Inner"))
    return list(map(message_factory.GetMessageClass, found))


@pytest.mark.parametrize("as_text", [False, True], ids=["descriptors", "as Java registers it"])
def test_protobuf(client, write, read, prefix, as_text):
    order, inner = messages()
    code = {"value": base64.b64encode((1001).to_bytes(2)).decode()}
    items = [{"sku": "tea", "price": 2.5, "code": code}, {"sku": "jam", "code": code}]
    sound = {"user": 7, "items": items, "kind": "BUY", "at": "2026-03-01T12:00:00Z"}
    orders = [sound, sound | {"items": [{"price": 1}]}, sound | {"kind": "VIEW"}]
    values = write(ProtobufSerializer, order, [json_format.ParseDict(o, order()) for o in orders])
    values += write(ProtobufSerializer, inner, [inner(source="a", target="b")])
    if as_text:
        client.register_schema(f"{prefix}-item", Schema(ITEM, "PROTOBUF"))
        text = Schema(ORDER, "PROTOBUF", [SchemaReference("item.proto", f"{prefix}-item", 1)])
        frame = client.register_schema(f"{prefix}-order", text).to_bytes(5)
        values = [frame + value[5:] for value in values]
    fields = {"source": "user", "target": "items[].sku", "relation": "items[].code"}
    fields |= {"time": "at", "weight": "items[].price"}
    damaged = [values[0][:-3], values[0][:5] + b"\x02\x12", values[0][:5]]
    rows, faults = read([*values, *damaged], fields=fields, where=("kind=BUY",))
    assert shown(rows, *fields) == [("7", "tea", "1001", NOON, 2.5), ("7", "jam", "1001", NOON, 0)]
    assert causes(faults) == {
        1: "missing_field",
        4: "malformed",
        5: "schema_registry",
        6: "schema_registry",
    }
    assert shown(read(values[3:])[0], "source", "relation", "target") == [("a", "link", "b")]


def test_json_schema_is_read_with_or_without_the_registry(write, read):
    day = {"type": "integer", "title": "io.debezium.time.Date"}
    schema = json.dumps({"type": "object", "title": "Event", "properties": {"day": day}})
    records = write(JSONSerializer, schema, [{"source": "a", "target": "b", "day": 20513}])
    assert shown(read(records, fields={"time": "day"})[0], "time") == [(NOON - 12 * 3600,)]
    assert shown(decode([{"source": "c", "target": "d"}, *records])[0]) == [("c", "d"), ("a", "b")]


def test_a_schema_that_the_registry_lacks_or_that_is_broken_rejects_its_records(
    client, read, prefix
):
    broken = client.register_schema(
        prefix, Schema(ORDER.replace("item.proto", "absent.proto"), "PROTOBUF")
    )
    _, faults = read([number.to_bytes(5) + b"\0\x02a" for number in (999_999, broken)])
    assert causes(faults) == {0: "schema_registry", 1: "schema_registry"}
    assert ("999999" in faults[0].message, "absent.proto" in faults[1].message) == (True, True)


class Gate(BaseHTTPRequestHandler):
    """What stands before a managed registry: TLS, a login, and now and then an outage."""

    def do_GET(self):
        known = self.headers["Authorization"] == "Basic " + base64.b64encode(b"key:secret").decode()
        self.send_response(self.server.status if known else 401)
        self.end_headers()
        if known and self.server.status == 200:
            with urllib.request.urlopen(self.server.url + self.path) as reply:
                self.wfile.write(reply.read())

    def log_message(self, *_):
        pass


@pytest.fixture
def gate(url, certificates):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "broker.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), Gate) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url, server.status = url, 200
        server.settings = {
            "schema_registry": f"https://127.0.0.1:{server.server_port}",
            "schema_registry_username": "key",
            "schema_registry_password": "secret",
            "schema_registry_cafile": str(certificates / "ca.crt"),
        }
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_registry_that_is_down_or_keeps_us_out_rejects_nothing(write, gate, url):
    records = write(
        AvroSerializer, avro(source="string", target="int"), [{"source": "a", "target": 1}]
    )
    assert shown(decode(records, registry=RegistrySettings(**gate.settings))[0]) == [("a", "1")]
    for settings, message in [
        (gate.settings | {"schema_registry_password": "wrong"}, "wants a login"),
        (gate.settings | {"schema_registry_cafile": None}, "not trusted"),
        ({"schema_registry": f"http://127.0.0.1:{free_port()}"}, "does not answer"),
        ({"schema_registry": url.removesuffix("/ccompat/v6")}, "check --schema-registry"),
    ]:
        with pytest.raises(Unavailable, match=message):
            decode(records, registry=RegistrySettings(**settings))


def test_the_service_waits_for_its_registry_and_fails_its_probe(
    write, gate, broker, prefix, tmp_path
):
    schema = avro(source="string", target={"type": "array", "items": "int"}, time="long")
    orders = [{"source": "a", "target": [1, 2], "time": NOON + day * 86400} for day in range(2)]
    flags = [f"{flag(name)}={value}" for name, value in gate.settings.items()]
    gate.status = 503
    with Graph(broker.address, prefix, tmp_path) as graph:
        graph.create("events")
        graph.produce(write(AvroSerializer, schema, orders))
        service = graph.serve("--interval=1d", "--model=none", "--field=target=target[]", *flags)
        service.until(lambda: "status 503" in str(service.get("/healthz")))
        assert service.get("/healthz")[0] == 503
        gate.status = 200
        assert graph.until("periods", 1)[0]["events"] == 2
        assert (service.get("/healthz")[0], graph.records("rejected")) == (200, [])
