import bz2
import gzip
import io
import lzma
import subprocess
import sys
import tempfile
import zipfile

import numpy as np
import pyarrow as pa
import pytest

from horocast.streams.errors import HorocastError
from horocast.streams.events.mapping import Mapping
from horocast.streams.events.periods import Calendar
from horocast.streams.files import spool, text
from horocast.streams.files.reader import read_events
from tests.streams.files.reading import DAYS, edges, read

CONTENT = b"source,target,time\n" + b"a,b,1700000000\n" * 100
STEPS = Calendar("1")


def zipped(data):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("events.csv", data)
    return out.getvalue()


PACKERS = {
    "gzip": lambda data: gzip.compress(data[:40]) + gzip.compress(data[40:]),
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
    "zip": zipped,
}


def column(events, name, size=50_000):
    return [value for batch in events.batches(size) for value in batch[name].to_pylist()]


@pytest.mark.parametrize("packer", PACKERS)
def test_compression_is_told_by_content(tmp_path, packer):
    packed = PACKERS[packer](CONTENT)
    assert edges(read(tmp_path / "events", packed)) == [("a", "b", 1700000000)] * 100
    with pytest.raises(HorocastError, match="events: damaged or cut short"):
        read(tmp_path / "events", packed[:-9])


def test_standard_input_is_read_without_importing_pandas():
    script = """
import sys
from horocast.streams.files.reader import read_events
from horocast.streams.events.mapping import Mapping
with read_events(["-"], Mapping(), None) as events:
    print([batch["line"].to_pylist() for batch in events.batches()], "pandas" in sys.modules)
"""
    content = gzip.compress(b"source,target,time\na,b,14/03/2026\nbad\na,b,2026-01-01\n")
    done = subprocess.run([sys.executable, "-c", script], input=content, capture_output=True)
    assert done.stdout == b"[[4, 2, 3]] False\n", done.stderr


@pytest.mark.parametrize("in_memory", [300, 10_000])
def test_files_merge_in_stable_time_order(tmp_path, monkeypatch, in_memory):
    monkeypatch.setattr(spool, "IN_MEMORY", in_memory)
    monkeypatch.setattr(text, "BLOCK", 1000)
    times = np.random.default_rng(0).integers(-20, 20, (2, 500))
    paths = [str(tmp_path / name) for name in ("b", "a")]
    for path, part in zip(paths, times, strict=True):
        with open(path, "w") as file:
            file.write("source,target,time\n" + "".join(f"x,y,{time}\n" for time in part))
    order = np.argsort(times.ravel(), kind="stable")
    with read_events(paths, Mapping(), STEPS) as events:
        assert [len(batch) for batch in events.batches(300)] == [300, 300, 300, 100]
        assert column(events, "time", 7) == times.ravel()[order].tolist()
        assert column(events, "line") == (order % 500 + 2).tolist()
        assert column(events, "origin") == [paths[row // 500] for row in order]
        assert events.raw(paths[1], [501, 2]) == [f"x,y,{times[1, -1]}", f"x,y,{times[1, 0]}"]
        assert not events.has_ops


def test_a_row_with_no_time_follows_the_latest_time_above_it(tmp_path):
    header = "source,target,time,op\n"
    (tmp_path / "1").write_text(header + "a,,,forget\nb,x,5,\nc,x,2,\nd,,,forget\ne,x,5,\nf,x,3,\n")
    (tmp_path / "2").write_text(header + "g,,,forget\nh,x,1,\ni,,,forget\n")
    with read_events([str(tmp_path / name) for name in "12"], Mapping(), STEPS) as events:
        assert "".join(column(events, "source")) == "ahicfbdeg"
        assert events.has_ops
        assert set(column(events, "error")) == {None}


@pytest.mark.parametrize(
    ("time", "steps", "value"),
    [
        ("17", True, 17),
        ("1700006399999999999", True, 1700006399999999744),
        ("2023-11-14T22:13:20", False, 1700000000),
        ("Nov 14, 2023", False, 1699920000),
    ],
)
def test_with_no_calendar_numbers_pass_through(tmp_path, time, steps, value):
    (tmp_path / "f").write_text(f"source;target;time\na;b;{time}\n")
    with read_events([str(tmp_path / "f")], Mapping(), None) as events:
        assert (events.calendar.steps, column(events, "time")) == (steps, [value])


def test_a_path_is_only_a_path(tmp_path):
    assert len(read(tmp_path / "it's [a]*?.csv", CONTENT)) == 100
    with pytest.raises(HorocastError, match="No such file"):
        read(tmp_path / "*.csv")
    with pytest.raises(HorocastError, match="the folder has no files"):
        (tmp_path / "empty").mkdir()
        read(tmp_path / "empty")


def test_an_endless_line_is_refused(tmp_path):
    with pytest.raises(HorocastError, match="line 102 is longer than 16 MB"):
        read(tmp_path / "f", CONTENT + b"x" * (text.BLOCK + text.LONGEST_LINE))


def test_no_copy_of_the_rows_is_left(tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(spool, "IN_MEMORY", 10)
    read(tmp_path / "f", CONTENT)
    with pytest.raises(HorocastError):
        read_events([str(tmp_path / "f"), str(tmp_path / "absent")], Mapping(), DAYS)
    assert not list(scratch.iterdir())
