import csv
import io
import random

import pytest

from horocast.streams.errors import HorocastError
from horocast.streams.events.periods import Calendar
from horocast.streams.files import text
from tests.streams.files.reading import causes, edges, read

CLEAN = "source,target,time\n007,NA,1700000000\n1e5,São Paulo,1700000001.5\n#tag,null,1700000002\n"
EDGES = [
    ("007", "NA", 1700000000),
    ("1e5", "São Paulo", 1700000001.5),
    ("#tag", "null", 1700000002),
]
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
BODY = "".join(ROWS)
BY_NUMBER = {"source": "1", "target": "2", "time": "3"}
FORMS = {
    "clean": lambda t: t,
    "semicolons": lambda t: t.replace(",", ";"),
    "tabs": lambda t: t.replace(",", "\t"),
    "bars": lambda t: t.replace(",", " | "),
    "spaces": lambda t: t.replace("São Paulo", '"São Paulo"').replace(",", " "),
    "aligned": lambda t: " " + t.replace("São Paulo", '"São Paulo"').replace(",", "   "),
    "padded": lambda t: t.replace("São Paulo", '"São Paulo"').replace(",", ", "),
    "bom": lambda t: "\ufeff" + t,
    "utf-16": lambda t: t.encode("utf-16"),
    "crlf": lambda t: t.replace("\n", "\r\n"),
    "cr": lambda t: t.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "quoted": lambda t: '"' + t.replace(",", '","').replace("\n", '"\n"')[:-1],
    "empty rows": lambda t: t.replace("\n", "\n\n,,\n  \n"),
    "comments": lambda t: "# Exported, 1 March, 2026\n% 3 4 5\n" + t,
    "trailing separator": lambda t: t.replace("\n", ",\n"),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "events.csv"


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(path, form):
    assert edges(read(path, FORMS[form](CLEAN))) == EDGES
    assert edges(read(path, FORMS[form](CLEAN), fields=BY_NUMBER)) == EDGES
    assert edges(read(path, FORMS[form](BODY), fields=BY_NUMBER)) == EDGES


@pytest.mark.parametrize(
    "head",
    [
        " Source ,TARGET,Time\n",
        "Monthly report,,\nsep=,\n\n" + HEADER,
        "# " + HEADER,
        "# source,target,time,was\n" + HEADER,
    ],
)
def test_the_header_is_found(path, head):
    rows = read(path, head + BODY)
    assert edges(rows) == EDGES
    assert rows[0]["line"] == head.count("\n") + 1


def test_fields_are_mapped_and_constants_set(path):
    content = (
        'Target Type,"x""; --",user.id,time,id,op\nshop,a,b,1700000000,9,paid\n,a,,1700000000,,\n'
    )
    fields = {"source": 'x"; --', "target": "user.id"}
    good, bad = read(path, content, fields=fields, constants={"relation": "r"}, foreign=True)
    names = ["source", "relation", "target", "source_type", "target_type", "id", "op", "error"]
    assert [good[name] for name in names] == ["a", "r", "b", None, "shop", None, None, None]
    assert bad["error"].startswith("missing_field: user.id")


def test_bad_rows_keep_their_line_and_text(path):
    lines = [
        b"source,target,time",
        b'"two\nlines",b,1700000000',
        b"short,1700000000",
        b"a,b,1700000000,more",
        b'"open,b,1700000000',
        b"a,b,soon",
        b"S\xe3o,b,1700000000",
        b"a,b,",
        b'"say ""hi"", then",5" disk,1700000000,',
    ]
    rows = read(path, b"\n".join(lines))
    assert causes(rows) == {
        4: "malformed",
        5: "malformed",
        6: "malformed",
        7: "bad_time",
        8: "malformed",
        9: "missing_field",
    }
    assert [row["raw"] for row in rows] == [x.decode(errors="backslashreplace") for x in lines[1:]]
    assert rows[0]["source"] == "two\nlines"
    assert edges(rows)[-1] == ('say "hi", then', '5" disk', 1700000000)


def test_a_bad_first_row_is_not_taken_for_a_title(path):
    rows = read(path, "1 2\n1 2 soon\n3 4 1700000000\n5 6 1700000000\n", fields=BY_NUMBER)
    assert causes(rows) == {1: "malformed", 2: "bad_time"}


def test_a_quote_in_tsv_may_be_part_of_a_name(path):
    rows = read(path, 'source\ttarget\ttime\n"Big" Joe\tb\t1700000000\n')
    assert edges(rows) == [('"Big" Joe', "b", 1700000000)]


def test_a_space_may_part_the_date_from_the_clock(path):
    expected = [("a", "b", 1700000000)]
    assert edges(read(path, "a b 2023-11-14 22:13:20\n", fields=BY_NUMBER)) == expected
    assert edges(read(path, "time source target\n2023-11-14 22:13:20 a b\n")) == expected


@pytest.mark.parametrize("seed", range(5))
def test_whatever_a_csv_writer_writes_is_read_back(path, monkeypatch, seed):
    monkeypatch.setattr(text, "BLOCK", 300)
    rng = random.Random(seed)
    pieces = ["a", "é", " ", ",", ";", "\t", '"', "\n", "\nx,y,1\n", "\\", "#"]
    names = ["<" + "".join(rng.choices(pieces, k=rng.randrange(4))) + ">" for _ in range(400)]
    expected = [(names[i], names[-i], i) for i in range(200)]
    out = io.StringIO()
    csv.writer(out, delimiter=",;\t ,"[seed]).writerows([("source", "target", "time"), *expected])
    rows = read(path, out.getvalue(), Calendar("1"))
    assert edges(rows) == expected
    lines = out.getvalue().splitlines()
    assert all(lines[row["line"] - 1] == row["raw"].split("\n")[0] for row in rows)


@pytest.mark.parametrize(
    ("content", "fields", "message"),
    [
        (
            "1 2 1082040961\n3 4 1082155839\n",
            {},
            "--field source=1 --field target=2 --field time=3",
        ),
        ("2026-03-01,7,8\n", {}, "--field source=2 --field target=3 --field time=1"),
        ("Report,,\nfrom,to,time\na,b,1\n", {}, "'source', 'target'; found 'from', 'to', 'time'"),
        ("source,target\na,b\n", {}, "no column 'time'.*--field time=COLUMN"),
        (CLEAN, {"relation": "kind"}, "no column 'kind'; found 'source', 'target', 'time'"),
        (BODY, BY_NUMBER | {"time": "4"}, "no column '4'"),
        ("source,target,time,time\na,b,1,2\n", {}, "two columns are named 'time'"),
        ("source,target,time\na,b,2014\n", {}, "line 2: .*--date-format %Y .*--interval 1"),
        pytest.param(HEADER.strip() + ",x" * 4094, {}, "the most is 4096", id="too wide"),
        ("\n \n", {}, "it is empty"),
        ("\0\1\2\n", {}, "nor text"),
    ],
)
def test_a_file_that_cannot_be_read_says_what_to_do(path, content, fields, message):
    with pytest.raises(HorocastError, match=f"events.csv: .*{message}"):
        read(path, content, fields=fields)


def test_a_header_alone_has_no_rows(path):
    assert read(path, HEADER) == []
