import threading

import pytest

from consumer.runtime import (
    PAUSE_SECONDS,
    BackgroundCall,
    PendingError,
    PolledCall,
    Timer,
    UnavailableError,
    in_thread,
)
from tests.support.rig.waiting import TIMEOUT


def test_a_failure_is_raised_again_until_the_pause_is_over():
    def fail():
        raise UnavailableError("It is down.")

    now = 0
    background = BackgroundCall("It", 30, clock=lambda: now)
    for call in (fail, lambda: "up"):
        with pytest.raises(UnavailableError, match="It is down"):
            background.result(call, TIMEOUT)
    now += PAUSE_SECONDS
    assert background.result(lambda: "up", TIMEOUT) == "up"


def test_calls_that_hang_are_given_up_and_take_few_threads():
    now, release = 0, threading.Event()
    background = BackgroundCall("Hanging", 30, max_threads=2, clock=lambda: now)
    for _ in range(2):
        for wait in (0, None):  # a retry does not wait, however long it may
            with pytest.raises(PendingError):
                background.result(release.wait, wait)
        now += 30
        with pytest.raises(UnavailableError, match="no full answer within 30 s"):
            background.result(release.wait, 0)
        now += PAUSE_SECONDS
    with pytest.raises(UnavailableError, match="no full answer"):
        background.result(release.wait, 0)
    threads = [thread for thread in threading.enumerate() if thread.name == "Hanging"]
    assert [thread.daemon for thread in threads] == [True, True]
    release.set()
    for thread in threads:
        thread.join()
    assert background.result(lambda: "up", TIMEOUT) == "up"


@pytest.mark.parametrize(("spent", "due"), [(100, 5000), (4000, 12_000), (60_000, 70_000)])
def test_slow_work_comes_round_less_often(spent, due):
    now = 0
    timer = Timer(clock=lambda: now)
    with timer.turn(5000, rest=2):
        now += spent
    now = due - 1
    assert not timer.is_due
    now = due
    assert timer.is_due


def test_a_polled_call_runs_one_at_a_time_and_gives_its_outcome_once():
    release, polled = threading.Event(), PolledCall(in_thread)
    polled.start(lambda: release.wait() and "first")
    polled.start(lambda: "second")
    assert polled.collect() is None
    release.set()
    polled.wait()
    assert [polled.collect(), polled.collect()] == ["first", None]

    polled.start(lambda: 1 / 0)
    polled.wait()
    with pytest.raises(ZeroDivisionError):
        polled.collect()
    assert not polled.is_pending
