"""Files as data frames, Spark, Hive, R, Zeek and public data sets write them."""

import json
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from horocast.streams.errors import HorocastError
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.periods import Calendar
from horocast.streams.files import text
from horocast.streams.files.reader import read_events
from tests.streams.files.reading import DAYS, causes, edges, read

NOW = 1_700_000_000


@pytest.fixture
def path(tmp_path):
    return tmp_path / "events"


def targets(path, *names):
    content = "source,target,time\n" + "".join(f"a,{name},{NOW}\n" for name in names)
    return [row["target"] for row in read(path, content) if not row["error"]]


def folder_rows(folder, *names, **mapping):
    with read_events([str(folder)], Mapping(**mapping), DAYS) as events:
        rows = [row for batch in events.batches() for row in batch.to_pylist()]
    return [tuple(row[name] for name in names) for row in rows]


def test_ids_written_as_floats_are_whole_unless_the_column_has_other_values(path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 50)
    assert targets(path, "70.0", "", "70", "007", "-3.00", "1e+05") == [
        "70",
        "70",
        "007",
        "-3",
        "100000",
    ]
    for other in ("2.5", "beta", "1e5"):
        assert targets(path, *["2.0"] * 20, other) == [*["2.0"] * 20, other]


@pytest.mark.parametrize("name", ["2.5e+17", "1.23457E+11", "12345678901234568.0"])
def test_ids_that_have_lost_their_digits_stop_the_command(path, name):
    with pytest.raises(HorocastError, match=r"line 3: target is .* lost their digits"):
        targets(path, "12", name)


def test_a_hive_folder_s_names_are_columns(tmp_path):
    for kind, shop, source in [("rated", "a%2Fb", "x"), ("saw", "__HIVE_DEFAULT_PARTITION__", "y")]:
        (part := tmp_path / f"relation={kind}" / f"shop={shop}").mkdir(parents=True)
        pq.write_table(pa.table({"source": [source], "target": [1], "time": [NOW]}), part / "0")
    assert folder_rows(tmp_path, "source", "relation") == [("x", "rated"), ("y", "saw")]
    assert folder_rows(part / "0", "relation") == [("saw",)]
    assert folder_rows(
        tmp_path, "target", fields={"target": "shop"}, where=("relation=rated",)
    ) == [("a/b",)]


def test_a_spark_folder_is_its_parts_in_time_order(tmp_path):
    for name, content in {
        "part-0.csv": f"source,target,time\na,x,{NOW + 1}\n",
        "part-1.csv": "",
        "part-2.csv": f"source,target,time\nb,x,{NOW}\n",
        "_SUCCESS": "{}",
        ".part-0.csv.crc": "\0",
        "_temporary/0/part-3.csv": "cut sh",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert folder_rows(tmp_path, "source") == [("b",), ("a",)]
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(HorocastError, match="may hold deleted rows"):
        folder_rows(tmp_path)


@pytest.mark.parametrize(("int96", "hours"), [(True, 0), (False, 5)])
def test_int96_times_are_instants_and_others_with_no_zone_are_local(path, int96, hours):
    at = datetime.fromtimestamp(NOW, UTC).replace(tzinfo=None)
    table = pa.table({"source": ["a"], "target": ["b"], "time": [at], "log": [[{"at": at}]]})
    pq.write_table(table, path, use_deprecated_int96_timestamps=int96, store_schema=False)
    for fields in ({}, {"time": "log[].at"}):
        (row,) = read(path, calendar=Calendar("1d", "America/New_York"), fields=fields)
        assert row["time"] == NOW + hours * 3600


def test_a_last_column_may_stand_for_many(path):
    content = "source,target,time,features\na,x,1,0.1,0.2\nb,y,2,0.3,0.4,0.5\nc,z,3\n"
    rows = read(path, content.replace("c,z,3\n", ""), Calendar("1"))
    assert edges(rows) == [("a", "x", 1), ("b", "y", 2)]
    # Among rows that fit the header, more cells mean a stray comma.
    assert causes(read(path, content.replace("3\n", "3,0\n"), Calendar("1"))) == dict.fromkeys(
        [2, 3], "malformed"
    )


def test_r_s_row_numbers_are_not_sources(path):
    content = '"source" "target" "time" "stars"\n"1" 7 8 10 5\n"2" 8 9 20 4\n'
    assert edges(read(path, content, Calendar("1"))) == [("7", "8", 10), ("8", "9", 20)]


def test_double_colons_separate_cells_unless_they_are_in_addresses(path):
    fields = {"source": "1", "target": "2", "time": "4", "weight": "3"}
    (row,) = read(path, f"3::0042::4.5::{NOW}\n", fields=fields)
    assert (row["target"], row["weight"], row["raw"]) == ("0042", 4.5, f"3::0042::4.5::{NOW}")
    assert edges(read(path, f"fe::1,fe::2,fe::3,{NOW}\n", fields=fields | {"weight": "4"})) == [
        ("fe::1", "fe::2", NOW)
    ]


def test_a_zeek_log(path):
    lines = [
        "#separator \\x09",
        "#path dns",
        "#fields ts id.orig_h query relation",
        "#types time addr string string",
    ]
    lines += [f"{NOW}.5 192.0.2.1 a.example -", f"{NOW}.75 192.0.2.2 - A", "#close 2023-11-14"]
    fields = {"source": "id.orig_h", "target": "query", "time": "ts"}
    rows = read(path, "\n".join(lines).replace(" ", "\t"), fields=fields)
    assert (edges(rows)[0], rows[0]["relation"]) == (("192.0.2.1", "a.example", NOW + 0.5), None)
    assert causes(rows) == {6: "missing_field"}
    with pytest.raises(HorocastError, match=r"found 'ts', 'id\.orig_h', 'query'"):
        read(path)


def test_columns_of_one_name_are_told_apart_by_number(path):
    fields = {"source": "2", "target": "3", "time": "Day"}
    assert edges(read(path, f"Day,Iban,Iban\n{NOW},a,b\n", fields=fields)) == [("a", "b", NOW)]


def test_a_cell_may_hold_json_and_a_filter_s_column_must_exist(path):
    content = (
        f'source,time,cart,kind\na,{NOW},"[{{""sku"": 1}}, {{""sku"": 2}}]",buy\nb,soon,,view\n'
    )
    rows = read(path, content, fields={"target": "cart[].sku"}, where=("Kind=buy",))
    assert edges(rows) == [("a", "1", NOW), ("a", "2", NOW)]
    with pytest.raises(HorocastError, match=r"no column 'knid'.*Check --where"):
        read(path, fields={"target": "cart[].sku"}, where=("knid=buy",))


@pytest.mark.parametrize("indent", [None, 2])
def test_records_in_a_wrapper(path, indent):
    calls = [{"who": {"name": name}, "api": "s3", "at": NOW} for name in ("a", "b")]
    fields = {"source": "Records[].who.name", "target": "Records[].api", "time": "Records[].at"}
    rows = read(path, json.dumps({"Records": calls}, indent=indent), fields=fields)
    assert edges(rows) == [("a", "s3", NOW), ("b", "s3", NOW)]
    with pytest.raises(HorocastError, match=r"found 'Records\[\]\.who\.name', 'Records\[\]\.api'"):
        read(path)


def test_a_date_that_has_not_come_does_not_hold_back_a_retraction(path):
    content = (
        "source,target,time,op\na,x,2024-01-01,\nb,x,2400-01-01,\na,,,forget\nc,x,2024-01-02,\n"
    )
    assert [row["source"] for row in read(path, content)] == ["a", "a", "c", "b"]


def test_a_weight_with_a_comma_is_not_guessed_at_but_pointed_out(path, caplog):
    rows = read(path, f"source;target;time;weight\na;b;{NOW};−2.5\na;b;{NOW};1,250\n")
    assert [str(row["weight"]) for row in rows] == ["-2.5", "nan"]
    assert "line 3: a weight is ignored" in caplog.text
