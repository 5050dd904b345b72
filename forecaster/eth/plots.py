"""The paper's diagnostics (Figures 3 to 5) as one picture."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from horocast.forecaster.eth import geometry, offline, score
from horocast.forecaster.eth.hierarchy import krackhardt
from horocast.forecaster.eth.network import Network
from horocast.forecaster.eth.view import Viewer
from horocast.forecaster.eth.window import Ids, distinct_queries

BINS = 80


def plot_diagnostics(path: Path, network: Network, snapshots: Sequence[Ids], period: int) -> None:
    """Draw every snapshot's hierarchy, and what the network makes of one period's queries."""
    window = offline.window_before(snapshots, period, network.architecture.history)
    view = Viewer(network, len(window)).view(window)
    asked = snapshots[period][distinct_queries(snapshots[period])[:-1]]
    queries = view.queries(asked[:, 0], asked[:, 1])
    forward = (edges[edges[:, 1] % 2 == 0] for edges in snapshots)
    hierarchy = np.array([krackhardt(edges[:, 0], edges[:, 2]) for edges in forward], float)

    figure = Figure(figsize=(11, 7), layout="constrained")
    snapshot, tangent, curvature, beta = figure.subplots(2, 2).flat
    snapshot.plot(hierarchy, ".")
    snapshot.set(title="Krackhardt hierarchy", xlabel="snapshot", ylim=(-0.02, 1.02))
    _histogram(tangent, view.candidates.length, density=True, alpha=0.6, label="candidates")
    _histogram(tangent, geometry.norm(queries.tangent), density=True, alpha=0.6, label="queries")
    tangent.set(title="Norms in tangent space", xlabel="‖hᵍ‖", ylabel="density")
    tangent.legend()
    _histogram(curvature, score.curvature(network.relation["curvature"]))
    curvature.set(title="Curvature", xlabel="c", ylabel="directed relations")
    _histogram(beta, queries.beta)
    beta.set(title="Share of the hyperbolic score", xlabel="β", xlim=(0, 1), ylabel="queries")
    figure.savefig(path, format="png")


def _histogram(axes: Axes, values: Tensor, **style: Any) -> None:
    # Bins start at 0, since the values may all be equal.
    axes.hist(values.cpu().numpy().ravel(), BINS, range=(0, float(values.max())), **style)
