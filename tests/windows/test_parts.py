"""What a writer stores, and what a reader makes of it."""

import random

from consumer.state.checkpoint import PartKind
from tests.support.workbench import HOUR, MINUTE, NOON, SECOND, Workbench, compacted, counts

# Alerts would add the parts of trails, which take a day to fill.
WINDOWS_ONLY = {"type": "frequency", "alerts": False}


def test_only_changes_are_written_until_a_pane_closes():
    bench = Workbench(WINDOWS_ONLY, windows="1h")
    bench.read([f"key-{n}" for n in range(900)])
    (first,) = bench.checkpoint(later=SECOND).parts
    assert bench.checkpoint(later=SECOND).parts == []

    bench.read(["one more"])
    (second,) = bench.checkpoint(later=SECOND).parts
    assert second.kind == PartKind.DELTA
    assert len(second.data) < len(first.data) / 4

    closing = bench.checkpoint(later=2 * MINUTE)
    assert [part.kind for part in closing.parts] == [PartKind.SEALED]
    assert closing.retired == [first.key, second.key]
    assert bench.reading().volume == 901


def test_late_records_never_take_the_key_of_a_sealed_pane():
    bench = Workbench(windows="1h")
    for key in ("on time", "late", "later"):
        bench.read([key] * 5, at=NOON)
        bench.checkpoint(later=3 * MINUTE, seal=True)
    bench.log = compacted(bench.log)
    bench.restart()
    assert counts(bench.reading()) == {"on time": 5, "late": 5, "later": 5}


def test_a_restart_writes_beside_the_parts_of_its_forerunner():
    bench = Workbench(windows="1h")
    for _ in range(3):
        bench.read(["k"])
        bench.checkpoint(later=SECOND)
        bench.restart()
    bench.read(["k"])
    bench.checkpoint(later=3 * MINUTE)
    bench.log = compacted(bench.log)
    bench.restart()
    assert counts(bench.reading()) == {"k": 4}


def test_stored_parts_stop_growing_even_with_stragglers():
    bench, stored = Workbench(WINDOWS_ONLY, windows=["5m", "day"]), []
    for _ in range(400):
        bench.read(["k"] * 3, [bench.now, bench.now - 2 * MINUTE, NOON - 20 * 60 * MINUTE])
        bench.checkpoint(later=5 * SECOND)
        stored.append((len(bench.index.sizes), bench.snapshot().memory["s", "x"]))
    for sizes in zip(*stored, strict=True):
        assert max(sizes[200:]) <= 1.1 * max(sizes[:200])
    assert (bench.reading("day").volume, bench.reading("previous_day").volume) == (800, 400)


def test_a_reader_of_the_compacted_log_equals_one_that_saw_it_all():
    bench = Workbench({"type": "frequency", "epsilon": 0.05, "min_share": 0}, windows=["5m", "6h"])
    for turn in range(100):
        keys = [f"key-{n * n % (97 + turn)}" for n in range(300)]
        bench.read(keys, [bench.now - n % 7 * 9 * SECOND for n in range(300)])
        bench.checkpoint(later=7 * SECOND)
        readings = [bench.reading(name) for name in ("5m", "6h")]
    assert all(reading.error > 0 for reading in readings)
    bench.log = compacted(bench.log)
    bench.restart()
    assert [bench.reading(name) for name in ("5m", "6h")] == readings


def test_scattered_late_records_leave_a_bounded_number_of_parts():
    bench, chance = Workbench(windows="24h", now=NOON + SECOND), random.Random(1)
    for _ in range(300):
        bench.read(["k"], NOON - chance.randrange(1, 4) * HOUR)
        bench.checkpoint(later=5 * SECOND)
    assert len(bench.index.sizes) <= 3 * 25
    assert bench.reading().volume == 300


def test_a_backfilled_pane_is_sealed_once_its_records_pause():
    bench, kinds = Workbench(WINDOWS_ONLY, windows="1h"), []
    bench.checkpoint()
    for keys in (["a"], ["b"], [], []):
        bench.read(keys, NOON - 10 * MINUTE)
        kinds += [part.kind for part in bench.checkpoint(later=SECOND).parts]
    assert kinds == [PartKind.DELTA, PartKind.DELTA, PartKind.SEALED]
    assert len(bench.index.sizes) == 1
    assert counts(bench.reading()) == {"a": 1, "b": 1}


def test_a_filling_window_reads_the_same_after_a_restart():
    bench = Workbench({"type": "frequency", "epsilon": 0.1, "min_share": 0}, windows="5m")
    chance = random.Random(2)
    for _ in range(12):
        bench.read([f"key-{int(chance.paretovariate(0.5)) % 40}" for _ in range(200)])
        bench.checkpoint(later=10 * SECOND)
        reading = bench.reading()
    bench.restart()
    assert bench.reading() == reading


def test_a_checkpoint_just_after_a_roll_up_has_the_past_minutes_of_a_trail(monkeypatch):
    monkeypatch.setattr("consumer.windows.writer.CHUNK_ROWS", 90)
    monkeypatch.setattr("consumer.windows.writer._ROLL_UP_BYTES", 0)
    bench = Workbench(windows="1h")
    minutes = [NOON - back * MINUTE for back in range(9, 0, -1)]
    bench.read(["key"] * 90, at=sorted(minutes * 10))
    trail = bench.plan.trails[-1]
    stored = [part.key.start for part in bench.checkpoint().parts if part.key.sketch == trail.id]
    assert sorted(stored) == minutes
