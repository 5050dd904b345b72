"""What each part of the default model adds, by leaving it out."""

from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
from forecaster_stream import parser, periods

from forecaster.default import ranker
from forecaster.default.network import Network
from forecaster.forecaster import Forecaster
from streams.settings import Settings

ETH, SHORTLISTS = Network.eth_score, ranker.shortlists


def without_history(*arguments):
    """The history still picks the shortlist, but says nothing about it."""
    lists = SHORTLISTS(*arguments)
    for values in (lists.context, lists.features):
        values.fill(0)
    return lists._replace(pair_links=lists.pair_links[:0], pair_counts=lists.pair_counts[:0])


VARIANTS = {
    "default": (nullcontext(), {}),
    "no-eth": (patch.object(Network, "eth_score", lambda *given: 0 * ETH(*given)), {}),
    "no-embeddings": (patch.object(Forecaster, "set_embeddings"), {}),
    "no-history": (patch.object(ranker, "shortlists", without_history), {}),
    "shortlist-32": (nullcontext(), {"shortlist": 32}),
    "shortlist-512": (nullcontext(), {"shortlist": 512}),
}


def score(options, extra):
    ranks = []
    for period, (stage, _) in enumerate(
        periods(options.file, Settings.of(**vars(options), **extra))
    ):
        if stage.exam:
            ranks.append(stage.report.exam.rank)
        if period == options.until:
            break
        stage.exam, stage.forecasts = period >= options.start, False
    return 100 * np.mean(1 / np.concatenate(ranks))


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--start", type=int, default=60, help="the first period scored, from 0")
    arguments.add_argument("--until", type=int, default=100, help="the first period not scored")
    arguments.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    options = arguments.parse_args()
    for name in options.variants:
        change, extra = VARIANTS[name]
        with change:
            print(f"{name:<14} MRR {score(options, extra):.2f}", flush=True)


if __name__ == "__main__":
    main()
