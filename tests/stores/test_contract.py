"""What every store promises."""

import random

import pytest

from consumer.model.checkpoint import PartKind
from tests.stores.support import STREAM, caught_up, part, summary


@pytest.fixture
def store(place):
    store = place.open()
    assert summary(caught_up(store)) == ([], None)
    return store


def reopened(place, store):
    store.close()
    return place.open()


def test_a_commit_comes_back_once_as_a_change(place, store):
    checkpoint = place.checkpoint(5, part(0), part(1, b"other", PartKind.SEALED))
    store.commit(checkpoint)
    assert caught_up(store) == [checkpoint]
    assert caught_up(store) == []


def test_reopening_restores_live_parts_in_order_with_the_last_offset(place, store):
    store.commit(place.checkpoint(1, part(9), part(3)))
    store.commit(place.checkpoint(2, part(5), retired=[part(3)]))
    store.commit(place.checkpoint(3, part(1)))
    again = reopened(place, store)
    changes = caught_up(again)
    assert summary(changes) == ([part(9), part(5), part(1)], 3)
    assert changes[-1].marks[STREAM].watermark == 3
    assert again.seed == store.seed


def test_a_part_of_several_megabytes(place, store):
    large = part(0, random.Random(1).randbytes(3_300_000))
    store.commit(place.checkpoint(1, large, part(1)))
    store = reopened(place, store)
    assert summary(caught_up(store)) == ([large, part(1)], 1)
    store.commit(place.checkpoint(2, retired=[large]))
    assert summary(caught_up(reopened(place, store))) == ([part(1)], 2)


def test_retiring_what_is_gone_is_harmless(place, store):
    store.commit(place.checkpoint(1, part(0), retired=[part(7), part(7)]))
    assert summary(caught_up(reopened(place, store))) == ([part(0)], 1)
