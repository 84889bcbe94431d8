import pytest

from consumer.kafka.clients import Watchdog
from consumer.runtime import StartOverError


def check_thrice(kafka_is_prompt, answers):
    now, answers = 0, iter(answers)
    watchdog = Watchdog(lambda: kafka_is_prompt, lambda: now)
    watchdog.watch(lambda: next(answers))
    for _ in range(3):
        now += 60_000
        watchdog.check()


def test_only_a_client_that_alone_stays_cut_off_starts_the_service_over():
    check_thrice(True, [False, True, False])
    check_thrice(False, [False] * 3)
    with pytest.raises(StartOverError):
        check_thrice(True, [False] * 3)
