"""The relations in which a node has had events."""

import numpy as np

from horocast.forecaster.history import scans
from horocast.forecaster.history.rows import ROLE, View


def roles(view: View, node: int, relations: int) -> list[int]:
    """Directed relations, latest first: even where it was the source, and odd where the target."""
    directed = np.arange(2 * relations, dtype=np.int32)
    rows = np.zeros_like(directed)
    scans.find_rows(view, np.full_like(directed, node), ROLE, directed, rows)
    had = np.flatnonzero(rows)
    return had[np.argsort(-view.rows["last"][rows[had]], kind="stable")].tolist()
