"""Keys in one array give what the same keys in a list give."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketches import FrequencySketch, Hasher, packed
from sketches.packed import MAX_WIDTH, Counts, pack
from tests.sketches.kinds import utf8


@given(st.lists(st.text(max_size=20), min_size=1) | st.lists(st.binary(max_size=70), min_size=1))
def test_keys_are_packed_whole_or_not_at_all(keys):
    data, array = list(map(utf8, keys)), pack(keys)
    if any(b"\0" in key or len(key) > MAX_WIDTH for key in data):
        assert array is None
    else:
        assert array.tolist() == data


@pytest.mark.parametrize(
    "keys", [[], ["a", b"a"], [b"a", "a"], ["\ud800"], ["a\0"], ["a", "b" * 65], [None], ["a", 1]]
)
def test_what_cannot_be_packed(keys):
    assert pack(keys) is None


@pytest.mark.parametrize("hasher", [Hasher(0), Hasher(2**63), Hasher(5, b"secret")])
@pytest.mark.parametrize("longest", [0, 7, 8, 9, 15, 16, 17, MAX_WIDTH])
def test_hashes_are_those_of_single_keys(hasher, longest):
    chance = np.random.default_rng(longest)
    keys = [chance.integers(1, 256, n, np.uint8).tobytes() for n in [*range(longest + 1)] * 5]
    assert hasher.hash_packed(pack(keys)).tolist() == list(map(hasher.hash, keys))


def test_counts_are_exact():
    keys = [f"{'x' * (n % 19)}{n * n % 701}" for n in range(5000)]
    counts = Counts.of(pack(keys), None)
    found = dict(zip(counts.keys.tolist(), counts.weights.tolist(), strict=True))
    assert found == Counter(map(str.encode, keys))


def test_keys_whose_tags_collide_are_not_taken_for_one(monkeypatch):
    monkeypatch.setattr(packed, "_tags", lambda keys: np.zeros(len(keys), np.uint64))
    sketch = FrequencySketch(0.2)
    sketch.add_packed(pack(["a", "b", "a"] * 10))
    assert sketch.top() == [("a", 20, 20), ("b", 10, 10)]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_bounds_hold_through_runs_of_every_kind(seed, weighted):
    chance, truth = np.random.default_rng(seed), Counter()
    sketch = FrequencySketch(0.05, seed=seed, secret=b"secret" if seed % 2 else None)
    for turn in range(12):
        numbers = chance.zipf(1.1, chance.choice([10, 100, 2000])) % chance.choice([15, 400])
        keys = [b"\xff" * (turn % 3 * 7) + b"%d" % number for number in numbers]
        weights = chance.integers(3, size=len(keys)).astype(float) if weighted else None
        if turn % 4 == 1:
            keys[::2] = [keys[0] + b"\0" * (turn % 8 * 20)] * len(keys[::2])
            sketch.add_many(keys, weights)
        else:
            sketch.add_packed(pack(keys), weights)
        for key, weight in zip(keys, weights if weighted else [1] * len(keys), strict=True):
            truth[key] += weight
    assert sketch.total == truth.total()
    assert 0 < sketch.error <= 0.05 * sketch.total
    for key, count in truth.items():
        assert sketch.bounds(key).lower_bound <= count <= sketch.bounds(key).estimate
    assert FrequencySketch.from_bytes(sketch.to_bytes(), b"secret" if seed % 2 else None) == sketch


def test_a_top_key_stays_exact_through_a_run_in_which_it_is_light():
    sketch = FrequencySketch(0.1)
    sketch.add_packed(pack(["top"] * 500))
    sketch.add_packed(pack(["top", *[f"key-{n}" for n in range(30)] * 3]))
    assert sketch.top(1) == [("top", 501, 501)]


def test_all_distinct_keys_still_fill_the_summary():
    sketch = FrequencySketch(0.1)
    sketch.add_packed(pack([f"key-{n}" for n in range(500)]))
    assert [item.lower_bound for item in sketch.top(99)] == [1] * 10
