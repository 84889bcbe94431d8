"""Each group of an array is what a sketch of its own would be."""

import numpy as np
import pytest

from sketches import sampling
from sketches.arrays import renumbered
from sketches.dictionary import CodedKeys, Dictionary, hash_columns
from sketches.grouped import GroupableSketch, MergeInput, NewRows, sorted_rows
from sketches.hashing import Hasher
from sketches.inputs import key_column
from tests.sketches.kinds import FORMS, zipf

GROUPS = 6
GROUPABLE = [form for form in FORMS if issubclass(form.kind, GroupableSketch)]
SAMPLING = [form for form in FORMS if issubclass(form.kind, sampling.SamplingSketch)]


@pytest.fixture(
    params=[
        *(pytest.param((form, 10**6), id=form.name) for form in GROUPABLE),
        *(pytest.param((form, 40), id=f"{form.name}-in-bands") for form in SAMPLING),
    ]
)
def form(request, monkeypatch):
    """Every groupable form, and the samples once more as if they were too large to sort at once."""
    form, band_rows = request.param
    monkeypatch.setattr(sampling, "_BAND_ROWS", band_rows)
    return form


def counted(form, seed):
    """An array with an empty group, exact ones and full ones, and a sketch for each group."""
    stream = zipf(400, 200, 0.8, seed)
    shares = np.random.default_rng(seed).permutation([0, 0.005, 0.015, 0.08, 0.3, 0.6])
    groups = np.random.default_rng(seed).choice(GROUPS, len(stream), p=shares)
    keys, *partners = (
        np.array(column) if isinstance(column[0], float) else CodedKeys.of(key_column(column))
        for column in zip(*map(form.arguments, stream), strict=True)
    )
    array = form.empty().as_array().merge([], GROUPS, NewRows(keys, groups, None, *partners))
    return array, [form.of(np.array(stream)[groups == n].tolist()) for n in range(GROUPS)]


def assert_same(form, array, sketches):
    for each in array, array.from_bytes(array.to_bytes(), array.size):
        found = [form.empty().with_array(each.select(n)) for n in range(each.size)]
        assert found == sketches
        assert list(map(form.ask, found)) == list(map(form.ask, sketches))


@pytest.mark.parametrize("seed", range(3))
def test_counting(form, seed):
    array, sketches = counted(form, seed)
    assert_same(form, array, sketches)
    assert_same(form, form.empty().array_of(sketches), sketches)


@pytest.mark.parametrize("seed", range(3))
def test_merging_with_groups_moved_and_folded(form, seed):
    parts, members = [], [[] for _ in range(GROUPS)]
    for n in range(3):
        array, sketches = counted(form, 10 * seed + n)
        parts.append(
            MergeInput(array, np.random.default_rng([seed, n]).integers(GROUPS, size=GROUPS))
        )
        for target, sketch in zip(parts[-1].groups, sketches, strict=True):
            members[target].append(sketch)
    expected = [form.empty() for _ in members]
    for sketch, some in zip(expected, members, strict=True):
        sketch.merge_many(some)
    assert_same(form, form.empty().as_array().merge(parts, GROUPS), expected)


def test_an_array_of_no_groups(form):
    assert_same(form, form.empty().as_array().merge([], 0), [])


@pytest.mark.parametrize("size", [1, 2, 300])
def test_hashes_that_differ_only_in_their_last_bits_are_told_apart(size):
    random = np.random.default_rng(size)
    hashes = random.integers(4, size=3000).astype(np.uint64) << np.uint64(62)
    hashes |= random.integers(50, size=3000).astype(np.uint64)
    groups = random.integers(size, size=3000)
    rows, found = list(zip(groups, hashes, strict=True)), sorted_rows(groups, hashes, size)
    assert [rows[index] for index in found.order] == sorted(rows)
    assert list(zip(found.groups, found.hashes, strict=True)) == sorted(set(rows))


@pytest.mark.parametrize("hash_bits", [0, 3, 64])
def test_a_join_tells_keys_apart_whose_hashes_collide(hash_bits):
    hasher, parts = Hasher(), []
    streams = [key_column(zipf(60, 40, 0.8, seed)) for seed in range(4)]
    for stream in streams:
        keys = CodedKeys.of(stream)
        hashes = keys.dictionary.hashes(hasher) & np.uint64(2**64 - 2 ** (64 - hash_bits))
        parts.append(CodedKeys(Dictionary(keys.dictionary.names, {hasher: hashes}), keys.codes))
    dictionary, codes = CodedKeys.aligned(parts, hasher)
    joined = CodedKeys(dictionary, np.concatenate(codes))
    expected = [key for stream in streams for key in stream.to_pylist()]
    assert joined.column().to_pylist() == expected
    assert sorted(joined.compact().dictionary.names.to_pylist()) == sorted(set(expected))


@pytest.mark.parametrize("distinct", [3, 10_000])
def test_columns_hash_as_their_keys_do_however_many_repeat(distinct):
    keys, hasher = [b"%d" % (n % distinct) for n in range(10_000)], Hasher(7)
    columns = [key_column(keys[:5000]), key_column(keys)[5000:]]
    assert hash_columns(columns, hasher).tolist() == list(map(hasher.hash, keys))


@pytest.mark.parametrize("limit", [50, 2**30, 2**62])
def test_indexes_are_renumbered_alike_under_any_limit(limit):
    indexes = np.random.default_rng(0).integers(40, size=100) * (limit // 40)
    expected = np.unique(indexes, return_inverse=True)
    np.testing.assert_equal(renumbered(indexes, limit), expected)
