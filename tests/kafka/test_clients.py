import pytest

from consumer.kafka.clients import Watchdog
from consumer.runtime import MINUTE, StartOverError, in_thread


def check_each_minute(answers, throttle=0):
    """The client's probes get these answers. The broker may throttle it after the first."""
    now = 0
    watchdog = Watchdog(lambda: now)
    watchdog.watch(lambda: answers[now // MINUTE - 1])
    for _ in answers:
        now += MINUTE
        watchdog.check()
        if throttle and now == MINUTE:
            watchdog.note_throttle(throttle)


def test_only_a_client_that_stays_cut_off_starts_the_service_over():
    check_each_minute([False, False, True, False, False])
    with pytest.raises(StartOverError):
        check_each_minute([False] * 3)


def test_a_client_is_not_taken_for_lost_while_a_quota_mutes_its_broker():
    check_each_minute([False] * 6, throttle=3 * MINUTE)
    with pytest.raises(StartOverError):
        check_each_minute([False] * 7, throttle=3 * MINUTE)


def test_a_client_of_another_thread_is_not_probed_since_it_may_be_closed_at_any_moment():
    def probe_of_closed_client():
        raise RuntimeError("Handle has been closed")

    now = 0
    watchdog = Watchdog(lambda: now)
    in_thread(lambda: watchdog.watch(probe_of_closed_client)).result()
    watchdog.watch(lambda: False)
    with pytest.raises(StartOverError):
        for _ in range(3):
            now += MINUTE
            watchdog.check()
