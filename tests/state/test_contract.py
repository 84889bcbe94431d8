"""What every store promises."""

import random

import pytest
from msgspec.structs import replace

from consumer.state.checkpoint import Partition, PartKind
from tests.support.stores import STREAM, caught_up, part


@pytest.fixture
def store(place):
    store = place.open()
    assert place.restored() == ([], None)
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
    seed = place.state.seed
    reopened(place, store)
    assert place.restored() == ([part(9), part(5), part(1)], 3)
    assert (place.state.index.streams[STREAM].watermark, place.state.seed) == (3, seed)


def test_a_part_of_several_megabytes(place, store):
    large = part(0, random.Random(1).randbytes(3_300_000))
    store.commit(place.checkpoint(1, large, part(1)))
    store = reopened(place, store)
    assert place.restored() == ([large, part(1)], 1)
    store.commit(place.checkpoint(2, retired=[large]))
    reopened(place, store)
    assert place.restored() == ([part(1)], 2)


def test_retiring_what_is_gone_is_harmless(place, store):
    store.commit(place.checkpoint(1, part(0), retired=[part(7), part(7)]))
    reopened(place, store)
    assert place.restored() == ([part(0)], 1)


def test_a_partition_can_be_forgotten(place, store):
    old, first, second = Partition("old", 0), place.checkpoint(1), place.checkpoint(2)
    first.partitions[old] = replace(*first.partitions.values(), gone=True)
    second.partitions[old] = None
    store.commit(first)
    store.commit(second)
    reopened(place, store)
    assert old not in place.state.index.partitions
