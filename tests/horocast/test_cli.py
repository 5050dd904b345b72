import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.harness.graphs import HOROCAST
from horocast.cli import COMMANDS
from horocast.commands.record_lines import forecast_line
from horocast.commands.serve import command as serve
from horocast.streams.errors import HorocastError
from horocast.streams.kafka.broker import free_port


@pytest.fixture
def events(tmp_path):
    (tmp_path / "events.csv").write_text("who,what,time\na,b,0\na,c,1\na,b,2\na,b,3\n")
    return tmp_path / "events.csv"


def test_help_imports_nothing_heavy():
    script = f"""
import sys
from pathlib import Path
from horocast.cli import horocast
for command in [[], *([name] for name in {list(COMMANDS)})]:
    horocast([*command, "--help"], standalone_mode=False)
assert not {{"numpy", "torch", "numba", "pyarrow", "faust", "kafka"}} & sys.modules.keys()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "--max-jump" in done.stdout


def test_a_flag_beats_a_variable_and_a_variable_beats_the_file(cli, events, tmp_path):
    (config := tmp_path / "graph.toml").write_text(
        'interval = 4\nmodel = "none"\nbroker = "elsewhere:1"\nmax-jump = 3\n'
        'field = { source = "who", target = "what" }\n'
    )

    def periods(*flags, **variables):
        arguments = ("replay", events, "--out", tmp_path, "--config", config, *flags)
        return json.loads(cli(*arguments, env=variables).stdout)["periods"]

    assert periods() == 1
    assert periods(HOROCAST_INTERVAL="2") == 2
    assert periods("--interval=1", HOROCAST_INTERVAL="2") == 4


@pytest.mark.parametrize(
    ("flags", "config", "words"),
    [
        ("--interval=1", "horizn = 3", "horizn"),
        ("--interval=1", "= 3", "--config"),
        ("--interval=1 --field source", "", "NAME=VALUE"),
        ("--interval=1 --field sorce=who", "", "sorce"),
        ("--interval=1", "", "who"),
        ("--interval=soon", "", "soon"),
        ("--interval=1 --dim=0", "", "--dim"),
        ("--interval=1 --set source=a --set target=b --weights=absent", "", "absent"),
    ],
)
def test_a_mistake_is_named(cli, events, tmp_path, flags, config, words):
    (tmp_path / "graph.toml").write_text(config)
    with pytest.raises(HorocastError, match=words):
        cli(
            "replay", events, "--out", tmp_path, "--config", tmp_path / "graph.toml", *flags.split()
        )


def test_a_wrong_address_is_one_line_and_a_failure(events):
    arguments = ["send", events, "--broker", f"127.0.0.1:{free_port()}"]
    done = subprocess.run([*HOROCAST, *arguments], capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "nothing answers" in done.stderr


def test_a_name_cannot_drive_the_terminal():
    best = [{"node": "São\nPaulo", "probability": 0.5}]
    line = forecast_line({"source": "\x1b[2J", "relation": "r", "candidates": best})
    assert line == "\\x1b[2J r → São\\nPaulo 50%"


def test_the_manual_lists_every_flag_of_serve_with_its_default():
    page = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()
    documented = dict(re.findall(r"^\| `(--[\w-]+)` \| `?(.*?)`? \|", page, re.MULTILINE))
    flags = {option.opts[0]: option for option in serve.params if option.opts[0].startswith("--")}
    assert documented.keys() == flags.keys() - {"--config"}
    for name, shown in documented.items():
        if type(default := flags[name].default) in (int, float, str):
            assert shown == str(default), name
