"""Reshards a graph again and again under traffic, in random orders and with kills, then audits it.

Run it from the root: python -m benchmarks.resharding [--rounds N] [--FLAG=VALUE of serve ...]
"""

import argparse
import json
import random
import sys
import time
from collections import Counter

from benchmarks.bench import new_graphs
from benchmarks.harness.fleet import Fleet
from benchmarks.harness.graphs import wait_for
from horocast.streams.kafka.settings import SHARDED

EVENTS, NODES, MOST_SHARDS = 300, 80, 3


class Supervised(Fleet):
    def until(self, condition, seconds=900):
        def supervised():
            for key, member in self.members.items():
                if member.popen.poll() is not None:
                    print(*key, "exited:", member.failure().splitlines()[-1], flush=True)
                    self.kill(*key)
            return condition()

        return wait_for(supervised, seconds, pause=0.2)


def send_period(graph, rng, period):
    sources = [rng.randrange(NODES) for _ in range(EVENTS)]
    events = [{"source": n, "target": (n + rng.choice((1, 1, 7))) % NODES} for n in sources]
    graph.produce([*(e | {"time": period} for e in events), {"op": "tick", "time": period + 1}])


def reshard_at_random(fleet, role, rng, send):
    old = fleet.shards[role]
    fleet.shards[role] = new = rng.choice([n for n in range(1, MOST_SHARDS + 1) if n != old])
    order = rng.sample(range(max(old, new)), max(old, new))
    print(f"{role}: from {old} shards to {new}, in the order {order}", flush=True)
    for shard in order:
        send()
        time.sleep(rng.expovariate(1 / 0.2))
        if member := fleet.members.pop((role, shard), None):
            member.kill()
        if shard < new:
            fleet.members[role, shard] = fleet.launch(role, shard)
    if rng.random() < 0.5:
        fleet.until(lambda: "going from" in fleet.members[role, 0].log.read_text())
        time.sleep(rng.expovariate(1 / 0.5))
        fleet.kill(role, 0)


def audit(graph, periods):
    summaries, forecasts = graph.values("periods"), graph.values("forecasts")
    outputs = Counter((row["node"], row["period"]["start"]) for row in graph.values("embeddings"))
    outputs.update(forecast["id"] for forecast in forecasts)
    outputs.update(json.dumps(surprise["origin"]) for surprise in graph.values("surprises"))
    counts = [(summary["period"]["start"], summary["events"]) for summary in summaries]
    return {
        "wrong summaries": counts != [(period, EVENTS) for period in range(periods)],
        "forecasts missing": sum(each["next_forecasts"] for each in summaries) - len(forecasts),
        "surprises missing": any(each["scored"] for each in summaries)
        and EVENTS * periods - len(graph.records("surprises")),
        "outputs repeated": outputs.total() - len(outputs),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", action="append", choices=SHARDED, help="reshard only this role")
    given, flags = parser.parse_known_args()
    rng, sent = random.Random(given.seed), []
    flags = "--interval=1", "--threads=1", "--checkpoint-every=0.5", "--surprise-rate=1", *flags
    with new_graphs() as new_graph, Supervised(graph := new_graph(), *flags) as fleet:

        def send():
            sent.append(send_period(graph, rng, len(sent)))

        graph.create("events")
        fleet.start(**dict.fromkeys(given.only or SHARDED, 2))
        for _ in range(given.rounds):
            send()
            fleet.until_periods(len(sent))
            reshard_at_random(fleet, rng.choice(given.only or SHARDED), rng, send)
        send()
        fleet.until_periods(len(sent))
        faults = audit(graph, len(sent))
    print(f"{given.rounds} changes, {len(sent)} periods:", faults)
    sys.exit(any(faults.values()))


if __name__ == "__main__":
    main()
