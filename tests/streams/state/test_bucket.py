"""Checkpoints on a real S3 server."""

from datetime import timedelta

import numpy as np
import pytest

from horocast.streams.errors import HorocastError
from horocast.streams.state import increments, s3
from horocast.streams.state.bucket import BucketStore
from horocast.streams.state.locations import locate
from horocast.streams.state.stores import RENEWAL, Shard, Unavailable

NODES = 50_000


@pytest.fixture
def address(s3_server, prefix):
    return f"{s3_server.url}/{prefix}"


def opened(address, **options):
    store = BucketStore(address, **options)
    store.open()
    return store


def contents(address):
    objects = s3.Objects(address)
    return {name: bytes(objects.get(name)) for name in objects.names()}


def graph():
    random = np.random.default_rng(0)
    return {
        "names": [f"customer-{number}" for number in range(NODES)],
        "vectors": random.random((NODES, 16), np.float32),
        "edges": random.integers(NODES, size=10 * NODES),
    }


def numbers(address):
    return [state["number"] for state in BucketStore(address).kept()]


def test_every_kind_of_array_comes_back_and_two_checkpoints_are_kept(address, monkeypatch):
    monkeypatch.setattr(increments, "_PACK_BYTES", 1 << 20)
    records = np.array([(1, 0.5)], np.dtype([("id", "u1"), ("weight", "f8")], align=True))
    odd = {"none": np.zeros((0, 3)), "one": np.array(7), "records": records}
    odd |= {"bytes": np.arange(9, dtype=np.uint8), "turned": np.eye(2, 3, dtype=bool).T}
    store, state = opened(address), graph() | odd
    for number in range(3):
        store.add(state | {"number": number})
    found = BucketStore(address).latest()
    assert found.pop("names") == state.pop("names")
    for name, array in state.items():
        np.testing.assert_array_equal(found[name], array, strict=True)
        assert found[name].flags.writeable
    assert numbers(address) == [2, 1]


def test_only_what_changed_is_uploaded(address):
    store, state, random = opened(address), graph(), np.random.default_rng(1)
    store.add(state)
    whole = sum(map(len, contents(address).values()))
    for turn in range(3):
        before = contents(address)
        state["names"].append(f"new-{turn}")
        state["vectors"][random.integers(NODES, size=200)] += 1
        # Insertions move everything after them.
        state["edges"] = np.insert(state["edges"], random.integers(10 * NODES, size=200), turn)
        store.add(state)
        new = [data for name, data in contents(address).items() if name not in before]
        assert sum(map(len, new)) < whole / 12
        np.testing.assert_equal(BucketStore(address).latest(), state)


def test_replaced_blocks_do_not_pile_up(address):
    store, random = opened(address), np.random.default_rng(0)
    for _ in range(12):
        store.add({"table": (table := random.random(20_000))})
        assert sum(map(len, contents(address).values())) < 4.2 * table.nbytes


def test_a_forgotten_name_goes_with_its_checkpoints_and_its_numbers_after_a_while(address):
    now = [0]
    store, state = opened(address, clock=lambda: now[0]), graph()
    name, vector = b'"customer-777"', state["vectors"][777].tobytes()
    store.add(state)
    assert all(trace in b"".join(contents(address).values()) for trace in (name, vector))
    state["names"][777], state["vectors"][777] = None, 0
    for trace in (name, vector):
        store.add(state)
        store.add(state)
        assert trace not in b"".join(contents(address).values())
        now[0] += RENEWAL
    np.testing.assert_equal(BucketStore(address).latest(), state)


@pytest.mark.parametrize("requests", range(5))
def test_a_replaced_writer_harms_no_checkpoint_whenever_it_was_paused(
    address, monkeypatch, requests
):
    old = opened(address)
    old.add({"number": 0, "table": np.arange(1000)})
    made = []

    def pausing(request):
        def paused(*arguments):
            if len(made) == requests:
                new = opened(address)
                for number in (10, 11):
                    new.add(new.latest() | {"number": number})
            made.append(request)
            return request(*arguments)

        return paused

    monkeypatch.setattr("horocast.streams.state.bucket.TRANSFERS", 1)
    for name in ("names", "put", "delete"):
        monkeypatch.setattr(old._objects, name, pausing(getattr(old._objects, name)))
    with pytest.raises(HorocastError, match="taken over"):
        old.add({"number": 1, "table": np.arange(2000)})
    assert numbers(address)[:2] == [11, 10]


def test_of_two_that_start_together_only_one_writes(address):
    first, second = opened(address), opened(address)
    second.add({"number": 2})
    with pytest.raises(HorocastError, match="taken over"):
        first.add({"number": 1})
    # Nor does it help that the claim which it wanted has been cleared away since.
    opened(address).add({"number": 3})
    with pytest.raises(HorocastError, match="taken over"):
        first.add({"number": 1})
    assert numbers(address) == [3]


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: bytes(len(data)), None])
@pytest.mark.parametrize("kind", [".pack", ".text", ".npz"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(address, kind, damage):
    store, objects = opened(address), s3.Objects(address)
    store.add({"number": 0, "table": np.arange(1000)})
    before = contents(address)
    store.add({"number": 1, "table": np.arange(2000)})
    (name,) = (name for name in contents(address).keys() - before if name.endswith(kind))
    if damage:
        objects.put(name, damage(bytes(objects.get(name))))
    else:
        objects.delete([name])
    successor = opened(address)
    assert successor.latest()["number"] == 0
    successor.add({"number": 2})
    assert numbers(address) == [2, 0]


def test_an_outage_is_never_taken_for_an_empty_store_and_loses_nothing(
    s3_server, address, monkeypatch
):
    monkeypatch.setattr(s3, "PATIENCE", timedelta(seconds=0.1))
    store = opened(address)
    store.add({"number": 0, "table": np.arange(1000)})
    s3_server.kill()
    try:
        for attempt in (BucketStore(address).latest, lambda: store.add({"number": 1})):
            with pytest.raises(Unavailable, match=f"cannot use {address}"):
                attempt()
    finally:
        s3_server.start()
    store.add({"number": 2, "table": np.arange(2000)})
    assert numbers(address) == [2, 0]


def test_a_wrong_bucket_password_or_scheme_is_named(address, monkeypatch):
    with pytest.raises(Unavailable, match="NoSuchBucket"):
        locate("s3://mistyped/graph").store(Shard("walker", 0, 1)).latest()
    with pytest.raises(HorocastError, match="neither a folder nor"):
        locate("gs://bucket")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-made-up-password")
    with pytest.raises(Unavailable, match="SignatureDoesNotMatch"):
        BucketStore(address).latest()


def test_a_location_lists_the_shards_that_it_holds(address):
    location, shards = locate(address + "/"), [Shard("walker", 0, 2), Shard("walker", 1, 3)]
    for shard in (*shards, Shard("embedder", 0, 1)):
        (store := location.store(shard)).open()
        store.add({})
    assert location.shards("walker") == shards
