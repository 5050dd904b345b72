import subprocess
import sys


def test_it_runs_every_stage_and_says_nothing():
    """`run` goes on if it fails, so nothing else would show that."""
    command = [sys.executable, "-m", "horocast.precompile"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
