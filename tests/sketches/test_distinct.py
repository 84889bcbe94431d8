import math

import numpy as np
import pytest

from sketches import Hasher, HyperLogLog, LinearCounter, LogLog
from sketches.hashing import scramble
from tests.sketches.kinds import filled, keys, uuids

# Both sides of the end of the exact phase (64, 80 and 96 keys) are among these.
COUNTS = [1, 10, 64, 65, 80, 81, 96, 97, 150, 300, 1000, 2000, 2600, 4000, 6500, 16_000, 50_000]


def linear_theory(count):
    load = count / 4096
    return math.sqrt(4096 * (math.exp(load) - load - 1)) / count


@pytest.mark.parametrize(
    ("empty", "theory", "counts"),
    [
        (lambda: HyperLogLog(10), lambda _: 1.04 / 32, COUNTS),
        (lambda: LogLog(10), lambda _: 1.30 / 32, COUNTS),
        (lambda: LinearCounter(4096), linear_theory, COUNTS[:-1]),
    ],
    ids=["hyperloglog", "loglog", "linear"],
)
def test_error_matches_theory(empty, theory, counts):
    hashes, errors = Hasher().hash_many(keys(counts[-1])), np.empty((600, len(counts)))
    for seed, row in enumerate(errors):
        sketch, stream = empty(), scramble(hashes + np.uint64(seed))
        assert sketch.estimate() == sketch.standard_error == 0
        for index, (start, end) in enumerate(zip([0, *counts], counts, strict=False)):
            sketch.add_hashes(stream[start:end])
            row[index] = (sketch.estimate() / end - 1) / theory(end)
    assert np.abs(errors.mean(axis=0)).max() < 0.15
    assert np.sqrt(np.square(errors).mean(axis=0)).max() < 1.1
    assert sketch.standard_error == pytest.approx(theory(counts[-1]), rel=0.1)


def test_linear_counting_by_hand():
    sketch = filled(LinearCounter(10), ["a", "b"])
    assert sketch.estimate() == pytest.approx(2.23, abs=0.005)
    assert not sketch.saturated
    sketch.add_many(keys(200))
    assert sketch.saturated
    assert sketch.estimate() == sketch.standard_error == math.inf


def test_loglog_is_the_papers_formula_on_five_bit_buckets():
    sketch = filled(LogLog(10), keys(100_000))
    assert sketch.estimate() == pytest.approx(0.397 * 1024 * 2 ** sketch.registers.mean(), rel=1e-3)
    assert sketch.standard_error == pytest.approx(0.04, abs=0.001)
    sketch.add_hashes(np.zeros(1, np.uint64))
    assert sketch.registers[0] == 31
    assert 512 < len(sketch.to_bytes()) < 540


def test_a_million_uuids_at_three_percent_fit_in_five_kilobytes():
    sketch = filled(HyperLogLog.for_error(0.03), uuids(1_000_000))
    assert sketch.nbytes < 5000
    assert sketch.standard_error < 0.03
    assert sketch.estimate() == pytest.approx(1_000_000, rel=0.06)
    assert HyperLogLog.for_error(0.0325).precision == 10


@pytest.mark.parametrize(("rest", "rank"), [(1, 1), (0b1100, 3), (1 << 49, 50), (0, 51)])
def test_fourteen_bits_choose_the_register_and_the_rest_the_rank(rest, rank):
    sketch = HyperLogLog()
    sketch.add_hashes(np.array([rest << 14 | 777], np.uint64))
    assert sketch.registers[777] == sketch.registers.sum() == rank


def test_small_sets_are_exact_until_registers_are_smaller():
    sketch = filled(HyperLogLog(), keys(1536))
    assert (sketch.estimate(), sketch.standard_error, sketch.nbytes) == (1536, 0, 12_288)
    sketch.add("one more")
    assert sketch.standard_error == 1.04 / 128
    assert 8192 < len(sketch.to_bytes()) < 8220


@pytest.mark.parametrize("exponent", [40, 60, 63, 64])
def test_the_estimator_holds_up_to_two_to_the_sixty_four(exponent):
    # Draw each register from its distribution at that count, and make a hash that gives it.
    draws = np.random.default_rng(exponent).exponential(size=2**14)
    ranks = np.clip(np.ceil(exponent - 14 - np.log2(draws)), 1, 51).astype(np.uint64)
    sketch = HyperLogLog()
    sketch.add_hashes(np.uint64(1) << (ranks + 13) | np.arange(2**14, dtype=np.uint64))
    assert sketch.estimate() == pytest.approx(2**exponent, rel=0.03)


def test_add_says_whether_anything_changed_and_the_estimate_follows():
    sketch, changes = HyperLogLog(6), []
    for key in keys(300) * 2:
        before = sketch.copy()
        changes.append(sketch.add(key))
        assert changes[-1] == (sketch != before)
        assert sketch.estimate() == sketch.copy().estimate()
    assert 64 < sum(changes[:300]) < 300
    assert not any(changes[300:])


@pytest.mark.parametrize("count", [100, 5000])
@pytest.mark.parametrize("empty", [HyperLogLog, LogLog, lambda: LinearCounter(50_000)])
def test_merging_counts_shared_keys_once(empty, count):
    sketch = filled(empty(), keys(count))
    before = sketch.estimate()
    sketch.merge(sketch)
    assert sketch.estimate() == before
    sketch.merge(filled(empty(), keys(2 * count)))
    assert sketch.estimate() == pytest.approx(2 * count, rel=0.03)


@pytest.mark.parametrize("seed", [*range(17), 2**32 + 8, 2**64 - 1])
def test_every_register_is_reached_whatever_the_seed(seed):
    for length in {8, min(max(seed, 4), 16)}:
        batch = [f"{number:0{length}}" for number in range(5000)]
        assert filled(HyperLogLog(8, seed=seed), batch).registers.all()


def test_ready_hashes_serve_several_sketches():
    hashes = Hasher(3, b"secret").hash_many(keys(2000))
    for kind in HyperLogLog, LogLog:
        sketch = kind(seed=3, secret=b"secret")
        sketch.add_hashes(hashes)
        assert sketch == filled(kind(seed=3, secret=b"secret"), keys(2000))


@pytest.mark.parametrize("kind", [HyperLogLog, LogLog])
def test_full_registers_rise_alike_for_a_batch_and_for_single_keys(kind):
    batched, single = kind(6), kind(6)
    for prefix in "abcd":
        batched.add_many(keys(5000, prefix))
        for key in keys(5000, prefix):
            single.add(key)
        assert batched == single
