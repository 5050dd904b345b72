import msgspec
import numpy as np
import pytest

from horocast.streams.errors import HorocastError
from horocast.streams.log.entries import LOG, WALKS, Edges, Entry, Share
from horocast.streams.state.encoding import pack, unpack
from horocast.streams.state.migrations import FORMAT

RECORDS = np.array([(1, 0.5), (2**63, -2)], [("id", "u8"), ("weight", "f4")])


def test_records_are_stored_as_named_columns_and_come_back_as_records():
    data = pack(Share(7, 1, {"records": RECORDS, "table": np.eye(2, 3)}))
    stored = msgspec.msgpack.decode(data)
    assert stored["format"] == FORMAT
    assert stored["message"]["arrays"]["records"]["weight"] == [
        *("<f4", [2], RECORDS["weight"].tobytes())
    ]
    arrays = unpack(WALKS, data).arrays
    np.testing.assert_array_equal(arrays["records"], RECORDS, strict=True)
    np.testing.assert_array_equal(arrays["table"], np.eye(2, 3), strict=True)
    assert arrays["records"].dtype.type is np.void and type(arrays["records"]) is np.ndarray


def test_edges_are_stored_as_named_columns():
    edges = Edges(*np.arange(2 * len(Edges._fields)).reshape(-1, 2))
    data = pack(Entry(1, "calendar", 0, retracted=edges))
    assert tuple(msgspec.msgpack.decode(data)["message"]["retracted"]) == Edges._fields
    entry = unpack(LOG, data)
    assert type(entry) is Entry and entry.edges is None
    np.testing.assert_equal(entry.retracted._asdict(), edges._asdict())


def test_a_message_with_no_version_is_of_format_1():
    old = {"seq": 7, "shards": 1, "arrays": {"nodes": ["<i4", [1], b"\5\0\0\0"]}}
    assert unpack(WALKS, msgspec.msgpack.encode(old)).arrays["nodes"].tolist() == [5]


def test_a_later_format_is_rejected():
    with pytest.raises(HorocastError, match="upgrade Horocast"):
        unpack(WALKS, msgspec.msgpack.encode({"format": FORMAT + 1, "message": {}}))
