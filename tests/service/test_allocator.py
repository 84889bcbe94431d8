from consumer.service import runner as allocator


def test_memory_is_released_when_it_has_grown_since_its_lowest(monkeypatch):
    now, mebibytes, released = 0, 0, []
    monkeypatch.setattr(allocator, "_trim", lambda _: released.append(mebibytes))
    monkeypatch.setattr(allocator, "_resident_bytes", lambda: mebibytes * 2**20)
    watch = allocator.GrowthWatch(lambda: now)
    for size in 100, 160, 170, 200, 120, 180, 190:
        now, mebibytes = now + 1000, size
        watch.release_if_grown()
    assert released == [100, 170, 190]
