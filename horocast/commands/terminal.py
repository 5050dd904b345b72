"""Showing users' text, progress and logs on a terminal."""

import json
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from horocast.streams.intake.rows import Fault, Line


def plain(text: str, lines: bool = False) -> str:
    """The text with control characters spelled out, so that a name cannot drive the terminal."""
    if text.isprintable():
        return text
    kept = "\n" if lines else ""
    return "".join(c if c.isprintable() or c in kept else repr(c)[1:-1] for c in text)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """A bar on standard error, if that is a terminal. Yields a function that advances it."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(description, total=total)
        yield lambda done: bar.advance(task, done)


def report(result: dict[str, Any], sentence: str) -> None:
    """A command's outcome: a sentence on a terminal, and JSON when piped."""
    click.echo(plain(sentence, lines=True) if sys.stdout.isatty() else json.dumps(result))


def report_rejection(line: "Line", fault: "Fault") -> None:
    click.echo(plain(f"{line.origin}, line {line.number}: {fault.message}"), err=True)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": record.created, "level": record.levelname, "logger": record.name}
        return json.dumps(line | {"message": super().format(record)})


def start_logging(style: str = "text") -> None:
    handler = logging.StreamHandler()
    text = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    handler.setFormatter(_JsonLines() if style == "json" else text)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    for package in ("horocast", "streams"):
        logging.getLogger(package).setLevel(logging.INFO)
    # The clients log every retry as an error. What cannot be retried reaches us as an exception.
    for package in ("aiokafka", "kafka"):
        logging.getLogger(package).setLevel(logging.CRITICAL)
