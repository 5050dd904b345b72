import gzip
import json
import uuid
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from horocast.streams.errors import HorocastError
from tests.streams.files.reading import causes, edges, read

NOW = 1_700_000_000
NESTED = {"source": "data.user.id", "target": "data.item", "time": "at"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "events"


def test_json_names_are_text(path):
    names = {"7": "7", "7.0": "7", '"007"': "007", "1e3": "1000", "-0": "0"}
    names |= {str(2**63): str(2**63), r'"S\u00e3o \"P\""': 'São "P"', '" null "': " null "}
    content = "".join(f'{{"source": {name}, "target": "b", "time": {NOW}}}\n\n' for name in names)
    rows = read(path, content)
    assert edges(rows) == [(name, "b", NOW) for name in names.values()]
    assert [row["line"] for row in rows] == list(range(1, 2 * len(names), 2))


def test_bad_json_lines_spare_their_neighbours(path):
    good = b'{"source": "a", "target": "b", "time": "2023-11-14T22:13:20Z"}'
    bad = {
        b"{oops": "malformed",
        b"null": "malformed",
        b"[]": "malformed",
        b'{"x":' + b"[" * 100_000: "malformed",
        good + b"," + good: "malformed",
        good.replace(b'"a"', b'"\xff"'): "malformed",
        good.replace(b'"a"', b"true"): "bad_name",
        good.replace(b'"a"', b"1.5"): "bad_name",
        good.replace(b'"a"', b"1e999"): "bad_name",
        good.replace(b'"a"', b'{"b": 1}'): "bad_name",
        b'{"source": "a", "target": "b", "time": "soon"}': "bad_time",
        b'{"source": "a", "target": "b", "time": false}': "bad_time",
        b'{"source": "a", "target": "b"}': "missing_field",
    }
    rows = read(path, b"\n".join([*bad, good]))
    assert causes(rows) == dict(enumerate(bad.values(), 1))
    assert rows[0]["raw"] == "{oops"
    assert edges(rows)[-1] == ("a", "b", NOW)


def test_dotted_paths_in_json(path):
    records = [
        {"data": {"user": {"id": 1}, "item": "x"}, "at": NOW},
        {"data.user.id": 2, "data": {"item": "y"}, "at": NOW * 1000},
        {"data": {"user": None, "item": "x"}, "at": NOW},
        {"data": 5, "at": NOW},
    ]
    rows = read(path, "\n".join(map(json.dumps, records)), fields=NESTED)
    assert edges(rows[:2]) == [("1", "x", NOW), ("2", "y", NOW)]
    assert causes(rows) == {3: "missing_field", 4: "missing_field"}
    with pytest.raises(HorocastError, match=r"found 'data\.user\.id', 'data\.item', 'at'"):
        read(path)


def test_a_forget_needs_only_a_source(path):
    assert causes(read(path, '{"op": "forget", "source": "a"}')) == {}
    assert causes(read(path, '{"op": "forget", "data": {"user": {"id": 1}}}', fields=NESTED)) == {}


@pytest.mark.parametrize("indent", [None, 1])
def test_each_element_of_a_json_array_is_a_row(tmp_path, indent):
    events = [{"source": name, "target": "b", "time": NOW} for name in ("a", 1.5, "c")]
    rows = read(tmp_path / "[all]*.json", json.dumps(events, indent=indent))
    assert [row["source"] for row in rows if not row["error"]] == ["a", "c"]
    assert causes(rows) == {2: "bad_name"}
    assert json.loads(rows[1]["raw"]) == events[1]
    with pytest.raises(HorocastError, match=r"cut\.json: .*JSON"):
        read(tmp_path / "cut.json", json.dumps(events, indent=indent)[:-20])


def test_dotted_paths_in_parquet(path):
    at = datetime.fromtimestamp(NOW, UTC)
    data = [{"user": {"id": 1}, "item": "x"}, None]
    pq.write_table(pa.table({"data": data, "At": [at, at], "unread": [[1], [2]]}), path)
    rows = read(path, gzip.compress(path.read_bytes()), fields=NESTED)
    assert edges(rows)[0] == ("1", "x", NOW)
    assert causes(rows) == {2: "missing_field"}
    assert json.loads(rows[0]["raw"])["data"] == data[0]
    with pytest.raises(HorocastError, match=r"found 'data\.user\.id', 'data\.item', 'At'"):
        read(path)


@pytest.mark.parametrize(
    ("column", "names", "bad"),
    [
        (pa.array([7.0, float("nan"), 1.5, float("inf")]), ["7", None, None, None], [3, 4]),
        (pa.array([Decimal("7.00"), Decimal("7.50")]), ["7", None], [2]),
        (pa.array(["007", None]).dictionary_encode(), ["007", None], []),
        (pa.array(["NA"], pa.large_string()), ["NA"], []),
        (pa.array([b"ok", b"\xff"]), ["ok", None], [2]),
        (pa.array([uuid.UUID(int=1).bytes], pa.uuid()), [str(uuid.UUID(int=1))], []),
        (pa.array([True]), [None], [1]),
        (pa.array([[1]]), [None], [1]),
        (pa.nulls(1), [None], []),
    ],
)
def test_parquet_names_are_text(path, column, names, bad):
    count = len(column)
    pq.write_table(pa.table({"source": column, "target": [1] * count, "time": [NOW] * count}), path)
    rows = read(path)
    assert [row["source"] for row in rows] == names
    absent = {line: "missing_field" for line, name in enumerate(names, 1) if name is None}
    assert causes(rows) == absent | dict.fromkeys(bad, "bad_name")
