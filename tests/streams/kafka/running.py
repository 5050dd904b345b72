"""`serve` on a thread of this process, which starts in a fraction of the time."""

import asyncio
import gc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event
from unittest import mock

import click

from benchmarks.harness.graphs import wait_for
from horocast.cli import horocast
from horocast.commands import serve
from horocast.streams.kafka.settings import ROLES
from horocast.streams.kafka.standalone import Standalone

COUNTS = ("--interval=1h", "--model=none", "--lateness=0s")


class Running:
    def __init__(self, graph, *flags, state="state"):
        self.graph = graph
        arguments = [*graph.flags, "--state", graph.folder / state, *flags]
        root = click.Context(horocast)
        with serve.command.make_context("serve", list(map(str, arguments)), root) as context:
            self.service = serve.service_of(context.params, context.params["role"] or ROLES)
        self._standalone = Standalone(self.service)
        self._ended = ThreadPoolExecutor(1).submit(self._run)

    def _run(self):
        loop = self._standalone._loop
        try:
            with self.service.context.cluster, mock.patch.object(gc, "freeze"):
                self._standalone.run(signals=False)
        finally:
            # What the end of a process would do.
            while tasks := asyncio.all_tasks(loop):
                for task in tasks:
                    task.cancel()
                loop.run_until_complete(asyncio.wait(tasks, timeout=0.2))
            loop.run_until_complete(loop.shutdown_default_executor())
            for role in self.service.roles:
                if role.saver:
                    role.saver.close()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self._standalone.stop()
        if not failure:
            self._ended.result(120)

    def until(self, condition):
        return wait_for(lambda: (self._ended.done() and self._ended.result()) or condition(), 60)

    def until_ready(self):
        self.until(self.service.ready)
        return self

    def values(self, kind, count):
        self.until(lambda: self.service.ready() and len(self.graph.records(kind)) >= count)
        return self.graph.values(kind)

    def gauge(self, role, name):
        return next(r.values.get(name) for r in self.service.readings() if r.role == role)

    def stop(self):
        self._standalone.stop()
        return self

    def failure(self):
        """The one line that it would end with."""
        error = self._ended.exception(60)
        assert type(error).__module__.startswith("horocast") and "\n" not in str(error), repr(error)
        return str(error)

    @contextmanager
    def suspended(self):
        """As SIGSTOP would."""
        stopped, resumed = Event(), Event()
        self._standalone._loop.call_soon_threadsafe(lambda: stopped.set() or resumed.wait())
        stopped.wait()
        try:
            yield
        finally:
            resumed.set()
