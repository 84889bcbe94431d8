import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketches import RangeSketch
from tests.sketches.kinds import filled, through_panes

small = st.integers(0, 63)


@given(st.lists(small, min_size=1), small, small, st.sampled_from([0, 0.25, 0.5, 0.9, 1]))
def test_a_small_universe_is_exact(values, one_end, other_end, q):
    sketch = filled(RangeSketch(6), values)
    low, high = sorted((one_end, other_end))
    assert sketch.estimate_range(low, high) == sum(low <= value <= high for value in values)
    assert sketch.quantile(q) == np.quantile(values, q, method="inverted_cdf")


@pytest.mark.parametrize("bits", [20, 32, 64])
def test_ranges_and_quantiles_are_within_epsilon(bits):
    random = np.random.default_rng(bits)
    values = np.sort((random.beta(2, 5, 50_000) * 2.0**bits).astype(np.uint64))
    sketch = through_panes(lambda: RangeSketch(bits, 0.02, 0.9), 2, values)
    for first, last in np.sort(random.integers(0, len(values), (60, 2))):
        low, high = values[first], values[last]
        truth = np.count_nonzero((low <= values) & (values <= high))
        assert truth <= sketch.estimate_range(low, high) <= truth + 1000
    for q in 0, 0.01, 0.5, 0.99, 1:
        rank = values.searchsorted(np.uint64(sketch.quantile(q)), "right")
        assert rank == pytest.approx(q * 50_000, abs=1000)


def test_the_ends_of_the_universe_and_weights():
    top = 2**64 - 1
    sketch = filled(RangeSketch(64), [0, top - 1, top], [0.5, 2, 4])
    assert [sketch.estimate(key) for key in (0, 1, top - 1, top)] == [0.5, 0, 2, 4]
    assert (sketch.estimate_range(0, top), sketch.estimate_range(1, top)) == (6.5, 6)
    assert [sketch.quantile(q) for q in (0, 0.3, 1)] == [0, top - 1, top]
