import random

import pytest

from horocast.streams.intake import evidence, holding, reading
from tests.streams.intake.driver import DAY, HOUR, TODAY, Stream, edge, hours, spool_early


def snapshot(count, seed=0):
    """Orders in the working hours of 30 days, by customer."""
    rng = random.Random(seed)
    rows = [
        (rng.randrange(count // 20), DAY + HOUR * (24 * rng.randrange(30) + rng.uniform(9, 17)))
        for _ in range(count)
    ]
    return [edge(time, f"c{customer}") for customer, time in sorted(rows)]


def by_time(events):
    return sorted(events, key=lambda event: event["time"])


ORDERS = {
    "by customer": list,
    "reversed": lambda events: by_time(events)[::-1],
    "later half first": lambda events: by_time(events)[1000:] + by_time(events)[:1000],
    "one straggler": lambda events: by_time(events)[1:] + by_time(events)[:1],
}


def short_lookahead(monkeypatch, records):
    for module in (evidence, holding, reading):
        monkeypatch.setattr(module, "LOOKAHEAD", records)


@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.parametrize("order", ORDERS)
def test_a_backlog_in_any_order_gives_what_it_gives_sorted(order, partitions):
    events, stream = snapshot(2000), Stream(partitions)
    for number in range(partitions):
        stream.put(*ORDERS[order](events)[number::partitions], partition=number)
    assert stream.drain(300).closed() == Stream().put(*by_time(events)).wait().closed()
    assert (stream.late(), stream.causes()) == (0, [])


def test_so_does_a_snapshot_that_is_read_as_fast_as_it_is_written():
    events, stream = snapshot(1000), Stream().wait()
    for start in range(0, 1000, 10):
        stream.now += 0.3
        stream.put(*events[start : start + 10]).fetch()
    assert stream.wait().closed() == Stream().put(*by_time(events)).wait().closed()


@pytest.mark.parametrize("order", ["by customer", "reversed", "later half first"])
def test_one_too_large_for_memory_goes_through_the_spool_and_through_crashes(order, monkeypatch):
    events, rng = snapshot(2000), random.Random(1)
    expected = Stream(interval="1d").put(*by_time(events)).wait().closed()
    spool_early(monkeypatch, 100)
    short_lookahead(monkeypatch, 200)
    monkeypatch.setattr("horocast.streams.intake.bookmarks._SMALL", 20)
    stream = Stream(interval="1d").put(*ORDERS[order](events)).preview()
    crashes = 3
    while stream.learned() < 2000 and stream.now < TODAY + 500:
        stream.now += 0.5
        stream.fetch(100)
        assert stream.intake._sequencer.queue.memory().total() <= holding.MEMORY
        if crashes and stream.intake.more and rng.random() < 0.1:
            stream.restart(stream.intake.export() if crashes == 2 else None).preview()
            crashes -= 1
    assert (stream.wait().closed(), stream.learned(), crashes < 3) == (expected, 2000, True)


def test_a_record_that_is_rejected_after_the_spool_is_given_back_as_it_came(monkeypatch):
    spool_early(monkeypatch)
    stream = Stream(id_window=5).put(*(event | {"id": n} for n, event in enumerate(snapshot(200))))
    stream.put(b'{"op": "delete", "id": "unknown"}', key=b"k").put(*snapshot(200)).drain(50)
    ((record, fault),) = stream.rejections
    assert (record.offset, record.key, record.value) == (200, b"k", stream.logs[0][200].value)
    assert fault.cause == "unknown_id"


def test_a_sorted_backlog_flows_while_it_is_read_with_its_partitions_in_step(monkeypatch):
    short_lookahead(monkeypatch, 160)
    monkeypatch.setattr(holding, "AHEAD_BYTES", 10_000)
    stream = Stream(16)
    for number in range(16):
        stream.put(*hours(DAY, 60, 1 + number), partition=number)
    stream.preview()
    while stream.positions != list(map(len, stream.logs)):
        stream.now += 0.5
        stream.fetch(*[20] * 16)
        assert stream.intake.held < 16 * 160
    assert (stream.wait().learned(), stream.late()) == (60 * sum(range(17)), 0)
