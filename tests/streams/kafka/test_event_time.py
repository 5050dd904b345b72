"""The rule of event time on the real broker. `tests/streams/intake/` has its many cases."""

import time
from collections import Counter

from tests.streams.intake.driver import edge
from tests.streams.kafka.running import Running

DAY = 86_400


def test_a_snapshot_is_on_time_after_a_trial_event_and_beside_a_wrong_year(graph):
    today = time.time() // DAY
    days = [today - 3 - (7 * customer + order) % 20 for customer in range(50) for order in range(9)]
    snapshot = [edge(day * DAY + 60, f"c{number // 9}") for number, day in enumerate(days)]
    with Running(graph, "--interval=1d", "--model=none", "--lateness=0s") as service:
        service.until_ready()
        graph.produce([edge(time.time() + 46 * 365 * DAY), edge(time.time())])
        service.until(lambda: service.gauge("intake", "events") == 1)
        graph.produce(snapshot)
        summaries = service.values("periods", 19)
        assert service.gauge("intake", "future") == 1
    counts = [count for _, count in sorted(Counter(days).items())]
    assert [(each["events"], each["late"]) for each in summaries] == [(n, 0) for n in counts[:-1]]
    assert graph.records("rejected") == []
