"""The `sketchwatch` command, unchanged but for a stopwatch.

Its own counters move only at checkpoints, which is too coarse for what takes seconds. The
arguments after the job are the command's.
"""

import runpy
import sys
import time
from collections.abc import Callable
from typing import Any

from benchmarks.service.programs import stopwatch
from consumer.kafka.interface import Fetched
from consumer.query.snapshot import SnapshotBuilder
from consumer.service.task import StreamTask


def set_clock(seconds: float) -> None:
    """However long ago the records were loaded, they then count into every window, as live ones."""
    now, behind = time.time_ns, time.time_ns() - int(seconds * 1e9)
    time.time_ns = lambda: now() - behind


def watch_reading(job: dict[str, Any]) -> None:
    """Marks the first batch, and the moment at which the service is done with the last."""
    topics, count, process = frozenset(job["topics"]), 0, StreamTask.process

    def timed(task: StreamTask, fetched: Fetched, *more: Any) -> None:
        nonlocal count
        slices = [each for each in fetched.records.slices if each.partition.topic in topics]
        if slices and not count:
            stopwatch.mark("start")
        count += sum(each.stop - each.start for each in slices)
        process(task, fetched, *more)
        if slices and count >= job["records"]:
            stopwatch.mark("finish")

    StreamTask.process = timed


def watch_partitions(job: dict[str, Any]) -> None:
    """Marks each batch, with the partitions that it has records of."""
    process = StreamTask.process

    def marked(task: StreamTask, fetched: Fetched, *more: Any) -> None:
        if partitions := {each.partition.number for each in fetched.records.slices}:
            stopwatch.mark("batch", partitions=sorted(partitions))
        process(task, fetched, *more)

    StreamTask.process = marked


def watch_refreshes(job: dict[str, Any]) -> None:
    """Marks the CPU time of each step from a stored checkpoint to a new snapshot."""

    def timed(step: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            began = time.thread_time()
            result = step(*arguments)
            stopwatch.mark("refresh", spent=time.thread_time() - began)
            return result

        return run

    SnapshotBuilder.add = timed(SnapshotBuilder.add)
    SnapshotBuilder.build = timed(SnapshotBuilder.build)


if __name__ == "__main__":
    job = stopwatch.job()
    del sys.argv[1]
    watches = {
        "reading": watch_reading,
        "partitions": watch_partitions,
        "refreshes": watch_refreshes,
    }
    watches[job["watch"]](job)
    if "end" in job:
        set_clock(job["end"])
    runpy.run_module("consumer", run_name="__main__")
