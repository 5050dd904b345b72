"""A graph whose roles are separate processes, each with its own state folder, as on many hosts."""

from collections import deque

from benchmarks.harness.graphs import Process, wait_for
from horocast.streams.kafka.settings import ROLES


class Fleet:
    def __init__(self, graph, *flags):
        """A --state among the flags is shared by all."""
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

    def reshard(self, role, shards, order, stop=Process.stop):
        """Restart the role's shards with their new number one by one, as a rolling update does."""
        self.shards[role] = shards
        for shard in order:
            if old := self.members.pop((role, shard), None):
                stop(old)
            if shard < shards:
                self.members[role, shard] = self.launch(role, shard)
                self.members[role, shard].until_ready()

    def until_drained(self):
        """No lag anywhere, and for long enough that intake's last word has been fetched."""
        lags = deque([None], maxlen=5)

        def drained():
            lags.append([member.metric("lag_records") for member in self.members.values()])
            return all(lag == [0] * len(self.members) for lag in lags)

        self.until(drained)
