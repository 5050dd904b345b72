"""The lock between the thread that learns and those that answer."""

import threading


class FairLock:
    """A thread that waits is next. With a plain lock, a busy writer would take it straight back."""

    def __init__(self) -> None:
        self._queue, self._held = threading.Lock(), threading.Lock()

    def __enter__(self) -> None:
        with self._queue:
            self._held.acquire()

    def __exit__(self, *_: object) -> None:
        self._held.release()
