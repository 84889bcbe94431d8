"""Holds what every layer runs on: clocks and timers, errors for users, and background calls.

Times and durations are whole milliseconds, and times count from the epoch. Only a duration that is
a float, or whose name says so, is in seconds.
"""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

NO_TIME = -1
"""Kafka reports this time for a record without a timestamp."""

NEVER = 2**62
CLOCK_SLACK = MINUTE
"""Another machine's clock may be this far ahead of ours and still be believed."""
PRESENT = 10 * SECOND
"""A reader that keeps up has always been seen at a partition's end within this time."""

Clock = Callable[[], int]


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


def steady_clock() -> int:
    """Returns the time on a clock that never jumps, which suits pauses and deadlines."""
    return time.monotonic_ns() // 1_000_000


@dataclass(frozen=True)
class Clocks:
    """The loop reads the time and sleeps only through these, so that tests can replace them."""

    wall: Clock = wall_clock
    steady: Clock = steady_clock
    sleep: Callable[[float], None] = time.sleep


# Work that took very long was waiting, as for a lost broker. Resting would prolong the outage.
_LONGEST_REST = 10 * SECOND


class Timer:
    """A timer tells when something is next due. At first that is `first_in` from now."""

    def __init__(self, first_in: int = 0, clock: Clock = steady_clock) -> None:
        self._clock = clock
        self.set(first_in)

    @property
    def is_due(self) -> bool:
        return self._clock() >= self._due

    def set(self, pause: int) -> None:
        """Makes the timer due after this pause."""
        self._due = self._clock() + pause

    @contextmanager
    def turn(self, period: int, rest: int = 1) -> Iterator[None]:
        """Times a block of work that recurs, and makes the timer due a period after it began.

        The pause after the work is at least `rest` times as long as the work took. So slow work
        comes round less often, and never crowds out the reading of records.
        """
        began = self._clock()
        try:
            yield
        finally:
            spent = self._clock() - began
            self.set(max(period - spent, min(rest * spent, _LONGEST_REST)))


class SketchwatchError(Exception):
    """The program cannot go on. The user sees no traceback, but the cause and the remedy."""

    exit_status = 1


class UsageError(SketchwatchError):
    """The command line, the configuration or an input file is wrong."""

    exit_status = 2


class UnavailableError(SketchwatchError):
    """Something outside does not answer now. Nothing was changed, and the call may be retried."""


class PendingError(UnavailableError):
    """A call goes on in the background, and nothing has failed so far."""


class StartOverError(SketchwatchError):
    """The clients, or what was read from the store, are of no more use. Open everything again."""


_Result = TypeVar("_Result")

PAUSE_SECONDS = 2
"""A `BackgroundCall` raises its last failure again for this long, in place of another call."""


def in_thread(call: Callable[[], _Result], name: str = "background") -> Future[_Result]:
    """Starts the call on a daemon thread. A thread pool's would hold up the exit if it hung."""
    outcome: Future[_Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return outcome


class PolledCall(Generic[_Result]):
    """This lets a loop make a slow call without waiting: it starts it, and later collects it.

    One call runs at a time. `run` is what runs it in the background, such as `in_thread`.
    """

    def __init__(self, run: Callable[[Callable[[], _Result]], Future[_Result]]) -> None:
        self._run = run
        self._outcome: Future[_Result] | None = None

    @property
    def is_pending(self) -> bool:
        """Returns whether a call was started and has not been collected yet."""
        return self._outcome is not None

    def start(self, call: Callable[[], _Result]) -> None:
        """Starts a slow call in the background, unless an earlier one is not collected yet."""
        if self._outcome is None:
            self._outcome = self._run(call)

    def collect(self) -> _Result | None:
        """Returns the finished call's result or raises its error, only once, and else None."""
        if self._outcome is None or not self._outcome.done():
            return None
        outcome, self._outcome = self._outcome, None
        return outcome.result()

    def wait(self) -> None:
        """Blocks until the pending call, if there is one, has ended."""
        if self._outcome is not None:
            futures.wait([self._outcome])

    def discard(self) -> None:
        """Forgets the pending call, whose result is no longer wanted."""
        self._outcome = None


class BackgroundCall(Generic[_Result]):
    """This calls an outside service that may hang. Any thread may ask for the result.

    One call runs at a time. A call that takes longer than `deadline` seconds is given up, but
    counts towards `max_threads` until it ends.
    """

    def __init__(
        self,
        service: str,
        deadline: float,
        max_threads: int = 1,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._service, self._deadline, self._clock = service, deadline, clock
        self._threads = threading.Semaphore(max_threads)
        self._lock = threading.Lock()
        self._outcome: Future[_Result] | None = None
        self._give_up_at = self._paused_until = float("-inf")
        self._failure = ""

    def result(self, call: Callable[[], _Result], wait: float) -> _Result:
        """Returns an outside service's answer to `call`, without hanging if the service does.

        Starts the call and waits up to `wait` seconds, or only checks on one that is under way.
        Raises PendingError until it ends, and UnavailableError if it fails or is given up.
        """
        with self._lock:
            outcome = self._outcome
            if outcome is None:
                outcome = self._outcome = self._start(call)
            else:
                wait = 0
        futures.wait([outcome], wait)
        with self._lock:
            if not outcome.done() and self._clock() < self._give_up_at:
                raise PendingError(f"{self._service} has not answered yet.")
            if self._outcome is outcome:
                self._outcome = None
            try:
                return outcome.result(0)
            except TimeoutError:
                self._failure = f"{self._service} gave no full answer within {self._deadline:g} s."
            except UnavailableError as error:
                self._failure = str(error)
            self._paused_until = self._clock() + PAUSE_SECONDS
            raise UnavailableError(self._failure)

    def allow(self, seconds: float) -> None:
        """Moves the running call's deadline to `seconds` from now, for a call of several stages."""
        self._give_up_at = self._clock() + seconds

    def _start(self, call: Callable[[], _Result]) -> Future[_Result]:
        """Starts the call, or raises the last failure if that is recent or too many calls hang."""
        if self._clock() < self._paused_until or not self._threads.acquire(blocking=False):
            raise UnavailableError(self._failure)

        def run() -> _Result:
            try:
                return call()
            finally:
                self._threads.release()  # before anyone learns that the call has ended

        self.allow(self._deadline)
        return in_thread(run, self._service)
