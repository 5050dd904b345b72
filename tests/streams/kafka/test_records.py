import struct

from aiokafka.record.default_records import DefaultRecordBatchBuilder
from crc32c import crc32c

from horocast.streams.kafka.records import committed_records

CONTROL, ABORT, COMMIT = 0x20, b"\0\0\0\0", b"\0\0\0\1"


def batch(offset, values, producer=-1, marker=None):
    builder = DefaultRecordBatchBuilder(2, 0, producer >= 0, producer, 0, 0, 1 << 20)
    for number, value in enumerate(values):
        builder.append(number, 0, marker or None, value, [])
    data = bytearray(builder.build())
    data[22] |= 0 if marker is None else CONTROL
    struct.pack_into(">q", data, 0, offset)
    struct.pack_into(">I", data, 17, crc32c(data[21:]))
    return bytes(data)


def read(batches, aborted=(), position=0):
    records, position = committed_records(("t", 0), b"".join(batches), list(aborted), position)
    return [(record.offset, record.value) for record in records], position


def test_a_control_batch_that_compaction_emptied_is_passed_over():
    batches = [batch(0, [b"a"], 7), batch(1, [], 7, marker=b""), batch(2, [b"b"])]
    assert read(batches) == ([(0, b"a"), (2, b"b")], 3)


def test_only_the_aborted_transaction_of_a_producer_is_left_out():
    batches = [batch(0, [b"lost"], 7), batch(1, [b"other"], 8), batch(2, [b""], 7, ABORT)]
    batches += [batch(3, [b"kept"], 7), batch(4, [b""], 7, COMMIT)]
    assert read(batches, aborted=[(7, 0)]) == ([(1, b"other"), (3, b"kept")], 5)


def test_reading_may_start_within_a_batch_and_the_last_may_be_cut_short():
    batches = [batch(0, [b"a", b"b", b"c"]), batch(3, [b"d"])[:-1]]
    assert read(batches, position=1) == ([(1, b"b"), (2, b"c")], 3)
