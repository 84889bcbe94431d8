import pytest

from consumer.runtime import Timer


@pytest.mark.parametrize(("spent", "due"), [(100, 5000), (4000, 12_000), (60_000, 70_000)])
def test_slow_work_comes_round_less_often(spent, due):
    now = 0
    timer = Timer(clock=lambda: now)
    with timer.turn(5000, rest=2):
        now += spent
    now = due - 1
    assert not timer.is_due
    now = due
    assert timer.is_due
