import numpy as np
import pytest
import safetensors.numpy

from horocast.forecaster import weights

KEYS, RELATIONS = ["ann", "released", 'b"\n\ud800'], ["likes"]


def example(value=1.0):
    rows = np.arange(6, dtype=np.float32).reshape(3, 2)
    shared = {"w": np.full((2, 2), value)}
    return weights.Weights(
        "eth", {"dim": 2}, shared, np.array([2, 0]), {"v": rows[:2]}, {"v": rows}
    )


@pytest.fixture
def path(tmp_path):
    weights.save(tmp_path / "weights", example(), KEYS, RELATIONS)
    return tmp_path / "weights"


def test_rows_are_bound_by_name(path):
    stored = weights.load(path, "eth")
    nodes, rows = stored.nodes.bind([7, 8, 9], KEYS)
    assert (nodes.tolist(), rows["v"].tolist()) == ([7, 9], [[2, 3], [0, 1]])
    relations, rows = stored.relations.bind([0, 1], ["new", "likes"])
    assert (relations.tolist(), rows["v"].tolist()) == ([1], [[0, 1]])
    assert stored.settings == {"dim": 2}
    assert b"released" not in path.read_bytes()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "damaged"),
        (lambda data: data[:-9], "damaged"),
        (lambda data: data[:-1] + b"\xff", "checksum"),
        (lambda data: b"source,target\n1,2\n", "not a horocast-weights file"),
        (lambda data: safetensors.numpy.save({"w": np.ones(2)}), "not a horocast-weights file"),
        (lambda data: data.replace(b'"version":"2"', b'"version":"9"'), "version 9"),
    ],
)
def test_a_damaged_file_is_refused(path, damage, message):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        weights.load(path, "eth")


def test_a_wrong_file_is_refused(path):
    with pytest.raises(ValueError, match="for --model eth, not default"):
        weights.load(path, "default")
    with pytest.raises(ValueError, match="cannot read"):
        weights.load(path.with_name("missing"), "eth")
    weights.save(path, example(np.nan), KEYS, RELATIONS)
    with pytest.raises(ValueError, match="not finite"):
        weights.load(path, "eth")


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(weights.os, "fsync", full)
    with pytest.raises(ValueError, match="No space left"):
        weights.save(path, example(2.0), KEYS, RELATIONS)
    assert weights.load(path, "eth").shared["w"].max() == 1
    assert list(path.parent.iterdir()) == [path]
