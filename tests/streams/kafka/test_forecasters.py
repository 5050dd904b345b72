"""Several forecasters publish what one does, through a stop of one and a change in their number."""

import json
import random
from contextlib import ExitStack

from tests.streams.intake.driver import HOUR, at, edge, tick
from tests.streams.kafka.running import Running

FLAGS = ("--interval=1h", "--lateness=0s", "--threads=1", "--surprise-rate=1")
PERIODS, EACH = 6, 40


def hour(number):
    rng, start = random.Random(number), at("10:00") + number * HOUR
    ends = ((f"u{rng.randrange(12)}", f"p{rng.randrange(9)}") for _ in range(EACH))
    return [edge(start + n, *pair) for n, pair in enumerate(ends)] + [tick(start + HOUR)]


def test_each_output_comes_once_and_a_summary_after_its_forecasts(graph):
    (watched := graph.folder / "watched.jsonl").write_text(json.dumps({"source": "stranger"}))

    def forecaster(shard):
        return Running(
            graph, *FLAGS, "--role=forecaster", f"--shard={shard}", "--watch-list", watched
        )

    with Running(graph, *FLAGS, "--role=intake", "--role=walker", "--role=embedder") as rest:
        graph.produce(hour(0) + hour(1))
        rest.until(lambda: rest.gauge("embedder", "trained") == 2 * EACH)
        with forecaster("0/1") as only:
            only.values("periods", 2)
        with forecaster("0/2") as first:
            with forecaster("1/2"):
                graph.produce(hour(2))
                first.values("periods", 3)
            graph.produce(hour(3))
            announced = sum(summary["next_forecasts"] for summary in graph.values("periods"))
            first.until(lambda: len(graph.records("forecasts")) > announced)
            assert len(graph.records("periods")) == 3
        # The new number takes over from shards that stopped at different steps.
        with ExitStack() as stack:
            shards = [stack.enter_context(forecaster(f"{n}/3")) for n in range(3)]
            shards[0].values("periods", 4)
            for number in (4, 5):
                graph.produce(hour(number))
                summaries = shards[0].values("periods", number + 1)

    assert [summary["events"] for summary in summaries] == [EACH] * PERIODS
    forecasts = graph.values("forecasts")
    for summary in summaries[1:]:
        sources = [f["source"] for f in forecasts if f["period"] == summary["next_period"]]
        assert sorted(sources) == sorted(["stranger", *(f"u{n}" for n in range(12))])
        assert summary["next_forecasts"] == len(sources)
    assert [summary["coverage"] for summary in summaries[2:]] == [1] * 4
    offsets = [surprise["origin"]["offset"] for surprise in graph.values("surprises")]
    assert len(offsets) == len(set(offsets)) == EACH * PERIODS
