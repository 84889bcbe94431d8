import math

import numpy as np
import pytest

from sketches import Item, SpreadSketch
from sketches.spread import spread_of
from tests.sketches.kinds import filled, keys, through_panes


def test_it_is_exact_under_capacity_and_ignores_repeats():
    sketch = filled(SpreadSketch(6), list("bbbaacxbbb"), list("123121b123"))
    assert sketch.floor > 1
    sketch = filled(SpreadSketch(7), list("bbbaacxbbb"), list("123121b123"))
    assert sketch.floor == 1
    assert sketch.top(3) == [Item("b", 3, 3), Item("a", 2, 2), Item("c", 1, 1)]
    assert sketch.bounds("1") == Item("1", 0, 0)


def test_among_many_clients_it_names_the_scanners_and_no_other():
    random = np.random.default_rng(0)
    # Ordinary clients have 3 partners on average and up to about 35; one has a flood of repeats.
    ordinary = np.repeat(np.arange(250_000), random.geometric(1 / 3, 250_000))
    clients = np.concatenate([ordinary, np.repeat(np.arange(-20, 0), 2000), [7] * 50_000])
    paths = np.concatenate(
        [random.integers(0, 2000, len(ordinary)), np.tile(np.arange(2000), 20), [0] * 50_000]
    )
    names = np.array([*keys(250_000), *keys(20, "scanner")], object)
    order = random.permutation(len(clients))
    columns = names[clients[order]].tolist(), names[paths[order]].tolist()
    sketch = through_panes(lambda: SpreadSketch(16_384), 3, *columns)
    top = sketch.top(1000)
    assert {item.key for item in top} == set(keys(20, "scanner"))
    assert all(sketch.floor <= item.estimate < 3000 for item in top)
    assert sum(item.lower_bound > 2000 for item in top) <= 1
    assert sketch.floor == pytest.approx(10 * 790_000 / 16_384, rel=0.02)
    assert sketch.nbytes < 560_000


def test_estimates_are_unbiased_and_merging_loses_nothing():
    columns = ["scanner"] * 1000 + keys(4000), keys(5000)
    sketches = [filled(SpreadSketch(256, seed=seed), *columns) for seed in range(200)]
    items = [sketch.bounds("scanner") for sketch in sketches]
    assert np.mean([item.estimate for item in items]) == pytest.approx(1000, rel=0.03)
    assert sum(item.lower_bound > 1000 for item in items) <= 4
    assert through_panes(lambda: SpreadSketch(256), 30, *columns) == sketches[0]


@pytest.mark.parametrize("rate", [0.001, 0.02, 0.3, 0.7, 0.9, 0.99])
@pytest.mark.parametrize("samples", [1, 2, 3, 5, 10, 30, 100, 500])
@pytest.mark.parametrize("rivals", [1, 50_000])
def test_the_lower_bound_has_its_confidence(samples, rate, rivals):
    # Keys just under the bound must show this many samples less than once in a hundred, in all.
    spread = spread_of("key", samples, rate, rivals).lower_bound - 1
    fewer = sum(
        math.exp(
            math.log(math.comb(spread, n)) + n * math.log(rate) + (spread - n) * math.log1p(-rate)
        )
        for n in range(min(samples, spread + 1))
    )
    assert (1 - fewer) * rivals <= 0.01


@pytest.mark.parametrize("partners", [20, 40, 100])
def test_the_luckiest_of_many_equal_keys_still_get_true_bounds(partners):
    columns = keys(20_000 // partners) * partners, keys(20_000)
    tops = [filled(SpreadSketch(4096, seed=seed), *columns).top(10) for seed in range(50)]
    assert sum(any(item.lower_bound > partners for item in top) for top in tops) <= 1


@pytest.mark.parametrize("seed", range(20))
def test_what_a_sketch_adds_to_another_merges_as_all_of_it(seed):
    random = np.random.default_rng(seed)
    known, sketch = SpreadSketch(8, seed=seed), SpreadSketch(8, seed=seed)
    for each, count in (known, seed % 11), (sketch, 12 - seed % 7):
        pairs = random.choice(12, count, replace=False)
        each.add_many([f"key-{n % 3}" for n in pairs], list(map(str, pairs)))
    whole, thin = known.copy(), known.copy()
    whole.merge(sketch)
    thin.merge(SpreadSketch.from_bytes(sketch.beyond(known).to_bytes()))
    assert thin == whole
