"""Columns of Arrow, NumPy and pandas count as the same keys in a list do."""

import numpy as np
import pyarrow as pa
import pytest

from sketches import BloomFilter, DDSketch, HeavyHitters, HyperLogLog, RangeSketch
from tests.sketches.kinds import FORMS, filled

NUMBERS = [42, -7, 0, 42, 2**63 - 1]
TEXTS = list(map(str, NUMBERS))
COLUMNS = {
    "integers": NUMBERS,
    "mixed": [42, "-7", b"0", np.int8(42), 2**63 - 1],
    "numpy integers": np.array(NUMBERS),
    "numpy strided": np.repeat(NUMBERS, 2)[::2],
    "numpy big-endian": np.array(NUMBERS, ">i8"),
    "numpy text": np.array(TEXTS),
    "numpy bytes": np.array(TEXTS, "S"),
    "arrow integers": pa.array(NUMBERS),
    "arrow text": pa.array(TEXTS),
    "arrow views": pa.array(TEXTS, pa.string_view()),
    "arrow slice": pa.array([None, *TEXTS, "more"], pa.binary())[1:-1],
    "arrow chunks": pa.chunked_array([TEXTS[:2], TEXTS[2:]]),
    "arrow dictionary": pa.array(TEXTS).dictionary_encode(),
}
TEXT_FORMS = [f for f in FORMS if f.arguments("a") == ("a",) and "documents" not in f.name]


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_a_column_is_its_keys(column):
    for form in TEXT_FORMS:
        assert filled(form.empty(), column) == form.of(TEXTS)


def test_a_single_integer_is_its_digits_too():
    seen = filled(BloomFilter(9), np.array([2**64 - 1, 42], np.uint64))
    assert (42 in seen, "42" in seen, 2**64 - 1 in seen, 43 in seen) == (True, True, True, False)
    assert filled(HeavyHitters(), NUMBERS).bounds(42) == ("42", 2, 2)


def test_weights_and_numbers_may_be_columns():
    weighed = filled(HeavyHitters(), pa.array(["a", "b"]), pa.chunked_array([[1], [5]]))
    assert weighed.top(1) == [("b", 5, 5)]
    assert filled(DDSketch(), pa.array([1, 2, 3])).quantile(1) == 3
    assert filled(RangeSketch(8), pa.array([1, 2, 3])).quantile(0.5) == 2


def test_an_array_may_be_reused_after_it_was_added():
    numbers, counts, sizes = np.array([1.0, 2.0]), HeavyHitters(), DDSketch()
    counts.add_many(["a", "b"], numbers)
    sizes.add_many(numbers)
    numbers[:] = 9
    assert (counts.total, sizes.quantile(1)) == (3, 2)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pa.array(["a", None]), "null"),
        (pa.array([1, None]), "null"),
        (pa.array(["a", None]).dictionary_encode(null_encoding="encode"), "null"),
        (np.ma.array([1, 2], mask=[0, 1]), "null"),
        (["a", None], "null"),
        (pa.array([1.5]), "not double"),
        (np.array([1.0]), "not float64"),
        (pa.array([True]), "not bool"),
        (np.array([1], "timedelta64[ms]"), "not timedelta64"),
        (np.zeros((2, 2), int), "not ndarray"),
        (pa.table({"user": ["a"]}), "a whole Table"),
    ],
)
def test_what_is_no_column_of_keys_is_refused(column, message):
    with pytest.raises(ValueError, match=message):
        HyperLogLog().add_many(column)


@pytest.mark.parametrize(
    "column",
    [
        [1, None],
        pa.array([1, None]),
        pa.array([1, None], pa.duration("ms")),
        np.array([1, "NaT"], "timedelta64[ms]"),
        np.ma.array([1, 2], mask=[0, 1]),
    ],
    ids=["list", "arrow", "arrow durations", "numpy durations", "numpy masked"],
)
def test_a_null_is_refused_as_a_number_and_as_a_weight_too(column):
    with pytest.raises(ValueError, match="null"):
        DDSketch().add_many(column)
    with pytest.raises(ValueError, match="weight"):
        HeavyHitters().add_many(["a", "b"], column)
    with pytest.raises(ValueError, match="whole number"):
        RangeSketch(8).add_many(column)


def test_pandas():
    pandas = pytest.importorskip("pandas")
    for column in (
        *(pandas.Series(NUMBERS, dtype=kind) for kind in ("int64", "Int64", "category", object)),
        *(pandas.Series(TEXTS), pandas.Series(COLUMNS["mixed"]), pandas.Index(NUMBERS)),
    ):
        assert filled(HeavyHitters(), column) == filled(HeavyHitters(), TEXTS)
    with pytest.raises(ValueError, match="null"):
        HyperLogLog().add_many(pandas.Series([1, None], dtype="Int64"))
    with pytest.raises(ValueError, match="a whole DataFrame"):
        HyperLogLog().add_many(pandas.DataFrame({"user": TEXTS}))
