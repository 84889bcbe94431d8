"""Responses grow only while that helps and is safe, and large keys shorten the queue."""

import pytest

from consumer.kafka.consumer import Prefetch, PrefetchLimits
from consumer.runtime import MINUTE, SECOND

MIB = 2**20


class Link:
    """Feeds a `Prefetch` with responses that are as large as it allows."""

    def __init__(self):
        self.now = 0
        self.prefetch = Prefetch(lambda: self.now)

    def read(self, duration, *, ratio=1, waiting=20, counting=1, has_backlog=True):
        """Returns the largest response, unpacked. The last two times are those of a response."""
        largest, until = 0, self.now + duration
        while self.now < until:
            unpacked = self.prefetch.limits.response_bytes * ratio
            largest = max(largest, unpacked)
            self.prefetch.note_records(unpacked, 10)
            self.now += counting + waiting
            self.prefetch.note_wait(waiting, has_backlog)
        return largest


def test_responses_grow_while_a_backlog_waits_for_the_network():
    assert Link().read(2 * SECOND) == 2 * MIB


@pytest.mark.parametrize("traffic", [{"has_backlog": False}, {"waiting": 1, "counting": 50}])
def test_they_stay_small_if_larger_ones_would_not_help(traffic):
    link = Link()
    link.read(10 * SECOND, **traffic)
    assert link.prefetch.limits == PrefetchLimits()


@pytest.mark.parametrize("ratio", [20, 100, 700])
def test_they_never_grow_past_what_is_safe_to_unpack(ratio):
    assert 8 * MIB < Link().read(3 * MINUTE, ratio=ratio) <= 32 * MIB


@pytest.mark.parametrize("key_bytes", [1000, 20_000, 900_000])
def test_the_queue_holds_a_bounded_amount_of_keys(key_bytes):
    prefetch = Link().prefetch
    prefetch.note_records(key_bytes, key_bytes)
    assert 8 * MIB < prefetch.limits.settings()["queued.min.messages"] * key_bytes <= 32 * MIB


def test_until_the_first_records_little_is_fetched_however_long_they_take():
    link = Link()
    link.now += 10 * MINUTE
    link.prefetch.note_wait(50, False)
    settings = link.prefetch.limits.settings()
    assert (settings["queued.min.messages"], settings["fetch.max.bytes"]) == (16, 1024)


def test_the_limits_go_back_once_traffic_is_ordinary():
    link = Link()
    link.read(2 * SECOND)
    link.prefetch.note_records(MIB, MIB)
    link.read(10 * MINUTE, waiting=50, has_backlog=False)
    assert link.prefetch.limits == PrefetchLimits()
