"""A graph whose roles are separate processes, each with its own state folder, as on many hosts."""

import shutil
import signal
from collections import deque

from benchmarks.harness.graphs import wait_for
from horocast.streams.kafka.settings import ROLES, SHARDED


class Fleet:
    def __init__(self, graph, *flags):
        self.graph, self.flags = graph, flags
        self.members = {}  # by role and shard
        self.shards = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for member in self.members.values():
            member.kill()

    def start(self, **shards):
        """Start whichever are not running."""
        self.shards = dict.fromkeys(ROLES, 1) | shards
        for role, count in self.shards.items():
            for shard in range(count):
                if (role, shard) not in self.members:
                    self.members[role, shard] = self.launch(role, shard)

    def launch(self, role, shard, launcher=()):
        place = f"--role={role}", f"--shard={shard}/{self.shards[role]}"
        return self.graph.serve(*self.flags, *place, state=f"{role}-{shard}", launcher=launcher)

    def kill(self, role, shard):
        """kill -9, and a replacement on the same folder."""
        self.members[role, shard].kill()
        self.members[role, shard] = self.launch(role, shard)

    def until(self, condition, seconds=600):
        def holds():
            for member in self.members.values():
                member.check_running()
            return condition()

        return wait_for(holds, seconds, pause=0.2)

    def until_ready(self):
        self.until(lambda: all(each.get("/readyz")[0] == 200 for each in self.members.values()))

    def until_periods(self, count, seconds=600):
        self.until(lambda: len(self.graph.records("periods")) >= count, seconds)

    def metrics(self, role, name):
        """Each shard's value."""
        return [self.members[role, shard].metric(name) for shard in range(self.shards[role])]

    def reshard(self, **shards):
        """The procedure in docs/deployment.md."""
        self.members.pop(("intake", 0)).stop()
        self.until_drained()
        stopping = [self.members.pop(key) for key in list(self.members) if key[0] in SHARDED]
        for member in stopping:
            member.popen.send_signal(signal.SIGTERM)
        for member in stopping:
            assert member.popen.wait(120) == 0, member.log.read_text()
        root = self.graph.folder
        for role in SHARDED:
            for old in range(self.shards[role]):
                name = f"{role}-{old}-of-{self.shards[role]}"
                for new in set(range(shards[role])) - {old}:
                    shutil.copytree(root / f"{role}-{old}" / name, root / f"{role}-{new}" / name)
        self.start(**shards)

    def until_drained(self):
        """No lag anywhere, and for long enough that intake's last word has been fetched."""
        lags = deque([None], maxlen=5)

        def drained():
            lags.append([member.metric("lag_records") for member in self.members.values()])
            return all(lag == [0] * len(self.members) for lag in lags)

        self.until(drained)
