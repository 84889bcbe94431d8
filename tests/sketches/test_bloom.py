import math

import pytest

from sketches import BloomFilter
from tests.sketches.kinds import filled, keys, through_panes, uuids

STRANGERS = keys(300_000, "stranger")


@pytest.mark.parametrize(
    ("rate", "hash_count"), [(0.03, 5), (0.01, 7), (1e-3, 10), (1e-4, 13), (1e-5, 17), (1e-6, 20)]
)
def test_hash_count(rate, hash_count):
    assert BloomFilter(1000, rate).hash_count == hash_count


@pytest.mark.parametrize("rate", [0.3, 0.03, 0.01, 0.001])
def test_the_measured_rate_is_the_setting_and_no_key_is_missed(rate):
    bloom = filled(BloomFilter(50_000, rate), keys(50_000))
    assert bloom.contains_many(keys(50_000)).all()
    noise = 3 * math.sqrt(rate / len(STRANGERS))
    assert bloom.contains_many(STRANGERS).mean() == pytest.approx(rate, abs=noise + rate / 50)
    assert [key in bloom for key in STRANGERS[:999]] == list(bloom.contains_many(STRANGERS[:999]))


def test_past_its_capacity_the_reported_rate_follows_the_measured_one():
    bloom = filled(BloomFilter(20_000, 0.01), keys(40_000))
    measured = bloom.contains_many(STRANGERS).mean()
    assert measured > 0.1
    assert bloom.current_false_positive_rate == pytest.approx(measured, rel=0.02)
    assert bloom.estimate() == pytest.approx(40_000, rel=0.01)


def test_a_small_filter_is_an_exact_set():
    bloom = BloomFilter(1_000_000)
    for key in keys(3000):
        assert key not in bloom
        bloom.add(key)
        assert key in bloom
    assert (bloom.estimate(), bloom.current_false_positive_rate) == (3000, 0)
    assert bloom.copy().nbytes == 24_000


def test_a_saturated_filter_gives_finite_answers():
    full = filled(BloomFilter(100), keys(10_000))
    assert full.current_false_positive_rate == 1
    assert 100 < full.estimate() < 10_000
    assert full.estimate_new(filled(BloomFilter(100), ["new"])) == full.estimate_new(full) == 0


def test_a_million_uuids_at_the_default_rate():
    bloom = filled(BloomFilter(1_000_000), uuids(1_000_000))
    assert bloom.nbytes == pytest.approx(0.9e6, rel=0.02)
    assert bloom.bits_set == pytest.approx(3.62e6, rel=0.002)


@pytest.fixture(scope="module")
def history():
    return through_panes(lambda: BloomFilter(1_000_000, 0.01), 24, keys(1_000_000))


@pytest.mark.parametrize("returning", [5000, 300_000], ids=["exact-window", "dense-window"])
@pytest.mark.parametrize(("new", "tolerance"), [(0, 0), (100, 0.1), (10_000, 0.02)])
def test_new_keys_on_a_million_of_history(history, returning, new, tolerance):
    window = filled(BloomFilter(1_000_000, 0.01), keys(returning) + STRANGERS[:new])
    assert abs(history.estimate_new(window) - new) <= tolerance * new


@pytest.mark.parametrize(("old", "new"), [(0, 0), (0, 500), (1400, 50), (1400, 200), (9000, 5000)])
def test_new_keys_across_the_change_of_form(old, new):
    past = filled(BloomFilter(10_000, 0.01), keys(old))
    window = filled(BloomFilter(10_000, 0.01), keys(old) + STRANGERS[:new])
    assert past.estimate_new(window) == pytest.approx(new, rel=0.04)
    assert window.estimate_new(past) == 0


def test_the_few_bits_that_a_filter_adds_to_another_can_be_read_stored_and_copied():
    known = filled(BloomFilter(10_000), keys(5000))
    later = filled(known.copy(), STRANGERS[:10])
    news = later.beyond(known)
    assert news.nbytes < later.nbytes / 10
    assert news.bits_set == later.bits_set - known.bits_set
    for form in news, BloomFilter.from_bytes(news.to_bytes()), news.copy():
        merged = known.copy()
        merged.merge(form)
        assert merged == later
    assert "more" in filled(news.copy(), ["more"])
