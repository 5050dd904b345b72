"""The manual's examples, and commands run in this process."""

import re
from pathlib import Path

from click.testing import CliRunner

from horocast.cli import horocast

ROOT = Path(__file__).parents[2]


def examples(page, language):
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def run(*arguments, env=None):
    done = CliRunner().invoke(horocast, list(map(str, arguments)), env=env, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done
