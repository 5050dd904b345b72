"""docs/faust.md under `faust worker`, and `attach` in an app of this process."""

import asyncio
import gc
import json
import signal
import subprocess
import sys

import faust
import pytest

from benchmarks.harness.graphs import Graph, encoded, wait_for
from horocast import HorocastError
from horocast.faust import Event, Rejected, attach
from tests.horocast.pages import examples

PAGE = "faust.md"


def test_the_page_s_app_turns_orders_into_offers(broker, prefix, tmp_path):
    (script,) = examples(PAGE, "python")
    script = script.replace("localhost:9092", broker.address).replace('"shop', f'"{prefix}')
    (tmp_path / "shop.py").write_text(script)
    order = json.loads(*examples(PAGE, "json"))
    bought = [("maya", "tea"), ("maya", "tea"), ("noor", "tea"), ("noor", "cake")]
    orders = [
        order | {"number": n, "customer": who, "product": what}
        for n, (who, what) in enumerate(bought)
    ]
    orders += [orders[0], order | {"number": 9, "placed": "2026-03-02T08:00:00Z"}]
    command = [sys.executable, "-m", *examples(PAGE, "sh")[0].split()]
    with Graph(broker.address, prefix, tmp_path) as graph, (tmp_path / "log").open("w+") as log:
        graph.create("offers")
        graph.produce(orders, "orders")
        worker = subprocess.Popen(command, cwd=tmp_path, stdout=log, stderr=log)
        try:
            wait_for(lambda: worker.poll() is not None or len(graph.records("offers")) >= 2)
            worker.send_signal(signal.SIGTERM)
            assert worker.wait(120) == 0, (tmp_path / "log").read_text()
        finally:
            worker.kill()
        offers = {offer.pop("customer"): offer for offer in graph.values("offers")}
        assert offers["maya"]["usual"] == "tea" and offers["maya"]["new"] != ["tea"]
        assert [summary["events"] for summary in graph.values("periods")] == [4]
    assert "Traceback" not in (tmp_path / "log").read_text()
    assert len(list((tmp_path / f"{prefix}-state").iterdir())) >= 4


def test_outputs_are_typed_and_committed_and_the_host_is_left_alone(broker, prefix, tmp_path):
    def host():
        loop = asyncio.get_running_loop()
        tuning = gc.get_threshold(), gc.get_freeze_count(), sys.getswitchinterval()
        return *tuning, loop.get_exception_handler(), signal.getsignal(signal.SIGTERM)

    async def run():
        before = host()
        app = faust.App(
            prefix, broker=f"kafka://{broker.address}", web_enabled=False, datadir=tmp_path
        )
        graph = attach(app, prefix=prefix, interval="1h", model="none", lateness="0s")
        seen = {kind: asyncio.Queue() for kind in ("periods", "embeddings", "rejected")}
        for kind, queue in seen.items():

            async def collect(stream, queue=queue):
                async for value in stream:
                    queue.put_nowait(value)

            app.agent(getattr(graph, kind), name=kind)(collect)
        await app.start()
        try:
            for event in (
                Event("a", "b", time="2026-03-02T10:00:00Z"),
                Event("a"),
                Event(op="tick", time="2026-03-02T11:00:00Z"),
            ):
                await graph.events.send(value=event)
            first = {kind: await queue.get() for kind, queue in seen.items()}
            with pytest.raises(HorocastError, match="no_model"):
                await graph.ask("a")
            assert graph.ready() and f"{prefix}.intake-0" in app.agents and host() == before
        finally:
            await app.stop()
        return first

    with Graph(broker.address, prefix, tmp_path) as outside:
        outside.create("periods")
        with outside.producer(transactional_id=prefix) as producer:
            producer.init_transactions()
            producer.begin_transaction()
            producer.send(outside.topic("periods"), encoded({"aborted": True})).get(30)
            producer.abort_transaction()
    first = asyncio.run(asyncio.wait_for(run(), 180))
    assert (first["periods"].events, first["periods"].period.start) == (1, "2026-03-02T10:00:00Z")
    assert first["embeddings"].node in "ab" and len(first["embeddings"].vector) == 16
    assert isinstance(rejected := first["rejected"], Rejected)
    assert (rejected.cause, rejected.offset, rejected.value) == (
        "missing_field",
        1,
        b'{"source":"a"}',
    )


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({}, "--interval"),
        ({"intervall": "1d"}, "intervall"),
        ({"interval": 1, "top": "x"}, "--top"),
    ],
)
def test_bad_settings_are_named_at_once(settings, said):
    with pytest.raises(HorocastError, match=said):
        attach(faust.App("app"), **settings)
