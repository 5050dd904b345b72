import errno
import os

import numpy as np
import pytest

from horocast.streams.errors import HorocastError
from horocast.streams.state import checkpoints
from horocast.streams.state.folder import FolderStore


@pytest.fixture
def store(tmp_path):
    store = FolderStore(tmp_path)
    for number in range(3):
        store.add({"number": number, "inner": {"table": np.full((50, 4), number, np.float32)}})
    return store


def newest(store):
    return max(store.folder.glob("*.npz"))


def test_the_latest_two_are_kept_and_come_back_whole(store):
    assert len(list(store.folder.iterdir())) == 2
    table = store.latest()["inner"]["table"]
    assert (table.dtype, table.shape, table.min()) == (np.float32, (50, 4), 2)


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b.replace(b"\0@", b"\1@", 40)]
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(store, damage):
    newest(store).write_bytes(damage(newest(store).read_bytes()))
    assert store.latest()["number"] == 1
    store.add({"number": 3})
    assert [state["number"] for state in store.kept()] == [3, 1]
    for path in store.folder.glob("*.npz"):
        path.write_bytes(path.read_bytes()[:99])
    with pytest.raises(HorocastError, match="damaged"):
        store.latest()


def test_a_full_disk_leaves_the_last_good_checkpoint(store, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(HorocastError, match="No space"):
        store.add({"number": 3})
    assert (store.latest()["number"], len(list(store.folder.iterdir()))) == (2, 2)


def test_a_later_format_is_refused_not_taken_for_damage(store, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(checkpoints, "FORMAT", checkpoints.FORMAT + 1)
        store.add({})
    with pytest.raises(HorocastError, match="upgrade"):
        store.latest()


def test_a_pickle_is_never_loaded(tmp_path):
    np.savez(tmp_path / "state.npz", tree=np.array([{}], object))
    with pytest.raises(HorocastError, match="not Horocast's"):
        checkpoints.load(tmp_path / "state.npz")
