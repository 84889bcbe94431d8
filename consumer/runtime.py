"""Time, which is whole milliseconds since the epoch everywhere in the service."""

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
"""What Kafka reports for a record without a timestamp."""

NEVER = 2**62
CLOCK_SLACK = MINUTE
"""How far ahead of ours another machine's clock may be and still be believed."""
PRESENT = 10 * SECOND
"""A reader that keeps up has always been seen at a partition's end within this time."""

Clock = Callable[[], int]


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


def steady_clock() -> int:
    """For pauses and deadlines: nobody sets it."""
    return time.monotonic_ns() // 1_000_000


@dataclass(frozen=True)
class Clocks:
    """All the time that the loop knows, so that a simulation can turn it by hand."""

    wall: Clock = wall_clock
    steady: Clock = steady_clock
    sleep: Callable[[float], None] = time.sleep


# When something is next due.

# Work that took very long was waiting, as for a lost broker. Resting would prolong the outage.
_LONGEST_REST = 10 * SECOND


class Timer:
    def __init__(self, first_in: int = 0, clock: Clock = steady_clock) -> None:
        self._clock = clock
        self.set(first_in)

    @property
    def is_due(self) -> bool:
        return self._clock() >= self._due

    def set(self, pause: int) -> None:
        self._due = self._clock() + pause

    @contextmanager
    def turn(self, period: int, rest: int = 1) -> Iterator[None]:
        """Due a period after the block began, but only after `rest` times as long as it took.

        So slow work comes round less often, and never crowds out the reading of records.
        """
        began = self._clock()
        try:
            yield
        finally:
            spent = self._clock() - began
            self.set(max(period - spent, min(rest * spent, _LONGEST_REST)))


# Failures that are told to the user as a message, never as a traceback.


class SketchwatchError(Exception):
    """The program cannot go on. The text names the cause and the remedy."""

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


# Calls to outside services that may hang, kept off the caller's thread.

_Result = TypeVar("_Result")

PAUSE_SECONDS = 2
"""How long a failure is remembered, and raised in place of another call."""


class BackgroundCall(Generic[_Result]):
    """One call at a time, on a daemon thread. Any thread may ask for its result.

    A call that is past the deadline is given up, but counts towards `max_threads` until it ends.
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
        self._outcome: futures.Future[_Result] | None = None
        self._give_up_at = self._paused_until = float("-inf")
        self._failure = ""

    def result(self, call: Callable[[], _Result], wait: float) -> _Result:
        """The result of the call under way, or else of this one. Only a new call is waited for.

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
        """Lets a call that takes several steps move its deadline to this long from now."""
        self._give_up_at = self._clock() + seconds

    def _start(self, call: Callable[[], _Result]) -> futures.Future[_Result]:
        if self._clock() < self._paused_until or not self._threads.acquire(blocking=False):
            raise UnavailableError(self._failure)
        outcome: futures.Future[_Result] = futures.Future()

        def run() -> None:
            try:
                try:
                    result = call()
                finally:
                    self._threads.release()  # before anyone learns that the call has ended
                outcome.set_result(result)
            except Exception as error:
                outcome.set_exception(error)

        self.allow(self._deadline)
        threading.Thread(target=run, name=self._service, daemon=True).start()
        return outcome


# Calls into librdkafka that must not hold up the caller, or the exit of the process.

T = TypeVar("T")


def in_thread(call: Callable[[], T]) -> Future[T]:
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="kafka", daemon=True).start()
    return outcome


def within(seconds: float, call: Callable[[], T]) -> T:
    """Some calls ignore their timeout when a broker restarts.

    Past the limit the call is left to itself, and its client must not be used again.
    """
    try:
        return in_thread(call).result(seconds)
    except TimeoutError:
        raise UnavailableError("The Kafka client does not return from a call") from None
