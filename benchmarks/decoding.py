"""Records decoded a CPU second, in each format; and what it costs to hand Python's rows to intake.

python -m benchmarks.decoding [RECORDS]
"""

import io
import json
import sys
import threading
import time
import timeit
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import fastavro
from google.protobuf import message_factory

from horocast.api.frames import opened
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.periods import Calendar
from horocast.streams.events.registry_settings import RegistrySettings
from horocast.streams.intake.decoder import decoder_for
from horocast.streams.intake.schemas.protobuf import ProtobufReader
from horocast.streams.intake.schemas.registry import Schema
from horocast.streams.intake.tables import table_rows

DAYS = Calendar("1d")
TYPES = {"source": "string", "relation": "string", "target": "string", "time": "long"}
AVRO = {"type": "record", "name": "E", "fields": [{"name": n, "type": t} for n, t in TYPES.items()]}
PROTO = """syntax = "proto3";
    message E { string source = 1; string relation = 2; string target = 3; int64 time = 4; }"""
SCHEMAS = {"1": ("AVRO", json.dumps(AVRO)), "2": ("PROTOBUF", PROTO), "3": ("JSON", "{}")}


class Schemas(BaseHTTPRequestHandler):
    """Each schema is fetched once, before the timing, so a real registry would add nothing."""

    def do_GET(self):
        kind, text = SCHEMAS[self.path.rpartition("/")[2]]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"schemaType": kind, "schema": text}).encode())

    def log_message(self, *_):
        pass


def formats():
    """Each one's name, its mapping's settings, and a function that writes an event in it."""
    parsed = fastavro.parse_schema(AVRO)
    message = ProtobufReader(Schema("PROTOBUF", PROTO, {})).message_at([0])
    proto = message_factory.GetMessageClass(message)

    def avro(event):
        fastavro.schemaless_writer(out := io.BytesIO(), parsed, event)
        return (1).to_bytes(5) + out.getvalue()

    def text(value):
        return json.dumps(value).encode()

    server = HTTPServer(("127.0.0.1", 0), Schemas)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    framed = {"registry": RegistrySettings(f"http://127.0.0.1:{server.server_port}")}
    return [
        ("JSON", {}, text),
        ("Avro", framed, avro),
        ("Protobuf", framed, lambda e: (2).to_bytes(5) + b"\0" + proto(**e).SerializeToString()),
        ("JSON Schema", framed, lambda e: (3).to_bytes(5) + text(e)),
        ("nested JSON", {"fields": {n: f"data.{n}" for n in TYPES}}, lambda e: text({"data": e})),
        ("Debezium", {"format": "debezium"}, lambda e: text({"op": "c", "after": e})),
    ]


def seconds(work, number=1):
    return min(timeit.repeat(work, timer=time.thread_time, number=number, repeat=15)) / number


def rate(events, settings, write):
    fields = {"topic": "events", "partition": 0, "timestamp": 0}
    records = [
        SimpleNamespace(**fields, offset=n, key=b"%d" % n, value=write(event))
        for n, event in enumerate(events)
    ]
    decoder = decoder_for(Mapping(**settings), DAYS)

    def decode():
        decoder.prepare(records)
        assert len(decoder.decode(records, 0, [])) == len(records)

    return len(records) / seconds(decode)


def feed(data):
    with opened(data, Mapping(), DAYS) as (events, _):
        return [table_rows(batch, 0, []) for batch in events.batches()]


def main(count=40_000):
    events = [
        {"source": f"user-{n * 7919 % 100_000}", "relation": "bought", "target": f"sku-{n % 5000}"}
        | {"time": 1_772_357_400_000 + n}
        for n in range(count)
    ]
    rates = {name: rate(events, settings, write) for name, settings, write in formats()}
    for name, found in rates.items():
        print(f"{name:12} {found:10,.0f} records a second, {found / rates['JSON']:.2f} of JSON's")
    for size in (1, 10):
        print(f"{size} dicts: {seconds(lambda n=size: feed(events[:n]), 100) * 1e6:.0f} µs")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
