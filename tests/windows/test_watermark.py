import random
from collections import Counter

import pytest

from consumer.runtime import NO_TIME
from tests.support.workbench import HOUR, MINUTE, NOON, SECOND, Workbench, counts

WINDOWS = ["1m", "5m", "1h"]


def backlog(partition, strays=False):
    """An hour of records, five a second."""
    chance = random.Random(partition)
    stamps = list(range(NOON - HOUR + partition, NOON, 200))
    if strays:
        stamps = [t + 10 * MINUTE * (n % 1000 == 500) for n, t in enumerate(stamps)]
    return [(f"key-{chance.randrange(20)}", stamp) for stamp in stamps]


def read(bench, partition, some):
    bench.read([key for key, _ in some], [stamp for _, stamp in some], partition)


def check_against_truth(bench, seen):
    for name in WINDOWS:
        window = bench.window(name)
        span = window.span
        truth = Counter(key for key, stamp in seen if span.start <= stamp <= span.end)
        assert counts(window.results(100)[0].result) == truth


@pytest.mark.parametrize(("step", "in_turn"), [(18_000, True), (1400, True), (1400, False)])
@pytest.mark.parametrize("backfill", [True, False])
def test_a_backlog_gives_the_same_windows_however_it_is_read(step, in_turn, backfill):
    sketch = {"type": "frequency", "alerts": False}  # no window is made of a trail
    bench = Workbench(sketch, windows=WINDOWS, partitions=3, backfill=backfill)
    backlogs = [backlog(partition) for partition in range(3)]
    turns = [(partition, start) for partition in range(3) for start in range(0, 18_000, step)]
    seen = []
    for partition, start in sorted(turns, key=lambda turn: turn[::-1]) if in_turn else turns:
        seen += (some := backlogs[partition][start : start + step])
        read(bench, partition, some)
        bench.checkpoint(caught_up=())
    check_against_truth(bench, seen)

    bench.checkpoint()
    check_against_truth(bench, seen)
    assert [bench.reading(name).volume for name in WINDOWS] == [900, 4500, 54_000]
    assert all(bench.window(name).span.complete for name in WINDOWS)
    assert not bench.skipped()


def test_stray_stamps_in_a_backlog_leave_the_windows_whole():
    bench, records = Workbench(windows=WINDOWS, backfill=False), backlog(0, strays=True)[:15_000]
    for stop in range(501, len(records), 500):
        read(bench, 0, records[stop - 500 : stop])
        bench.checkpoint(caught_up=())
        assert 285 <= bench.reading("1m").volume <= 301
    assert not bench.skipped()


def test_a_lagging_reader_shows_a_whole_but_older_window():
    bench = Workbench(windows=WINDOWS, backfill=False)
    read(bench, 0, backlog(0)[:9000])
    bench.checkpoint(later=5 * SECOND, caught_up=())
    span = bench.window("5m").span
    assert span.complete
    assert NOON - span.whole_until == pytest.approx(30 * MINUTE, abs=15 * SECOND)
    assert bench.reading("5m").volume == pytest.approx(1500, abs=50)


def test_a_missing_timestamp_counts_at_arrival():
    bench = Workbench(windows="1m")
    bench.read(["a", "b"], [NO_TIME, NOON])
    bench.checkpoint()
    assert counts(bench.reading()) == {"a": 1, "b": 1}
    assert bench.counts.timestamps_replaced == {"s": 1}


def test_a_new_record_shows_at_once_in_a_long_window():
    bench = Workbench(windows="24h", now=NOON + 7 * MINUTE)
    bench.read(["a"])
    bench.checkpoint(later=SECOND)
    assert bench.reading().volume == 1


def test_a_late_record_counts_in_the_windows_that_still_hold_it():
    bench = Workbench(windows=["1m", "5m"])
    bench.checkpoint()
    bench.read(["a", "b", "c"], [NOON - 30 * SECOND, NOON - 2 * MINUTE, NOON - 6 * MINUTE])
    bench.checkpoint()
    assert counts(bench.reading("1m")) == {"a": 1}
    assert counts(bench.reading("5m")) == {"a": 1, "b": 1}
    assert bench.skipped() == {"late": 1}


def test_a_stuck_partition_holds_the_window_for_fifteen_minutes():
    bench = Workbench(windows="1h", partitions=2)
    bench.checkpoint()
    for _ in range(14):
        bench.checkpoint(later=MINUTE, caught_up=[0])
    span = bench.window().span
    assert (span.end, span.complete) == (NOON, True)

    bench.checkpoint(later=MINUTE, caught_up=[0])
    span = bench.window().span
    assert (span.end, span.complete) == (bench.now, False)

    bench.read(["held up"], NOON + MINUTE, partition=1)
    bench.checkpoint()
    assert bench.window().span.complete
    assert bench.reading().volume == 1


def test_no_partition_is_stuck_while_kafka_cannot_be_reached():
    bench = Workbench(windows="1h", partitions=2)
    bench.checkpoint()
    bench.checkpoint(later=SECOND, caught_up=[0])
    for _ in range(40):
        bench.checkpoint(later=MINUTE, caught_up=(), reachable=False)
    bench.checkpoint(later=SECOND, caught_up=[0])
    span = bench.window().span
    assert (span.end, span.complete) == (NOON, True)


def test_a_partition_far_ahead_is_paused_until_the_others_follow():
    bench = Workbench(windows=["1m", "24h"], partitions=2, backfill=False)
    leader, follower = bench.task.watermarks.partitions.values()
    bench.read(["a"] * 200, NOON - 2 * HOUR, partition=0)
    bench.tick(caught_up=())
    assert (leader.paused, follower.paused) == (True, False)

    bench.read(["a"] * 200, NOON - 2 * HOUR, partition=1)
    bench.tick(caught_up=())
    assert (leader.paused, follower.paused) == (False, False)


@pytest.mark.parametrize("restart", [True, False])
def test_a_clock_that_was_a_day_ahead_does_not_make_a_day_late(restart):
    bench = Workbench(windows="1m", partitions=2)
    bench.checkpoint(later=24 * HOUR)
    bench.now = NOON
    if restart:
        bench.restart()
    bench.checkpoint()
    bench.read(["a"])
    bench.checkpoint(later=SECOND)
    assert (bench.reading().volume, bench.window().span.complete) == (1, False)
    bench.checkpoint(later=MINUTE)
    assert bench.window().span.complete
