"""The real connector on a real PostgreSQL: the graph must equal the table."""

from collections import Counter

import pytest

from benchmarks.harness.graphs import Graph, wait_for
from horocast.streams.events.mapping import Mapping
from tests.streams.intake import servers
from tests.streams.intake.driver import Stream

# Keys run against time, so the snapshot is far from sorted.
SNAPSHOT = """
CREATE TABLE orders (id int PRIMARY KEY, customer numeric(9), sku text, tags text[], shop numeric,
    price numeric(9, 2), note text, day date, placed timestamp, paid timestamptz);
ALTER TABLE orders ALTER note SET STORAGE EXTERNAL;
INSERT INTO orders SELECT n, 1000 + n % 37, 'sku-' || n % 11, ARRAY['a', 'tag-' || n % 3], n % 5,
    n / 4.0, repeat('long ', 1000 * (n = 1)::int), moment, moment, moment AT TIME ZONE 'Asia/Tokyo'
FROM generate_series(1, 300) n,
    LATERAL (SELECT timestamp '2026-03-02 00:30' + n * 7 % 40 * interval '1 day') m(moment);
"""
CHANGES = """
INSERT INTO orders SELECT id + 1000, customer, 'new', tags, shop, -price, '', day, placed, paid
    FROM orders WHERE id <= 20;
UPDATE orders SET sku = 'changed', tags = tags || 'more'::text WHERE id % 10 = 1;
UPDATE orders SET sku = NULL, tags = NULL WHERE id % 10 = 2;
UPDATE orders SET sku = 'back' WHERE id = 12;
UPDATE orders SET note = 'no edge changes' WHERE id % 10 = 3;
UPDATE orders SET id = -id WHERE id % 10 = 4;
DELETE FROM orders WHERE id % 10 = 5;
"""
TRUNCATE = """
CREATE TEMPORARY TABLE kept AS SELECT * FROM orders WHERE id = 7;
TRUNCATE orders;
INSERT INTO orders SELECT * FROM kept;
"""
LAST = "INSERT INTO orders (id, note) VALUES ({0}, 'end of step {0}');"
PLAIN = {"key.converter.schemas.enable": "false", "value.converter.schemas.enable": "false"}
PLAIN |= {"decimal.handling.mode": "string"}
PLAIN |= dict.fromkeys(
    ("key.converter", "value.converter"), "org.apache.kafka.connect.json.JsonConverter"
)

# Each way to read the table, and the query for the edges that it should give.
READINGS = [
    ("wrapped", {"target": "sku", "time": "placed"}, "sku, placed AT TIME ZONE 'Asia/Tokyo'"),
    (
        "wrapped",
        {"target": "shop", "time": "day"},
        "shop, day::timestamp AT TIME ZONE 'Asia/Tokyo'",
    ),
    ("plain", {"target": "tags[]", "time": "paid", "id": "id"}, "unnest(tags), paid"),
]


def connector(database, prefix, form):
    return {
        "name": form,
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "database.hostname": "127.0.0.1",
        "database.port": database.port,
        "database.user": "postgres",
        "database.dbname": "postgres",
        "plugin.name": "pgoutput",
        "slot.name": form,
        "publication.name": form,
        "topic.prefix": f"{prefix}.{form}",
        "skipped.operations": "none",
        "poll.interval.ms": 20,
    } | (PLAIN if form == "plain" else {})


def learned(stream):
    """The sum of the weights at each time, of the edges that stand."""
    sums = Counter()
    for entry in stream.entries:
        for edges, weights, sign in (
            (entry.edges, entry.weights, 1),
            (entry.retracted, entry.retracted_weights, -1),
        ):
            for time, weight in zip(edges.time, weights, strict=True) if edges else ():
                sums[time] += sign * weight
    return {time: total for time, total in sums.items() if total}


@pytest.fixture
def topics(broker, prefix, tmp_path):
    with Graph(broker.address, prefix, tmp_path) as graph:
        for form in ("wrapped", "plain"):
            graph.create(f"{form}.public.orders")
        yield lambda form: graph.records(f"{form}.public.orders")


def test_the_graph_equals_the_table(broker, prefix, topics, tmp_path):
    common = {"source": "customer", "weight": "price"}
    streams = [
        Stream(
            mapping=Mapping(common | fields, format="debezium"),
            interval="1d",
            timezone="Asia/Tokyo",
            id_window=5000,
        )
        for _, fields, _ in READINGS
    ]
    with servers.postgres(tmp_path / "postgres.log") as database:
        database.sql(SNAPSHOT + LAST.format(9000))
        connectors = [connector(database, prefix, form) for form in ("wrapped", "plain")]
        with servers.kafka_connect(tmp_path, broker.address, connectors):
            for step, statements in enumerate([None, CHANGES, TRUNCATE], 9000):
                if statements:
                    database.sql(statements + LAST.format(step))
                for stream, (form, _, columns) in zip(streams, READINGS, strict=True):
                    wait_for(
                        lambda f=form, s=step: any(
                            b"step %d" % s in (r.value or b"") for r in topics(f)
                        )
                    )
                    stream.logs[0] = topics(form)
                    rows = database.sql(
                        "SELECT source, target, extract(epoch FROM time), price FROM"
                        f" (SELECT customer, {columns}, price FROM orders) e(source, target, time)"
                        " WHERE target IS NOT NULL"
                    )
                    assert rows
                    assert stream.wait(12).graph() == sorted((s, "link", t) for s, t, *_ in rows)
                    sums = Counter()
                    for *_, time, price in rows:
                        sums[float(time)] += float(price)
                    assert learned(stream) == {time: total for time, total in sums.items() if total}
                    assert not stream.rejections
                    assert statements or not stream.late()
