from consumer.service.allocator import GrowthWatch


def test_memory_is_released_when_it_has_grown_since_its_lowest():
    now, mebibytes, released = 0, 0, []
    watch = GrowthWatch(lambda: now, lambda: mebibytes * 2**20, lambda: released.append(mebibytes))
    for size in 100, 250, 300, 360, 370, 400, 320, 380, 390:
        now, mebibytes = now + 1000, size
        watch.release_if_grown()
    assert released == [300, 370, 390]
