"""What each part of the default model adds, by leaving it out, beside plain recurrence."""

from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
from forecaster_stream import parser, periods
from horocast.forecaster.default.network import Network
from horocast.forecaster.default.words import Words

from horocast.forecaster.default import batch, ranker
from horocast.forecaster.eth.encoder import Encoder
from horocast.forecaster.forecaster import Forecaster
from horocast.streams.settings import Settings

EARLY = 10
PROFILES, SHORTLISTS = batch.profiles, ranker.shortlists


def without_history(*arguments):
    """The history still picks the shortlist, but says nothing about it."""
    lists = SHORTLISTS(*arguments)
    for values in (lists.context, lists.features):
        values.fill(0)
    return lists._replace(pair_links=lists.pair_links[:0], pair_counts=lists.pair_counts[:0])


def without_profiles(*arguments):
    found = PROFILES(*arguments)
    return found._replace(shares=0 * found.shares)


def silenced(owner, name):
    original = getattr(owner, name)
    return patch.object(owner, name, lambda *given: 0 * original(*given))


NO_PROFILES = patch.object(batch, "profiles", without_profiles)
VARIANTS = {
    "default": ([], {}),
    "no-eth": ([silenced(Network, "eth_score"), silenced(Encoder, "forward")], {}),
    "no-embeddings": ([patch.object(Forecaster, "set_embeddings")], {}),
    "no-names": ([patch.object(Words, "name")], {}),
    "no-profiles": ([NO_PROFILES], {}),
    "no-history": ([patch.object(ranker, "shortlists", without_history), NO_PROFILES], {}),
    "shortlist-1024": ([], {"shortlist": 1024}),
}


def score(options, extra):
    """The MRR of the model and of recurrence, in the first periods and in the chosen ones."""
    exams, settings = {}, Settings.of(**vars(options), **extra)
    spans = range(1, EARLY + 1), range(options.start, options.until)
    for period, (stage, _) in enumerate(periods(options.file, settings)):
        if stage.exam:
            exams[period - 1] = stage.report.exam[:2]
        if period == options.until:
            break
        stage.exam = any(period in span for span in spans)
        stage.forecasts = stage.forecaster.scoring = False
    ranks = (np.hstack([exams[p] for p in span if p in exams]) for span in spans)
    return np.transpose([100 * np.mean(1 / each, axis=1) for each in ranks])


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--start", type=int, default=60, help="the first period scored, from 0")
    arguments.add_argument("--until", type=int, default=100, help="the first period not scored")
    arguments.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    options = arguments.parse_args()
    print(f"MRR in periods 1 to {EARLY}, and {options.start} to {options.until - 1}")
    for name in options.variants:
        changes, extra = VARIANTS[name]
        with ExitStack() as stack:
            for change in changes:
                stack.enter_context(change)
            model, baseline = score(options, extra)
        print(f"{name:<14} {model[0]:6.2f} {model[1]:6.2f}", flush=True)
    print(f"{'recurrence':<14} {baseline[0]:6.2f} {baseline[1]:6.2f}")


if __name__ == "__main__":
    main()
