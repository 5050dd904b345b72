"""The examples in the manual, read from the pages themselves."""

import json
import re
from pathlib import Path

import click
import pytest

from horocast.commands import options
from tests.streams.intake.driver import Stream

DOCS = Path(__file__).parents[3] / "docs"
PAGE = (DOCS / "existing-topics.md").read_text() + (DOCS / "mappings.md").read_text()
EXAMPLES = re.findall(r"```json\n(.*?)```\s*```toml\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize(("number", "relation"), [(0, "viewed"), (1, "ordered"), (2, "ordered")])
def test_the_example_record_becomes_the_edge_that_it_describes(number, relation, tmp_path):
    record, table = EXAMPLES[number]
    (tmp_path / "graph.toml").write_text(table)
    command = click.command()(options.config_option(lambda: options.topic_mappings([], {})))
    (mapping,) = command(["--config", tmp_path / "graph.toml"], standalone_mode=False).values()
    stream = Stream(mapping=mapping).put(json.loads(record)).wait()
    assert stream.graph() == [("maya", relation, sku) for sku in re.findall("mocha|scone", record)]
    assert stream.intake.writer.registrar.directory.type_names == ["customer", "drink"]
