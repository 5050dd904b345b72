"""A small shop whose customers have habits, and some of whose names are hostile."""

import numpy as np

import horocast

MARKUP = '<img src=x onerror="document.title=1"> & #?=%20'
USERS = ["alice", "Alicia", "007", "São Paulo", MARKUP, "both", *(f"u{n}" for n in range(14))]
ITEMS = ["tea", "coffee", "both", "<b>bold</b>", "milk"]
SETTINGS = {"seed": 3, "threads": 1}


def orders(days=range(1, 7)):
    rows = []
    for day in days:
        random = np.random.default_rng(day)
        for number, user in enumerate(USERS):
            habit = number < 6 or random.random() < 0.8
            item = number % len(ITEMS) if habit else random.integers(len(ITEMS))
            rows.append(
                {
                    "source": user,
                    "source_type": "user",
                    "relation": "bought",
                    "target": ITEMS[item],
                    "target_type": "item",
                    "time": f"2026-03-{day:02}T10:{number:02}:00Z",
                }
            )
    return rows


def learned(data=None, **settings):
    graph = horocast.Graph("1d", **SETTINGS | settings)
    graph.feed(orders() if data is None else data)
    graph.close()
    return graph
