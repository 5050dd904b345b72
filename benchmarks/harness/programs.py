"""The outside programs that check deploy/, and Horocast's own reading of the commands there."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import click
import pytest

from horocast.cli import horocast
from horocast.streams.kafka.connection import Connection
from horocast.streams.kafka.settings import ServiceSettings, TopicSettings
from horocast.streams.settings import Settings, pick

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def find(program):
    return shutil.which(program) or pytest.skip(f"{program} is not on PATH; .ci/run installs it")


def run(program, *arguments, **options):
    return subprocess.run([find(program), *arguments], capture_output=True, text=True, **options)


def output(program, *arguments, **options):
    done = run(program, *arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def parse(arguments, variables):
    """The values that `horocast ARGUMENTS` would run with in the image."""
    image = dict(re.findall(r"(HOROCAST_\w+)=(\S+)", (DEPLOY / "Dockerfile").read_text()))
    name, *flags = arguments
    root = click.Context(horocast)
    command = horocast.get_command(root, name)
    known = {parameter.envvar for parameter in command.params}
    if name == "serve":
        variables = image | variables
    assert {key for key in variables if key.startswith("HOROCAST_")} <= known
    with mock.patch.dict(os.environ, image | variables, clear=True):
        values = command.make_context(name, flags, root).params
    if name == "serve":
        assert not values["more_history"]
        assert Settings.of(**values).horizon > 0
        for group in (Connection, TopicSettings, ServiceSettings):
            pick(group, values)
    return values
