"""The `run` script, with stand-ins for the programs in its virtual environment."""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]


@pytest.fixture
def checkout(tmp_path):
    root = tmp_path / "a checkout"
    (root / ".venv/bin").mkdir(parents=True)
    for name in ("run", "requirements.lock", "pyproject.toml"):
        shutil.copy(ROOT / name, root)
    for name in ("python", "uv", "horocast"):
        program = root / ".venv/bin" / name
        program.write_text(f'#!/bin/sh\necho "{name} $# $* in $PWD: $(cat)"\n')
        program.chmod(0o755)
    return root


def run(root, *arguments):
    command = [root / "run", *arguments]
    return subprocess.run(command, cwd=root.parent, input="piped", capture_output=True, text=True)


def test_the_command_gets_the_callers_folder_arguments_and_input(checkout):
    done = run(checkout, "replay", "two words")
    assert done.stdout == f"horocast 2 replay two words in {checkout.parent}: piped\n"


def test_it_installs_again_only_when_something_changed(checkout):
    assert "pip install" in run(checkout).stderr
    assert not run(checkout).stderr
    assert ".[dev]" in run(checkout, "test").stderr
    assert not run(checkout, "test").stderr
    with (checkout / "requirements.lock").open("a") as lock:
        lock.write("# changed\n")
    assert "pip install" in run(checkout).stderr


def test_kernels_are_compiled_after_an_install_and_before_the_whole_suite(checkout):
    def compiles(*arguments):
        return "-m horocast.precompile" in run(checkout, *arguments).stderr

    assert compiles("serve") and not compiles("test")
    (checkout / "embedder").mkdir()
    (checkout / "embedder/kernel.py").write_text("# changed")
    (stale := checkout / "embedder/kernel.nbi").touch()
    assert not compiles("serve") and not stale.exists()
    assert compiles("test") and not compiles("test")


def test_a_failed_install_runs_nothing_and_is_tried_again(checkout):
    (checkout / ".venv/bin/uv").write_text("#!/bin/sh\nexit 3\n")
    for _ in range(2):
        done = run(checkout)
        assert (done.returncode, done.stdout) == (3, "")


def test_the_lock_pins_every_dependency():
    lock = (ROOT / "requirements.lock").read_text()
    pins = dict(re.findall(r"^([\w.-]+)==(\S+)", lock, re.MULTILINE))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for wanted in map(
        Requirement, project["dependencies"] + project["optional-dependencies"]["dev"]
    ):
        pin = pins.get(wanted.name.lower())
        assert pin and pin in wanted.specifier, f"{wanted} is not locked: ./run lock"
    assert "://" not in lock


def test_the_size_of_torch_is_told_before_it_is_fetched(checkout, monkeypatch):
    monkeypatch.delenv("UV_TORCH_BACKEND", raising=False)
    told = run(checkout).stderr.partition("pip install")[0]
    assert ("6 GB" in told and "UV_TORCH_BACKEND=cpu" in told) == (sys.platform == "linux")
