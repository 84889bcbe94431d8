"""Holds the values of one field in a batch, and turns them into keys and numbers.

A *fault* is the code of the `Skip` reason for which a value could not be read.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from decimal import Decimal, InvalidOperation
from functools import cached_property
from itertools import repeat
from operator import is_
from types import NoneType
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from consumer.records import MAX_DEPTH, Indexes, Skip, SkipError

Values = Sequence[Any]
Numbers = NDArray[np.float64]
Mask = NDArray[np.bool_]
Faults = NDArray[np.uint8]
"""Each value has a skip code: that of its reason in CODES, or 0 if the value can be used."""

# A record is counted under the highest code among its elements, so `filtered` is the lowest.
CODES = {
    reason: np.uint8(code)
    for code, reason in enumerate(sorted(Skip, key=lambda each: each is not Skip.FILTERED), start=1)
}


def mask_of(flags: Iterable[bool] | pa.BooleanArray) -> Mask:
    """Returns flags as a NumPy mask, in which a null is false."""
    if isinstance(flags, pa.BooleanArray):
        return np.asarray(flags.fill_null(False) if flags.null_count else flags)
    return np.frombuffer(bytearray(flags), np.bool_)


def faults_at(entries: Mask, reason: Skip) -> Faults:
    """Returns a skip code for each value: the reason's where the mask is true, and 0 elsewhere."""
    return entries.view(np.uint8) * CODES[reason]


def first_faults(faults: Faults, *later: Faults) -> Faults:
    """Merges arrays of skip codes, so that each value keeps the first reason to skip it."""
    for others in later:
        if np.count_nonzero(others):
            faults = np.where(faults, faults, others)
    return faults


@dataclass(eq=False)
class Column:
    """A column holds a field's value for each record, or for each list element under `[*]`."""

    values: Values | pa.Array
    """The values are Python objects or an Arrow array, and null where absent or unreadable."""
    faults: Faults
    records: Indexes
    """Each value came from the record at this index. The indexes ascend."""
    is_text: bool = False
    """Whether its bytes are known to be text, so that they are no packed number or address."""

    @staticmethod
    def of(values: Values | pa.Array) -> "Column":
        """Returns a column with one value for each record, and none marked to be skipped."""
        return Column(values, np.zeros(len(values), np.uint8), np.arange(len(values)))

    def __len__(self) -> int:
        return len(self.faults)

    @cached_property
    def objects(self) -> Values:
        """Returns the values as Python objects."""
        values: Values = self.values.tolist() if isinstance(self.values, pa.Array) else self.values
        return values

    @cached_property
    def absent(self) -> Mask:
        """Returns a mask that is true wherever the field has no value."""
        if not isinstance(self.values, pa.Array):
            return mask_of(map(is_, self.values, repeat(None)))
        if self.values.null_count:
            return mask_of(self.values.is_null())
        return np.zeros(len(self), np.bool_)

    @cached_property
    def keyed(self) -> "Column":
        """Returns the column with each value spelled as the bytes that sketches use as a key."""
        keys = self.values if isinstance(self.values, pa.BinaryArray) else _arrow_keys(self.objects)
        if keys is not None:
            return self.derive(keys, is_text=self.is_text)  # never `self`, which would make a cycle
        written = self.map(_key_of)
        return written.derive(pa.array(written.values, pa.binary()), is_text=self.is_text)

    @property
    def keys(self) -> pa.BinaryArray:
        """Returns each value as the bytes of a sketch's key, or null. `keyed` also says why."""
        return self.values if isinstance(self.values, pa.BinaryArray) else self.keyed.values

    @cached_property
    def numbers(self) -> Numbers:
        """Returns each value as a number, or NaN if it is neither a number nor numeric text."""
        if isinstance(self.values, pa.DoubleArray):
            return np.asarray(self.values)
        if isinstance(self.values, pa.BinaryArray):
            return _numbers_in_texts(self.values)
        return _numbers_of(self.objects)

    def exact_number(self, index: int) -> Decimal:
        """Returns the number at an index with all its digits, as two long ids can be one float."""
        value = _unwrapped(self.objects[index])
        try:
            return Decimal(value.decode() if type(value) is bytes else str(value))
        except InvalidOperation:  # such as a sum of nginx's times
            return Decimal(str(self.numbers[index]))

    def derive(self, values: Values | pa.Array, *faults: Faults, is_text: bool = False) -> "Column":
        """Returns new values for the same records, with `faults` as further reasons to skip."""
        return Column(values, first_faults(self.faults, *faults), self.records, is_text)

    def map(self, function: Callable[[Any], Any]) -> "Column":
        """Converts each non-null value by a function, and marks those it rejects to be skipped."""
        results: list[Any] = [None] * len(self)
        faults = np.zeros(len(self), np.uint8)
        for index, value in enumerate(self.objects):
            if value is not None:
                try:
                    results[index] = function(value)
                except SkipError as error:
                    faults[index] = CODES[error.reason]
                except (ValueError, ArithmeticError):
                    faults[index] = CODES[Skip.BAD_STEP]
        return self.derive(results, faults)

    def map_distinct(self, function: Callable[["Column"], "Column"]) -> "Column":
        """Converts the column by a costly function, which sees each distinct value only once."""
        encoded = self.keys.dictionary_encode(null_encoding="encode")
        distinct = function(replace(Column.of(encoded.dictionary), is_text=self.is_text))
        taken = distinct.take(encoded.indices.to_numpy())
        return self.keyed.derive(taken.values, taken.faults, is_text=taken.is_text)

    def take(self, indexes: Indexes) -> "Column":
        if isinstance(self.values, pa.Array):
            values = self.values.take(indexes)
        else:
            values = list(map(self.values.__getitem__, indexes.tolist()))
        return Column(values, self.faults[indexes], self.records[indexes], self.is_text)

    def refuse_records(self, records: Indexes, reason: Skip) -> "Column":
        """Returns the column with these records marked to be skipped, for this reason.

        A record that has several values here, one for each element of a list, has them all marked.
        """
        refused = faults_at(np.isin(self.records, records), reason)
        return self.derive(self.values, refused, is_text=self.is_text)


# How a decoded value becomes a key.

_MAX_WRITTEN_OUT_DIGITS = 400
_ARROW_TYPES: dict[type, pa.DataType] = {int: pa.int64(), bool: pa.bool_()}
_encode = msgspec.json.Encoder().encode


def _arrow_keys(values: Values) -> pa.BinaryArray | None:
    """Returns the keys if Arrow can write them: the values are all text, integers or booleans."""
    with suppress(pa.ArrowTypeError, UnicodeEncodeError):
        return pa.array(values, pa.binary())
    kinds = set(map(type, values)) - {NoneType}
    if len(kinds) == 1 and (kind := _ARROW_TYPES.get(kinds.pop())):
        with suppress(OverflowError):
            return pa.array(values, kind).cast(pa.string()).view(pa.binary())
    return None


def composite_of(parts: Sequence[str]) -> bytes:
    """Returns the key of several fields: a JSON list of their texts, so that 42 and "42" agree."""
    try:
        return _encode(parts)
    except UnicodeEncodeError:
        return f"[{','.join(map(_quoted, parts))}]".encode()


def string_of(value: Any) -> str:
    """Returns a value's key as text, with a surrogate for each byte that is not UTF-8."""
    text = _text_of(value)
    return text.decode(errors="surrogateescape") if isinstance(text, bytes) else text


def _key_of(value: Any) -> bytes:
    """Returns a value's key as UTF-8, including the lone surrogates that JSON can hold."""
    text = _text_of(value)
    return text if isinstance(text, bytes) else text.encode(errors="surrogatepass")


def _text_of(value: Any) -> str | bytes:
    """Returns the canonical text under which sketches count a decoded value."""
    if isinstance(value, str | bytes):
        return value
    if isinstance(value, bool | int | float | Decimal | dict | list | tuple):
        return _json(value, MAX_DEPTH)
    if isinstance(value, datetime) and value.tzinfo is not None:
        return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _json(value: Any, depth: int) -> str:
    """Returns a value as JSON with sorted names, or raises SkipError if it nests past `depth`."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float | Decimal):
        return _number_text(value)
    if not isinstance(value, dict | list | tuple):
        return _quoted(string_of(value))
    if not depth:
        raise SkipError(Skip.TOO_LARGE)
    if isinstance(value, dict):
        named = {string_of(name): member for name, member in value.items()}
        members = (f"{_quoted(name)}:{_json(named[name], depth - 1)}" for name in sorted(named))
        return f"{{{','.join(members)}}}"
    return f"[{','.join([_json(element, depth - 1) for element in value])}]"


def _quoted(text: str) -> str:
    """Returns a text as a JSON string, even if it holds surrogates that UTF-8 cannot encode."""
    try:
        return _encode(text).decode()
    except UnicodeEncodeError:
        return json.dumps(text)


def _number_text(number: float | Decimal) -> str:
    """Returns a number's digits, with no needless zero, sign or exponent."""
    if isinstance(number, float):
        if not math.isfinite(number):
            return json.dumps(number)
        number = Decimal(repr(number))
    if not number:
        return "0"
    if abs(number.adjusted()) < _MAX_WRITTEN_OUT_DIGITS:
        return _without_trailing_zeros(f"{number:f}")
    digits, _, exponent = f"{number:e}".partition("e")
    return f"{_without_trailing_zeros(digits)}e{exponent}"


def _without_trailing_zeros(digits: str) -> str:
    return digits.rstrip("0").removesuffix(".") if "." in digits else digits


# How a decoded value becomes a number, for weights and comparisons.

NUMERIC_TEXT = r"^[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?$"
_NGINX_TIMES = r"^(?:-(?:,| :) )*\d+\.\d{3}(?:(?:,| :) (?:\d+\.\d{3}|-))*$"
"""nginx lists the seconds that each upstream took, as in "5.000, 0.020". They are added up."""
_MONGODB_NUMBERS = ("$numberLong", "$numberInt", "$numberDouble", "$numberDecimal")
_NO_TEXT = pa.scalar(None, pa.string())


def _numbers_in_texts(keys: pa.BinaryArray) -> Numbers:
    """Returns the number that each text spells, or NaN."""
    texts = pc.ascii_trim_whitespace(keys.view(pa.string()))
    numeric = pc.match_substring_regex(texts, NUMERIC_TEXT)
    numbers = np.asarray(pc.if_else(numeric, texts, _NO_TEXT).cast(pa.float64()))
    if numeric.false_count:
        numbers = numbers.copy()
        for at in np.flatnonzero(mask_of(pc.match_substring_regex(texts, _NGINX_TIMES))):
            numbers[at] = round(sum(map(float, re.findall(r"[\d.]+", texts[at].as_py()))), 3)
    return numbers


def _numbers_of(values: Values) -> Numbers:
    """Returns the number that each Python object is or spells, or NaN."""
    kinds = set(map(type, values))
    if kinds <= {int, float, NoneType}:
        with suppress(OverflowError):
            return np.fromiter(values, np.float64, len(values))
    if dict in kinds:
        values = list(map(_unwrapped, values))
    texts = Column.of([value if type(value) in (str, bytes) else None for value in values])
    written = _numbers_in_texts(texts.keys)
    if kinds <= {str, bytes, NoneType}:
        return written
    return np.fmax(written, np.fromiter(map(_number, values), np.float64, len(values)))


def _unwrapped(value: Any) -> Any:
    """Returns the number within MongoDB's extended JSON, and any other value as it is."""
    if type(value) is dict and len(value) == 1:
        return next((value[name] for name in _MONGODB_NUMBERS if name in value), value)
    return value


def _number(value: Any) -> float:
    """Returns a decoded number as a float, and NaN for any other value, even numeric text."""
    if type(value) is int:
        return float(Decimal(value))  # infinite, where float() would raise
    return float(value) if type(value) in (float, Decimal) else math.nan
