from consumer.service.runner import GrowthWatch


def test_memory_is_released_when_it_has_grown_since_its_lowest():
    now, mebibytes, released = 0, 0, []
    watch = GrowthWatch(lambda: now, lambda: mebibytes * 2**20, lambda: released.append(mebibytes))
    for size in 100, 160, 170, 200, 120, 180, 190:
        now, mebibytes = now + 1000, size
        watch.release_if_grown()
    assert released == [100, 170, 190]
