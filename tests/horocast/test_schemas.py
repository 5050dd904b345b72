"""The JSON Schemas in the manual."""

import json

import pytest
from jsonschema import Draft202012Validator

from horocast.schemas import documents
from tests.horocast.pages import ROOT, run
from tests.horocast.shop import orders

FOLDER = ROOT / "docs/schemas"


def validator(name):
    schema = json.loads((FOLDER / f"{name}.json").read_text("utf-8"))
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_they_are_current():
    written = {path.name: path.read_text("utf-8") for path in FOLDER.iterdir()}
    assert written == documents(), "run: python -m horocast.schemas docs/schemas"


def test_real_inputs_and_outputs_are_valid(tmp_path):
    asked = {"time": "2026-03-03", "relation": "bought"}
    queries = [
        asked | {"id": "q", "source": "alice", "explain": True},
        asked | {"id": 2, "source": "alice", "target": "tea"},
        asked | {"source": "stranger", "target": "nothing"},
        asked | {"source": "both"},
        asked | {"target": "tea", "time": "2026-01-01"},
    ]
    for name, rows in (("events", orders(range(1, 4))), ("queries", queries)):
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    flags = ["--queries", tmp_path / "queries.jsonl", "--out", tmp_path, "--interval=1d"]
    run("replay", tmp_path / "events.jsonl", *flags)
    for name, file in {
        **{name: f"{name}s" for name in ("event", "forecast", "answer", "embedding")},
        **{"query": "queries", "summary": "periods"},
    }.items():
        records, schema = (tmp_path / f"{file}.jsonl").read_text().splitlines(), validator(name)
        assert records
        for record in records:
            schema.validate(json.loads(record))


@pytest.mark.parametrize(
    ("name", "record"),
    [("event", {"source": ""}), ("event", {"op": "move"}), ("query", {"top": 0}), ("summary", {})],
)
def test_bad_records_are_not(name, record):
    assert not validator(name).is_valid(record)
