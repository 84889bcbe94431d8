"""Whether windows are whole once a topic has left a stream's pattern."""

import pytest
from msgspec.structs import replace

from consumer.state.checkpoint import (
    Checkpoint,
    Feed,
    Gap,
    GapReason,
    Partition,
    PartitionCheckpoint,
    PartitionProgress,
    Position,
)
from consumer.windows.plan import as_stored
from tests.support.workbench import DAY, HOUR, MINUTE, NOON, SECOND, Workbench

OLD = Partition("old", 0)


def bench_with_old_topic(gone=True, progress=NOON, since=0, partitions=1):
    """Another writer has stored a second topic, which this one's metadata lacks."""
    bench = Workbench(windows="5m", topics="^t$|^old$")
    bench.checkpoint()
    stream = bench.plan.id
    rings = (("another", ("ring",)),) if since is None else as_stored(bench.plan.rings)
    feed = Feed(rings, 0, Gap(since or 0, GapReason.START))
    old = PartitionCheckpoint(
        Position("c", "t", 0), {stream: PartitionProgress(progress, (feed,))}, gone=gone
    )
    stored = replace(bench.index.streams[stream], topics={"t": 1, "old": partitions})
    bench.log.append(Checkpoint(partitions={OLD: old}, streams={stream: stored}))
    bench.restart()
    bench.checkpoint(later=SECOND)
    return bench


def test_a_topic_whose_reader_saw_it_go_leaves_no_gap():
    assert bench_with_old_topic().window().span.complete


@pytest.mark.parametrize(
    "flaw",
    [
        {"gone": False},
        {"progress": NOON - MINUTE},
        {"since": NOON - MINUTE},
        {"since": None},
        {"partitions": 2},
    ],
    ids=["unseen", "lagging", "fed-in-part", "never-fed", "never-read"],
)
def test_a_gap_outlives_its_topic_until_the_window_has_passed(flaw):
    bench = bench_with_old_topic(**flaw)
    bench.checkpoint(later=3 * MINUTE)
    bench.restart()
    bench.checkpoint()
    assert not bench.window().span.complete
    bench.checkpoint(later=3 * MINUTE)
    assert bench.window().span.complete
    bench.checkpoint(later=HOUR)
    assert not bench.checkpoint().streams[bench.plan.id].departed


def test_a_topic_that_was_only_out_of_sight_is_no_departure():
    bench = bench_with_old_topic(gone=False)
    watermarks = bench.task.watermarks
    assert "old" in watermarks.checkpoint.departed
    watermarks.advance({"t": 1, "old": 1}, bench.now, {}, bench.now, reachable=True)
    assert not watermarks.checkpoint.departed


def test_a_departure_goes_back_with_the_clock():
    bench = bench_with_old_topic(since=NOON)
    bench.checkpoint(later=-DAY)
    bench.checkpoint(later=7 * MINUTE)
    assert bench.window().span.complete
