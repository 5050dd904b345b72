"""A synthetic stream of JSON events whose nodes have Zipf degrees, for the Kafka benchmarks."""

import numpy as np

START = np.datetime64("2026-01-05T00:00:00", "s")
RELATIONS = ("viewed", "bought", "rated", "returned")


def zipf(rng, nodes, count, exponent=0.8):
    weights = 1 / np.arange(1, nodes + 1) ** exponent
    return rng.permutation(nodes)[
        np.searchsorted(np.cumsum(weights / weights.sum()), rng.random(count))
    ]


def write_events(path, events, nodes, periods, exponent=0.8):
    """Users and products, half of the nodes each, over `periods` hours. Returns the nodes used."""
    rng = np.random.default_rng(0)
    sources, targets = (zipf(rng, nodes // 2, events, exponent) for _ in range(2))
    times = np.datetime_as_string(START + np.arange(events) * (periods * 3600) // events)
    relations = rng.integers(len(RELATIONS), size=events)
    with open(path, "w") as file:
        file.write("source,relation,target,time,source_type,target_type\n")
        rows = zip(
            sources.tolist(), relations.tolist(), targets.tolist(), times.tolist(), strict=True
        )
        file.writelines(f"u{s},{RELATIONS[r]},p{o},{t}Z,user,product\n" for s, r, o, t in rows)
    return len(np.unique(sources)) + len(np.unique(targets))
