"""What an install outside the checkout gets, from the wheel, the sdist or git."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
LINKED = ("streams", "embedder", "forecaster")
BUILT = ("__pycache__", "*.nbi", "*.nbc")

PROGRAM = """
import sys
import horocast, horocast.forecaster, horocast.streams.kafka.service
import streams, embedder, forecaster

assert horocast.__file__.startswith(sys.argv[1])
print(horocast.Graph("1d", model="none"), streams.OWN, embedder.OWN, forecaster.OWN)
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def uv(*arguments):
    here = "--no-build-isolation", "--no-cache", "--python", sys.executable
    run(find_uv_bin(), *arguments, *here)


def files(folder):
    return {
        path.relative_to(folder): path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


@pytest.fixture(scope="module")
def installs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installs")
    clone = folder / "clone"
    left_out = shutil.ignore_patterns(".git", ".venv*", ".*_cache", "formats", *BUILT)
    shutil.copytree(ROOT, clone, symlinks=True, ignore=left_out)
    git = "git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.com"
    for command in ("init --quiet", "add .", "commit --quiet --no-gpg-sign --message=all"):
        run(*git, *command.split())
    uv("build", "--sdist", "--wheel", "--out-dir", folder, clone)
    sources = {
        "wheel": next(folder.glob("*.whl")),
        "sdist": next(folder.glob("*.tar.gz")),
        "git": f"git+{clone.as_uri()}",
    }
    for kind, source in sources.items():
        uv("pip", "install", "--no-deps", "--no-index", "--target", folder / kind, source)
    shutil.rmtree(clone)
    return folder


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_it_brings_one_name_with_every_file_in_it(installs, kind):
    site = installs / kind
    names = {path.name.partition("-")[0] for path in site.glob("[!.]*")}
    assert names == {"bin", "horocast"}
    wanted = files(ROOT / "horocast")
    for name in LINKED:
        wanted |= {name / path: data for path, data in files(ROOT / name).items()}
    assert files(site / "horocast") == wanted


def test_it_runs_beside_a_users_own_modules_of_the_same_names(installs, tmp_path):
    for name in LINKED:
        (tmp_path / f"{name}.py").write_text(f"OWN = 'my {name}'")
    site = installs / "sdist"
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": f"{site}:{tmp_path}"}}
    said = run(sys.executable, "-c", PROGRAM, site, **outside)
    assert said.startswith("<horocast.Graph of 0 nodes")
    assert said.endswith("my streams my embedder my forecaster\n")
    assert "--state" in run(site / "bin/horocast", "serve", "--help", **outside)
