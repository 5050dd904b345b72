import json
import shlex

import click
import pytest

from benchmarks.harness.graphs import Graph
from horocast.commands import options
from horocast.commands.inspect import _lines
from horocast.streams.errors import HorocastError
from horocast.streams.settings import StreamSettings
from tests.streams.intake.records import NOON, decode

RATINGS = f"userId,movieId,rating,timestamp\n1,1,4.5,{NOON}\n2,,3,{NOON}\n2,7,3,{NOON}\n"


@pytest.fixture
def inspect(cli):
    return lambda *flags, **more: json.loads(cli("inspect", *flags, **more).stdout)


def test_a_file_gets_flags_that_work_and_a_warning_about_its_numbers(
    inspect, cli, tmp_path, caplog
):
    (file := tmp_path / "ratings.csv").write_text(RATINGS)
    found = inspect(file)
    assert "no column 'source'" in found["problem"]
    flags = shlex.split(found["suggestion"]["flags"])
    assert flags[1::2] == ["source=userId", "target=movieId", "time=timestamp", "weight=rating"]

    found = inspect("-", *flags, "--interval=1d", input=RATINGS)
    sound, bad, _ = found["records"]
    assert (sound["record"], bad["rejected"]["cause"]) == (f"1,1,4.5,{NOON}", "missing_field")
    assert sound["events"][0].items() >= {"time": "2026-03-01T12:00:00Z", "weight": 4.5}.items()
    assert (found["events"], found["rejected"][0]["count"], found["suggestion"]) == (2, 1, None)
    assert "share numbers, such as 1" in found["warnings"][0]
    assert "1 rejected as missing_field, such as line 3: movieId" in "\n".join(_lines(found))
    assert not inspect(file, *flags, "--set=target_type=film")["warnings"]

    cli("replay", file, *flags, "--interval=1d", "--model=none", "--out", tmp_path / "out")
    assert caplog.text.count("share numbers") == 1


def test_a_topic_warns_of_shared_numbers_once(caplog):
    decode([{"source": n % 7, "target": n % 5 + 6} for n in range(5000)])
    assert caplog.text.count("t: sources and targets share numbers, such as 6") == 1


def test_a_topic_is_read_without_a_trace(inspect, broker, prefix, tmp_path):
    items = [{"sku": "tea", "price": 2.5}, {"sku": "jam", "price": 4}]
    after = {"id": 1, "customer": "ann", "items": json.dumps(items), "order_date": 20513}
    with Graph(broker.address, prefix, tmp_path) as graph:
        graph.create("orders", partitions=2)
        graph.produce([{"op": "c", "before": None, "after": after}, b"\xff"], "orders", partition=1)
        topic = ("--broker", broker.address, "--events-topic", graph.topic("orders"))
        found = inspect(*topic)
        assert "--format debezium" in found["records"][0]["rejected"]["message"]
        found = inspect(*topic, *shlex.split(found["suggestion"]["flags"]))
        events = found["records"][0]["events"]
        assert [(e["source"], e["target"], e["weight"], e["time"][:10]) for e in events] == [
            ("ann", "tea", 2.5, "2026-03-01"),
            ("ann", "jam", 4, "2026-03-01"),
        ]
        assert found["rejected"][0]["place"] == "partition 1, offset 1"
        with pytest.raises(HorocastError, match=f"has no topic {prefix}.events"):
            inspect("--broker", broker.address, "--prefix", prefix)
        with graph.admin() as admin:
            assert [name for name in admin.list_topics() if prefix in name] == [topic[-1]]


def parsed(*arguments):
    @click.command()
    @options.config_option
    @options.format_option
    @options.mapping_options
    @options.settings_options(StreamSettings, only=("interval",))
    def command(**values):
        return values["interval"], options.topic_mappings([], values)

    return command(list(map(str, arguments)), standalone_mode=False)


def test_a_topic_s_table_inherits_field_and_set_key_by_key(tmp_path):
    (config := tmp_path / "graph.toml").write_text("""
        interval = "1d"
        schema-registry = "http://registry"
        set = { source_type = "user", relation = "saw" }
        field = { source = "user", target = "page" }
        [topics.orders]
        field = { target = "sku", relation = "kind" }
        where = "kind!=test"
    """)
    interval, topics = parsed("--config", config)
    orders = topics["orders"]
    assert orders.fields == {"source": "user", "target": "sku", "relation": "kind"}
    assert (orders.constants, orders.where) == ({"source_type": "user"}, ("kind!=test",))
    assert (interval, orders.registry.schema_registry) == ("1d", "http://registry")


def test_two_intervals_are_refused():
    with pytest.raises(HorocastError, match="--interval is given as both 1d and 1w"):
        parsed("--interval", "1d", "--interval", "1w")
    with pytest.raises(click.MissingParameter):
        parsed()
