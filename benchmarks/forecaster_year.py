"""Publish forecasts at every boundary of a file: the time, the coverage and the calibration."""

import time

import numpy as np
from forecaster_stream import parser, periods

from horocast.streams.settings import Settings

HALF_LIVES = np.array([2, 8, 32, 128])
BINS = 20


def keys(source, relation, target):
    return (source.astype(np.int64) << 16 | relation) << 24 | target


def main():
    options = parser(__doc__).parse_args()
    settings = Settings.of(**vars(options))
    seen, frequency = np.array([np.iinfo(np.int64).max]), np.zeros((1, len(HALF_LIVES)))
    keep = 0.5 ** (1 / HALF_LIVES)
    bins, squares = np.zeros((3, BINS)), np.zeros(1 + len(HALF_LIVES))
    events = covered = known = forecasts = 0
    started, aside = np.array([time.perf_counter(), time.process_time()]), np.zeros(2)
    for period, (stage, edges) in enumerate(periods(options.file, settings)):
        aside -= time.perf_counter(), time.process_time()
        happened = np.unique(keys(*edges.T))
        if report := stage.report:
            listed = report.ranked.nodes >= 0
            links = keys(report.sources[:, None], report.relations[:, None], report.ranked.nodes)
            links, said = links[listed], report.ranked.probability[listed]
            outcome, at = np.isin(links, happened), np.searchsorted(seen, links)
            rates = frequency[at] * (seen[at] == links)[:, None] / (1 - keep**period)
            squares += np.square(np.column_stack([said, rates]) - outcome[:, None]).sum(0)
            which = np.minimum(said * BINS, BINS - 1).astype(int)
            bins += [np.bincount(which, weights, BINS) for weights in (None, said, outcome)]
            pairs = keys(*edges.T) >> 24
            covered += np.isin(pairs, links >> 24).sum()
            known += np.isin(pairs, seen >> 24).sum()
            events, forecasts = events + len(edges), forecasts + len(report.sources)
        fresh = np.setdiff1d(happened, seen, assume_unique=True)
        at = np.searchsorted(seen, fresh)
        seen, frequency = np.insert(seen, at, fresh), np.insert(frequency * keep, at, 0, 0)
        frequency[np.searchsorted(seen, happened)] += 1 - keep
        aside += time.perf_counter(), time.process_time()
    wall, cpu = np.array([time.perf_counter(), time.process_time()]) - started - aside

    count, said, outcome = bins
    brier, best = squares / count.sum(), squares[1:].argmin()
    likely = slice(BINS // 10, None)
    print(f"{period + 1} periods, {forecasts:,} forecasts: {wall:.0f} s, {cpu:.0f} CPU s")
    print(f"coverage {covered / events:.3f}; {known / events:.3f} had a pair seen before")
    print(f"calibration error {np.abs(said - outcome).sum() / count.sum():.4f}", end="; ")
    print(f"from 0.1 up, {np.abs(said - outcome)[likely].sum() / count[likely].sum():.4f}")
    print(f"Brier score {brier[0]:.6f}; decayed frequency {brier[1 + best]:.6f}", end=" ")
    print(f"at its best half-life, {HALF_LIVES[best]}")


if __name__ == "__main__":
    main()
