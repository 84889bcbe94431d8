"""A backfill's progress is true, only moves forward, and ends with a line in the log."""

import logging
import re

import pytest

from consumer.runtime import MINUTE
from tests.support.memory_kafka.service import Deployment
from tests.support.service import record

SIZES = {"a": 60, "b": 240, "c": 900}
TOTAL = sum(SIZES.values())
KEYS = {"type": "frequency"}


def file(**sketches):
    return {"s": {"topics": list(SIZES), "windows": ["1h"], "sketches": sketches}}


@pytest.fixture
def slow(memory, deployment, caplog):
    """The deployment reads a few records at a time, of partitions that end one after another."""
    caplog.set_level(logging.INFO)
    for topic, size in SIZES.items():
        memory.create_topic(2, name=topic)
        stamp = memory.clock.now - 10 * MINUTE
        memory.produce(topic, [record(f"k{n}", {}, timestamp=stamp) for n in range(size)])
    for node in deployment.nodes:
        node.on_connect = lambda kafka: setattr(
            kafka, "batch_limit", lambda topic: 1 if topic in SIZES else 2000
        )
    return deployment


def follow(deployment, sketch, until=1):
    """Returns the progress of each second up to this share, and checks it against the volume."""
    seen = []
    for _ in range(300):
        progress = deployment.run(1).view("1h", sketch).span.backfill
        if progress is None or progress.done >= until:
            return seen
        volume = deployment.volume("1h", sketch) or 0
        assert (progress.done, progress.remaining) == (volume / TOTAL, TOTAL - volume)
        seen.append(progress)
    raise AssertionError("The backfill does not end.")


def test_progress_is_the_share_that_was_read_also_after_a_restart(slow, caplog):
    before = follow(slow.start(file(keys=KEYS), seconds=3), "keys", until=0.4)
    slow.stop()
    assert "is backfilled" not in caplog.text
    after = follow(slow.skip(40).start(seconds=3), "keys")

    shares = [progress.done for progress in before + after]
    assert before and shares == sorted(shares) and shares[-1] > 0.9
    assert 0.4 < after[0].time_left / 1000 / len(after) < 1.5
    assert slow.run(3).shows("1h", "keys") == (TOTAL,)
    assert "Stream s is backfilled." in caplog.text


def test_the_log_agrees_and_the_next_backfill_starts_from_nothing(slow, caplog):
    follow(slow.start(file(keys=KEYS), seconds=3), "keys")
    lines = re.findall(r"(\d+)% done, ([\d,]+) offsets", caplog.text)
    assert lines
    for percent, left in lines:
        assert int(percent) == int(100 * ((TOTAL - int(left.replace(",", ""))) / TOTAL))

    slow.run(3).edit(file(keys=KEYS, sizes=KEYS | {"field": "size"}), seconds=3)
    assert follow(slow, "sizes")[0].done < 0.3


def test_a_backlog_that_fills_memory_is_stored_before_the_interval_ends(
    memory, tmp_path, monkeypatch
):
    monkeypatch.setattr("consumer.service.processor.MOST_UNSTORED_BYTES", 10_000)
    monkeypatch.setattr("consumer.windows.writer.CHUNK_ROWS", 500)
    monkeypatch.setattr("consumer.windows.writer._ROLL_UP_BYTES", 1000)
    memory.create_topic(1, name="a")
    began = memory.clock.now - 50 * MINUTE
    memory.produce("a", [record(f"k{n}", {}, timestamp=began + n * 1000) for n in range(3000)])
    deployment = Deployment(memory, tmp_path, interval="1m")
    deployment.nodes[0].on_connect = lambda kafka: setattr(kafka, "batch_limit", lambda _: 50)
    deployment.start({"s": {"topics": "a", "windows": ["1h"], "sketches": {"keys": KEYS}}}, 1)
    volumes = [deployment.run(1).volume() or 0 for _ in range(8)]
    deployment.stop()
    assert any(0 < volume < 3000 for volume in volumes) and volumes[-1] == 3000
