"""Intake over partitions held in memory, with a clock that the test moves."""

import json
from collections import Counter, defaultdict
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np

from horocast.streams.events.mapping import Mapping
from horocast.streams.intake import holding, sequencer, waiting
from horocast.streams.intake.intake import Intake
from horocast.streams.intake.partitions import ReadPosition
from horocast.streams.log.directory import Directory
from horocast.streams.log.entries import LOG
from horocast.streams.settings import Settings
from horocast.streams.state.encoding import pack, unpack

TODAY = datetime(2026, 9, 1, 12, 30, tzinfo=UTC).timestamp()
DAY = datetime(2026, 3, 2, tzinfo=UTC).timestamp()
HOUR = 3600


def at(clock):
    """A time of day, half a year before the tests' wall clock."""
    parts = [*map(int, clock.split(":")), 0]
    return DAY + parts[0] * HOUR + parts[1] * 60 + parts[2]


def edge(time, source="a", target="b", **more):
    return {
        "source": source,
        "target": target,
        "time": at(time) if ":" in str(time) else time,
    } | more


def tick(time):
    return {"op": "tick", "time": at(time) if isinstance(time, str) else time}


def hours(first, count, each=3):
    return [edge(first + HOUR * hour + 60 * i) for hour in range(count) for i in range(each)]


def spool_early(monkeypatch, rows=20):
    """Shrink the bounds, so that a small backlog goes the way of a large one."""
    monkeypatch.setattr(holding, "MEMORY", 700 * rows)
    monkeypatch.setattr(holding, "AHEAD_BYTES", 0)
    monkeypatch.setattr(waiting, "BLOCK", rows // 4)
    monkeypatch.setattr(sequencer, "_FROM_SPOOL", rows // 2)


class Stream:
    def __init__(self, partitions=1, mapping=None, cutover=None, **settings):
        self.now = TODAY
        self.settings = Settings.of(**{"interval": "1h", "id_window": 1000} | settings)
        self._arguments = self.settings, {"t": mapping or Mapping()}, cutover, lambda: self.now
        self.intake = Intake(*self._arguments)
        self.logs = [[] for _ in range(partitions)]
        self.positions = [0] * partitions
        self.in_transaction = set()
        self.entries, self.rejections = [], []

    def put(self, *values, partition=0, key=None):
        log = self.logs[partition]
        for value in values:
            value = json.dumps(value).encode() if isinstance(value, dict) else value
            fields = {"topic": "t", "partition": partition, "offset": len(log), "key": key}
            log.append(
                SimpleNamespace(**fields, headers=[], value=value, timestamp=int(self.now * 1000))
            )
        return self

    def fetch(self, *limits):
        """One fetch, of everything or of at most this many records from each partition."""
        fetched, full = {}, self.intake.paused()
        for number, log in enumerate(self.logs):
            limit = 0 if ("t", number) in full else limits[number] if limits else len(log)
            records = log[self.positions[number] :][:limit]
            self.positions[number] += len(records)
            drained = self.positions[number] == len(log)
            settled = drained and number not in self.in_transaction
            fetched["t", number] = (
                records,
                ReadPosition(self.positions[number], drained, settled, self.now),
            )
        return self.commit(self.intake.take_records(fetched))

    def preview(self):
        ends = {("t", number): len(log) for number, log in enumerate(self.logs)}
        for key, offsets in self.intake.samples_wanted(ends).items():
            self.intake.preview(key, [self.logs[key[1]][at : at + 16] for at in offsets])
        return self

    def drain(self, limit):
        """Read all that there is, so many records at a time, and wait until all is idle."""
        while self.intake.more or self.positions != list(map(len, self.logs)):
            self.now += 0.1
            self.fetch(*[limit] * len(self.logs))
        self.wait()
        while self.intake.more:
            self.fetch()
        return self

    def commit(self, taken):
        self.entries += [unpack(LOG, pack(entry)) for entry in self.intake.seal(taken.entries)]
        self.rejections += taken.rejections
        return self

    def wait(self, seconds=6):
        self.fetch()
        for _ in range(seconds):
            self.now += 1
            self.fetch()
        return self

    def restart(self, checkpoint=None):
        """As after a crash: from the checkpoint, if any, and the log."""
        self.intake = Intake(*self._arguments)
        if checkpoint:
            self.intake.restore(checkpoint)
        for entry in self.entries[self.intake.writer.seq :]:
            self.intake.replay(unpack(LOG, pack(entry)))
        for number in range(len(self.logs)):
            mark = self.intake.bookmarks.get(("t", number))
            self.positions[number] = mark.first_unread if mark else 0
        return self

    def closed(self):
        """(start, events, late, next start) for each closed period, in hours from midnight."""
        periods, events, late = [], Counter(), Counter()
        for entry in self.entries:
            if entry.edges:
                events[entry.period] += len(entry.edges.time)
                late[entry.period] += int((entry.edges.period < entry.period).sum())
            if entry.boundary:
                start, following = map(self._hour, (entry.period, entry.boundary.next_period))
                counts = events.pop(entry.period, 0), late.pop(entry.period, 0)
                periods.append((start, *counts, following))
        return periods

    def counts(self):
        """The events learned in each period, closed or not, by its start."""
        counts = Counter()
        for entry in self.entries:
            if entry.edges:
                counts[self.settings.calendar.start(entry.period)] += len(entry.edges.time)
        return counts

    def periods_by_source(self):
        directory, periods = Directory(searchable=False), defaultdict(list)
        for entry in self.entries:
            if entry.names:
                directory.add(entry.names)
            for name in directory.names[entry.edges.source] if entry.edges else ():
                periods[name].append(entry.period)
        return periods

    def own_periods(self, events):
        """What `counts` is if each of these is learned in its own period."""
        calendar = self.settings.calendar
        return Counter(calendar.start(calendar.index(event["time"])) for event in events)

    def _hour(self, period):
        return (self.settings.calendar.start(period) - DAY) / HOUR

    def learned(self):
        return sum(len(entry.edges.time) for entry in self.entries if entry.edges)

    def late(self):
        return self.intake.counts["late"]

    def causes(self):
        return [rejection.fault.cause for rejection in self.rejections]

    def graph(self):
        """The edges that stand after the whole log, as a reader of it would have them."""
        directory, edges = Directory(searchable=False), Counter()
        self.retracted_twice = 0
        for entry in self.entries:
            if entry.names:
                directory.add(entry.names)
            edges.update(_quads(entry.edges))
            for *triple, time in _quads(entry.retracted):
                if np.isnan(time):
                    edges = Counter({q: n for q, n in edges.items() if list(q[:3]) != triple})
                else:
                    self.retracted_twice += not edges[*triple, time]
                    edges -= Counter([(*triple, time)])
            if entry.released is not None:
                gone = set(entry.released.tolist())
                edges = Counter({q: n for q, n in edges.items() if not {q[0], q[2]} & gone})
                directory.release(entry.released)
        names, relations = directory.names, directory.relation_names
        return sorted((names[s], relations[r], names[o]) for s, r, o, _ in edges.elements())


def _quads(edges):
    return list(zip(*(column.tolist() for column in edges[:4]), strict=True)) if edges else []
