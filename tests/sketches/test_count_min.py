from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketches import CountMinSketch, DigitIndexer, Hasher, Reading
from tests.sketches.kinds import filled, keys, zipf


@pytest.mark.parametrize(
    ("epsilon", "confidence", "width", "depth", "size"),
    [
        (0.1, 0.99, 20, 7, 1120),
        (0.01, 0.999, 200, 10, 16_000),
        (0.001, 0.9999, 2000, 14, 224_000),
        (0.0001, 0.99999, 20_000, 17, 2_720_000),
    ],
)
def test_sizing(epsilon, confidence, width, depth, size):
    sketch = CountMinSketch.for_error(epsilon, confidence)
    assert (sketch.width, sketch.depth, sketch.max_nbytes) == (width, depth, size)
    assert sketch.nbytes == 0
    assert filled(sketch, keys(5000)).nbytes == size


@pytest.mark.parametrize("confidence", [0.5, 0.9, 0.99])
@pytest.mark.parametrize(
    "stream",
    # Keys each just heavier than the allowed error are the worst case: one collision breaks it.
    [zipf(20_000, 5000, 1.1), keys(99) * 20],
    ids=["zipf", "worst"],
)
def test_the_bound_holds_at_its_confidence(stream, confidence):
    truth, errors = Counter(stream), []
    for seed in range(30):
        sketch = filled(CountMinSketch.for_error(0.01, confidence, seed=seed), stream)
        errors += (sketch.estimate_many(truth) - list(truth.values())).tolist()
    assert min(errors) >= 0
    assert np.mean(np.array(errors) > 0.01 * len(stream)) <= 1 - confidence


def test_keys_that_meet_in_one_row_meet_in_others_by_chance():
    indexer = CountMinSketch(64, 5).indexer
    columns = indexer.columns(indexer.encode(keys(200_000)))
    columns = columns[:, np.argsort(columns[0], kind="stable")]
    same = columns[:, 1:] == columns[:, :-1]
    assert same[1:, same[0]].mean(axis=1) == pytest.approx([1 / 64] * 4, rel=0.1)
    assert same[2:, same[0] & same[1]].mean() == pytest.approx(1 / 64, rel=0.25)


def test_conservative_updates_raise_counters_only_as_far_as_needed():
    sketch = CountMinSketch.with_indexer(DigitIndexer(10, 2), conservative=True)
    sketch.add_many([12, 13, 13], [5, 2, 4])
    assert sketch.row(0)[1] == 6
    assert sketch.row(1)[2:4].tolist() == [5, 6]


def test_conservative_estimates_lie_between_the_truth_and_plain_ones_after_a_merge():
    stream = zipf(10_000, 3000, 1)
    truth = Counter(stream)
    plain = filled(CountMinSketch(200, 4), stream).estimate_many(truth)
    merged = filled(CountMinSketch(200, 4, conservative=True), stream[:5000])
    merged.merge(filled(CountMinSketch(200, 4, conservative=True), stream[5000:]))
    estimates = merged.estimate_many(truth)
    assert (list(truth.values()) <= estimates).all()
    assert (estimates <= plain).all()
    assert estimates.sum() < 0.8 * plain.sum()


@pytest.mark.parametrize("conservative", [False, True])
@pytest.mark.parametrize("width", [3, 2**32])
@pytest.mark.parametrize("bits", range(1, 65))
def test_counters_stop_at_their_maximum(bits, width, conservative):
    full = 2**bits - 1
    sketch = CountMinSketch(width, 2, counter_bits=bits, conservative=conservative)
    sketch.add("a", full - 1)
    assert sketch.estimate("a") == full - 1
    sketch.add_many(["a"] * 4, [full, full, 1, 2])
    assert sketch.estimate("a") == full
    sketch.merge(sketch)
    loaded = CountMinSketch.from_bytes(sketch.to_bytes())
    assert (loaded.estimate("a"), loaded.total) == (full, 2 * (3 * full + 2))


@given(st.integers(1, 64), st.lists(st.tuples(st.integers(0, 40), st.integers(0, 2**64 - 1))))
def test_packed_counters_leave_their_neighbours_alone(bits, updates):
    sketch = CountMinSketch.with_indexer(DigitIndexer(41, 1), counter_bits=bits)
    expected = [0] * 41
    for cell, weight in updates:
        sketch.add(cell, weight >> (64 - bits))
        expected[cell] = min(expected[cell] + (weight >> (64 - bits)), 2**bits - 1)
    assert sketch.row(0).tolist() == expected


@pytest.mark.parametrize("bits", [1, 3, 8, 13, 32, 64])
def test_narrow_counters_take_less_room(bits):
    sketch = filled(CountMinSketch(2000, 4, counter_bits=bits), keys(5000))
    assert sketch.nbytes == pytest.approx(1000 * bits, abs=16)
    assert len(sketch.to_bytes()) == pytest.approx(1000 * bits, abs=32)


def test_a_range_of_billions_stays_sparse():
    sketch = filled(CountMinSketch(10**10, 3), keys(1000) * 2)
    assert set(sketch.estimate_many(keys(1000))) == {2}
    assert sketch.never_seen("other")
    assert sketch.nbytes <= 300_000


def test_a_sketch_at_rest_is_narrow_and_widens_when_written():
    sketch = filled(CountMinSketch(2000, 7), keys(5000)).copy()
    prior = sketch.estimate("a")
    assert sketch.nbytes == 14_000
    sketch.add("a", 300.5)
    assert sketch.estimate("a") == prior + 300.5


def test_readings():
    sketch = CountMinSketch.with_indexer(DigitIndexer(10, 2), conservative=True)
    assert sketch.read(12) == Reading(0, 0, 0, 0)
    assert sketch.read(12).proportion == 0
    sketch.add(12, 5)
    prior, new = sketch.update(13, 3)
    assert (prior, new) == (Reading(0, 5, 5, 5), Reading(3, 5, 5, 8))
    assert new.proportion == 3 / 5
    assert (sketch.row_total(0), sketch.row_total(1), sketch.total) == (5, 8, 8)
    assert (sketch.never_seen(13), sketch.never_seen(23)) == (False, True)


@pytest.mark.parametrize("options", [{}, {"counter_bits": 5}, {"secret": b"secret"}])
@pytest.mark.parametrize("width", [4, 10**9])
def test_cells_can_be_read_updated_and_set(width, options):
    sketch = CountMinSketch(width, 3, **options)
    columns = sketch.columns("a")
    assert sketch.update_at(columns, 4).new == sketch.read("a") == sketch.read_at(columns)
    assert sketch.estimate("a") == 4
    for value in 9, 0:
        sketch.set("a", value)
        assert sketch.read("a") == Reading(value, value, value, value)


def test_ready_hashes_are_the_keys():
    sketch = CountMinSketch(50, 3, seed=5)
    sketch.add_hashes(Hasher(5).hash_many(["a", "b"]), [2, 3])
    assert sketch == filled(CountMinSketch(50, 3, seed=5), ["a", "b"], [2, 3])
