"""A limit on the time that requests take from consuming, with which they share one interpreter."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from consumer.export.messages import RefusalError

_REST_PER_WORK = 2
_LONGEST_REST = 1.0


class Turns:
    """One request at a time, and a rest after each, so that they use about a third of a core."""

    def __init__(self, places: int) -> None:
        self._places = threading.BoundedSemaphore(places)
        self._turn = threading.Lock()
        self._rested_at = 0.0

    @contextmanager
    def take(self) -> Iterator[None]:
        """Waits for the turn, or refuses at once if all places in the line are taken."""
        if not self._places.acquire(blocking=False):
            raise RefusalError(
                HTTPStatus.TOO_MANY_REQUESTS,
                "Too many requests are waiting. Try again in a second.",
                headers={"Retry-After": "1"},
            )
        try:
            with self._turn:
                time.sleep(max(0, self._rested_at - time.monotonic()))
                started = time.thread_time()
                try:
                    yield
                finally:
                    rest = _REST_PER_WORK * (time.thread_time() - started)
                    self._rested_at = time.monotonic() + min(rest, _LONGEST_REST)
        finally:
            self._places.release()
