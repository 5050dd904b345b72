"""The paper's diagnostics (Figures 3 to 5) as one picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from forecaster.eth import geometry, offline, score
from forecaster.eth.hierarchy import krackhardt
from forecaster.eth.loss import distinct_queries
from forecaster.eth.network import Network
from forecaster.eth.view import Viewer
from forecaster.eth.window import Ids

BINS = 40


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
    lengths = {"candidates": view.candidates.length, "queries": geometry.norm(queries.tangent)}
    for label, length in lengths.items():
        tangent.hist(length.cpu().numpy().ravel(), BINS, density=True, alpha=0.6, label=label)
    tangent.set(title="Norms in tangent space", xlabel="‖hᵍ‖", ylabel="density")
    tangent.legend()
    curvature.hist(score.curvature(network.relation["curvature"]).cpu().numpy().ravel(), BINS)
    curvature.set(title="Curvature", xlabel="c", ylabel="directed relations")
    beta.hist(queries.beta.cpu().numpy().ravel(), BINS, range=(0, 1))
    beta.set(title="Share of the hyperbolic score", xlabel="β", ylabel="queries")
    figure.savefig(path, format="png")
