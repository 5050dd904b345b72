"""Intake alone, with no broker: the CPU time and memory of a backlog, sorted or not.

Run it from the root: python -m benchmarks.intake --events 2000000 [--shuffled] [--ids]
"""

import argparse
import resource
import time
from collections import namedtuple

import numpy as np

from horocast.streams.events.mapping import Mapping
from horocast.streams.intake.intake import Intake
from horocast.streams.intake.partitions import ReadPosition
from horocast.streams.settings import Settings

Record = namedtuple("Record", "topic partition offset timestamp key value headers")
START, DAYS, FETCH = 1_700_000_000, 40, 30_000


def records(partition, offsets, arguments):
    """Made as they are asked for, so that the peak memory is intake's."""
    rng = np.random.default_rng([partition, offsets.start])
    share = np.array(offsets) * arguments.partitions / arguments.events
    times = START + DAYS * 86_400 * (rng.random(len(offsets)) if arguments.shuffled else share)
    ends = rng.zipf(1.3, (2, len(offsets))) % 100_000
    form = '{"source":"u%d","target":"i%d","time":%d,"' + ("id" if arguments.ids else "x")
    form = f'{form}":"{partition}-%d"}}'.encode()
    rows = zip(*ends.tolist(), times.tolist(), offsets, strict=True)
    return [Record("events", partition, row[3], 0, None, form % row, []) for row in rows]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--partitions", type=int, default=4)
    parser.add_argument("--shuffled", action="store_true")
    parser.add_argument("--ids", action="store_true")
    arguments = parser.parse_args()
    now, spent = time.time(), 0.0
    intake = Intake(Settings.of(interval="1d"), {"events": Mapping()}, clock=lambda: now)
    each, step = arguments.events // arguments.partitions, FETCH // arguments.partitions
    positions = [0] * arguments.partitions
    while intake.counts["events"] < each * arguments.partitions:
        fetched, paused, now = {}, intake.paused(), now + 0.1
        for number, start in enumerate(positions):
            end = start if ("events", number) in paused else min(start + step, each)
            read, positions[number] = ReadPosition(end, end == each, end == each, now), end
            fetched["events", number] = records(number, range(start, end), arguments), read
        before = time.process_time()
        intake.seal(intake.take_records(fetched).entries)
        # The first fetch loads the compiled kernels.
        spent += time.process_time() - before if positions[0] > step else 0
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(
        f"{arguments.events / spent:,.0f} events a CPU second, {intake.counts['late']} late,"
        f" peak {peak} MB"
    )


if __name__ == "__main__":
    main()
