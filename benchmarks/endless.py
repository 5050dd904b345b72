"""The service's memory over ten horizons, with nodes coming and going and every cap reached.

Run it from the root: python -m benchmarks.endless
"""

import argparse

import numpy as np

from benchmarks.bench import new_graphs
from benchmarks.zipf_events import RELATIONS

HORIZON = 4  # periods


def write_horizon(path, number, each, nodes):
    """The population drifts: by the end of a horizon, half of it is new."""
    rng, count = np.random.default_rng(number), HORIZON * each
    ids = np.arange(number * count, (number + 1) * count)
    ends = ids * (nodes // 2) // count + (nodes * rng.random((2, count)) ** 2).astype(int)
    rows = zip(ids.tolist(), *ends.tolist(), rng.choice(RELATIONS, count).tolist(), strict=True)
    lines = (
        f"{i},n{source},n{target},{relation},{i // each}\n" for i, source, target, relation in rows
    )
    path.write_text("id,source,target,relation,time\n" + "".join(lines))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", type=int, default=25_000, help="events a period")
    each = parser.parse_args().each
    caps = {
        "horizon": HORIZON,
        "max-nodes": 2 * each,
        "id-window": 4 * each,
        "history-size": 2 * each,
    }
    with new_graphs() as new_graph:
        graph, memory = new_graph(), []
        flags = [f"--{name}={value}" for name, value in caps.items()]
        service = graph.serve("--interval=1", "--max-forecasts=1000", *flags)
        for number in range(10):
            write_horizon(graph.folder / "events.csv", number, each, nodes=2 * each)
            graph.run("send", graph.folder / "events.csv", "--close", "--interval=1")
            graph.until("periods", (number + 1) * HORIZON)
            memory.append(service.metric("process_resident_memory_bytes") / 1e6)
            sizes = (
                f"{service.metric(name):,.0f} {name}"
                for name in ("nodes", "edges", "history_links")
            )
            print(f"horizon {number + 1}: {memory[-1]:.0f} MB;", ", ".join(sizes), flush=True)
        print(f"after ten horizons against after three: {memory[-1] / memory[2] - 1:+.1%}")


if __name__ == "__main__":
    main()
