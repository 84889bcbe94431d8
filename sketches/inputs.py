"""This module checks and converts what callers pass to a sketch: keys, weights and sizes.

Text is the same key as its UTF-8, and an integer is the same key as its decimal digits. Every check
raises a `ValueError` that names what is wrong.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from sketches.arrays import MAX_UINT64, Array

Key = str | bytes
Keys = Iterable[Key | int]
"""Several keys are any iterable of them, or a column of Arrow, NumPy or pandas."""
KeyColumn: TypeAlias = pa.LargeBinaryArray
"""A key column holds keys as bytes, and has no nulls."""

Weights = Sequence[float] | Array

# No sum of fewer than 2^63 such weights reaches infinity.
_MAX_WEIGHT = 2.0**960

BINARY = pa.large_binary()
_BYTE_TYPES = {BINARY, pa.binary(), pa.binary_view()}
_TEXT_TYPES = {pa.large_string(), pa.string(), pa.string_view()}
_NULL = "a key is null; drop the nulls first, or fill them with a key of their own"


class Item(NamedTuple):
    """An item is what a sketch knows of one key. The key is `bytes` only if it is not UTF-8."""

    key: Key
    estimate: float
    lower_bound: float


def as_list(keys: Iterable[Any]) -> list[Any]:
    """Returns the values of any iterable or column as a list."""
    if isinstance(keys, list):
        return keys
    _require_sequence(keys)
    return list(keys.to_pylist() if isinstance(keys, pa.Array | pa.ChunkedArray) else keys)


def key_bytes(key: Key | int) -> bytes:
    """Returns the bytes under which a key is hashed and stored."""
    if isinstance(key, bytes):
        return key
    if isinstance(key, str):
        try:
            return key.encode()
        except UnicodeEncodeError:
            raise ValueError("a key holds a lone surrogate, which has no UTF-8 form") from None
    if _is_integer(key):
        return b"%d" % key
    raise ValueError(_NULL if key is None else _wrong_type(type(key).__name__))


def key_of(data: bytes) -> Key:
    """Returns a stored key as callers see it: as text if it is UTF-8, and else as bytes."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def key_column(keys: Keys) -> KeyColumn:
    """Returns the keys as one Arrow column of bytes, if every one of them is valid."""
    _require_sequence(keys)
    column = _arrow_column(keys)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.null_count:
        raise ValueError(_NULL)
    if not len(column):
        return pa.array([], BINARY)
    if pa.types.is_integer(column.type):
        column = column.cast(pa.large_string())
    kind = column.type
    if not (kind in _BYTE_TYPES or kind in _TEXT_TYPES or pa.types.is_fixed_size_binary(kind)):
        raise ValueError(_wrong_type(str(kind)))
    return column if kind == BINARY else column.cast(BINARY)


def _arrow_column(keys: Any) -> pa.Array:
    """Returns the keys as an Arrow array of any type, without a copy where that is possible."""
    if isinstance(keys, pa.Array):
        return keys
    # What Arrow cannot take whole goes key by key, which also names the key that is at fault.
    with suppress(pa.ArrowException, TypeError, ValueError, OverflowError):
        if hasattr(keys, "__arrow_c_stream__"):
            return pa.chunked_array(keys).combine_chunks()
        if isinstance(keys, np.ndarray) and keys.dtype.kind in "iu":
            return pa.array(keys)
    batch = as_list(keys)
    with suppress(pa.ArrowException, TypeError, ValueError):
        return pa.array(batch, BINARY)
    return pa.array(list(map(key_bytes, batch)), BINARY)


def _require_sequence(keys: object, of: str = "keys") -> None:
    """Refuses a single value or a table, where one column of values is expected."""
    name = type(keys).__name__
    if hasattr(type(keys), "columns"):  # iterating would give its columns, or their names
        raise ValueError(f"expected one column of {of}, found a whole {name}; pass a column of it")
    if isinstance(keys, str | bytes) or not np.iterable(keys):
        raise ValueError(f"expected a sequence of {of}, found a single {name}")


def _wrong_type(name: str) -> str:
    return f"a key must be str, bytes or an integer, not {name}"


def _is_integer(value: object) -> bool:
    """Returns whether a value is an integer. Booleans and NumPy's durations only claim to be."""
    return isinstance(value, int | Integral) and not isinstance(value, bool | np.timedelta64)


def whole_number(name: str, value: Any, least: int, most: int = MAX_UINT64) -> int:
    """Returns the argument called `name` as an `int`, if it is from `least` to `most`."""
    if _is_integer(value) and least <= int(value) <= most:
        return int(value)
    raise ValueError(f"{name} must be a whole number from {least} to {most}, not {value!r}")


def fraction(name: str, value: object, least: float = 1e-18) -> float:
    """Returns the argument called `name` as a `float`, if it is from `least` to below 1."""
    if isinstance(value, float | Real) and least <= float(value) < 1:
        return float(value)
    raise ValueError(f"{name} must be at least {least:g} and below 1, not {value!r}")


def require_quantile(q: object) -> None:
    if not isinstance(q, float | Real) or not 0 <= float(q) <= 1:
        raise ValueError(f"q must be from 0 to 1, not {q!r}")


def whole_keys(keys: Iterable[int] | Array, most: int, name: str = "a key") -> Array:
    """Returns keys from 0 to `most` as an array of uint64, or of `int` if they may not fit."""
    dtype = np.uint64 if most <= MAX_UINT64 else object
    if type(keys) is np.ndarray and keys.dtype.kind in "biu" and keys.ndim == 1:
        extremes = [int(keys.min(initial=0)), int(keys.max(initial=0))]
    else:
        keys = as_list(keys)
        if set(map(type, keys)) != {int}:
            keys = [whole_number(name, key, 0, most) for key in keys]
        extremes = [min(keys, default=0), max(keys, default=0)]
    for extreme in extremes:
        whole_number(name, extreme, 0, most)
    return np.asarray(keys, dtype)


def _floats(values: Any, of: str) -> Array:
    """Returns one column of numbers or weights as float64, in which a null is NaN."""
    try:
        if hasattr(values, "__array__"):
            values = np.asanyarray(values)
            # NumPy would take a missing duration for -2^63, and a masked value for what it hides.
            if values.dtype.kind in "mM":
                values = np.ma.masked_where(np.isnat(values), values)
            if np.ma.is_masked(values):
                values = values.astype(np.float64).filled(np.nan)
        floats = np.asarray(values, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"expected a sequence of {of}: {error}") from None
    if floats.ndim != 1:
        raise ValueError(f"expected one column of {of}, found {floats.ndim} dimensions")
    return floats


def finite_numbers(numbers: Iterable[float]) -> Array:
    """Returns the numbers as a new array of float64, if all of them are finite."""
    _require_sequence(numbers, "numbers")
    values = _floats(numbers if hasattr(numbers, "__array__") else list(numbers), "numbers")
    if not np.isfinite(values).all():
        raise ValueError("a number is null, NaN or infinite; drop those first")
    return values.copy()


def real_weights(weights: Weights | None, count: int) -> Array:
    """Returns a float64 weight for each of `count` keys. Without weights, each is 1."""
    if weights is None:
        return np.ones(count)
    values = _floats(weights, "weights")
    if len(values) != count:
        raise ValueError(f"expected one weight for each of {count} keys, found {values.size}")
    valid = (values >= 0) & (values < np.inf)
    if not valid.all():
        raise ValueError(f"a weight must be finite and not negative, not {values[~valid][0]}")
    return np.minimum(values, _MAX_WEIGHT)


def real_weight(weight: float) -> float:
    """Returns one checked weight, and spares an ordinary number the cost of NumPy."""
    if type(weight) in (int, float) and 0 <= weight <= _MAX_WEIGHT:
        return float(weight)
    return float(real_weights([weight], 1)[0])


def whole_weights(weights: Weights, count: int) -> Array:
    """Returns a uint64 weight for each of `count` keys. Larger ones count as 2^64 - 1."""
    values = real_weights(weights, count)
    if (values != np.floor(values)).any():
        raise ValueError("with counter_bits, weights must be whole; leave it out for fractions")
    if values.max(initial=0) < 2**53:
        return values.astype(np.uint64)
    return np.array([min(int(weight), MAX_UINT64) for weight in weights], np.uint64)
