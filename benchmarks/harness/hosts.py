"""Several hosts on this machine: a network namespace each, joined by a bridge. It needs root."""

import ctypes
import os
import subprocess
from contextlib import contextmanager

from benchmarks.harness.fleet import Fleet

HUB = "10.0.0.1"
_CLONE_NEWNET = 0x40000000


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


@contextmanager
def hub(port):
    """Move this process to a network of its own, where HUB:port leads to loopback's port.

    The machine's own network is never touched, and the bridge goes when this process ends.
    """
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    for command in (
        "link set lo up",
        "link add hub type bridge",
        f"address add {HUB}/24 dev hub",
        "link set hub up",
    ):
        ip(command)
    ends = f"TCP-LISTEN:{port},bind={HUB},fork,nodelay,backlog=64", f"TCP:127.0.0.1:{port},nodelay"
    with subprocess.Popen(["socat", "-lf", os.devnull, *ends]) as forwarder:
        try:
            yield
        finally:
            forwarder.terminate()


class DistantFleet(Fleet):
    """Inside `hub`: each member has its own host, and reaches the broker only over the bridge."""

    def __init__(self, graph, *flags):
        super().__init__(graph, *flags)
        self._hosts = {}

    def __exit__(self, *_):
        super().__exit__()
        for name in self._hosts:
            ip(f"netns delete {name}")

    def launch(self, role, shard):
        name = f"horocast-{os.getpid()}-{role}-{shard}"
        if name not in self._hosts:
            self._add_host(name)
        http = f"{self._hosts[name]}:8750"
        # The last --http is the one that counts.
        launcher = "ip", "netns", "exec", name, "sh", "-c", f'exec "$@" --http {http}', "sh"
        member = super().launch(role, shard, launcher)
        member.url = f"http://{http}"
        return member

    def _add_host(self, name):
        number = len(self._hosts) + 2
        ip(f"netns add {name}")
        self._hosts[name] = f"10.0.0.{number}"
        for command in (
            f"link add port{number} type veth peer name eth0 netns {name}",
            f"link set port{number} master hub up",
            f"-n {name} address add {self._hosts[name]}/24 dev eth0",
            f"-n {name} link set eth0 up",
            f"-n {name} link set lo up",
        ):
            ip(command)
