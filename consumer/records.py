"""Records as a source hands them over."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from consumer.runtime import NO_TIME

Times = NDArray[np.int64]
Headers = Sequence[tuple[str, bytes | None]]


def within(times: Times, start: int, stop: int | None) -> NDArray[np.bool_]:
    """A record without a timestamp cannot be ruled out."""
    inside: NDArray[np.bool_] = (times == NO_TIME) | (times >= start)
    return inside if stop is None else inside & (times < stop)


class Batch(Protocol):
    """Records, column by column. A column may cost time on first use: ask only for what you need.

    All columns have the same length and order. Callers do not change them.
    """

    def __len__(self) -> int: ...

    @property
    def keys(self) -> Sequence[bytes | None]: ...

    @property
    def values(self) -> Sequence[bytes | None]: ...

    @property
    def headers(self) -> Sequence[Headers | None]: ...

    @property
    def topics(self) -> Sequence[str]: ...

    @property
    def partitions(self) -> Sequence[int]: ...

    @property
    def timestamps(self) -> Times:
        """Kafka's timestamps, with NO_TIME where a record has none."""


@dataclass(frozen=True)
class ColumnBatch:
    """A batch whose columns are already at hand."""

    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    headers: Sequence[Headers | None]
    topics: Sequence[str]
    partitions: Sequence[int]
    timestamps: Times

    def __len__(self) -> int:
        return len(self.values)


class PickedBatch:
    """The records of a batch at these indexes, which may repeat, with their values or others."""

    def __init__(
        self,
        batch: Batch,
        indexes: Sequence[int] | NDArray[np.intp],
        values: Sequence[bytes | None] | None = None,
    ) -> None:
        self._batch = batch
        self._indexes = np.asarray(indexes, np.intp)
        self._values = values

    def __len__(self) -> int:
        return len(self._indexes)

    @cached_property
    def keys(self) -> Sequence[bytes | None]:
        return self._picked(self._batch.keys)

    @cached_property
    def values(self) -> Sequence[bytes | None]:
        return self._picked(self._batch.values) if self._values is None else self._values

    @cached_property
    def headers(self) -> Sequence[Headers | None]:
        return self._picked(self._batch.headers)

    @cached_property
    def topics(self) -> Sequence[str]:
        return self._picked(self._batch.topics)

    @cached_property
    def partitions(self) -> Sequence[int]:
        return self._picked(self._batch.partitions)

    @cached_property
    def timestamps(self) -> Times:
        return self._batch.timestamps[self._indexes]

    def _picked(self, column: Sequence[Any]) -> list[Any]:
        return list(map(column.__getitem__, self._indexes.tolist()))


# What one sketch takes in from some records.

Indexes = NDArray[np.intp]
KeyColumn: TypeAlias = pa.BinaryArray
"""Keys in stored form: an array of `pa.binary()`, not chunked and without nulls."""
ColumnCache = dict[Hashable, Any]
"""Shared by the sketches of one batch, so that work on a column that they share is done once."""


@dataclass(frozen=True, slots=True)
class Rows:
    """Columns of equal length. Sketches that read the same keys should get the same object."""

    keys: KeyColumn | NDArray[np.float64]
    """Numbers, for a sketch type that takes those."""
    weights: NDArray[np.float64] | None = None
    partners: KeyColumn | None = None
    by: tuple[KeyColumn, ...] = ()
    """One column for each `by` label."""

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, indexes: Indexes) -> "Rows":
        return Rows(
            self.keys.take(indexes),
            None if self.weights is None else self.weights.take(indexes),
            None if self.partners is None else self.partners.take(indexes),
            tuple(column.take(indexes) for column in self.by),
        )


# Why a sketch did not take a record in. The values are the `reason` label.


class Skip(StrEnum):
    MISSING = "missing"
    """The field is absent or null, or its list is empty."""
    TOMBSTONE = "tombstone"
    """The record has no value, and the sketch looks at the value."""
    FILTERED = "filtered"
    """The record does not match `where`."""
    MALFORMED = "malformed"
    """The key or value cannot be decoded in the stream's format."""
    UNKNOWN_SCHEMA = "unknown_schema"
    """The record names a schema that the registry lacks, that cannot be used, or that is not the
    stream's schema file."""
    NO_MATCH = "no_match"
    """The stream's `pattern` is not found in the value, or that of a `match` step."""
    SEVERAL_LINES = "several_lines"
    """The stream's `pattern` is found in more than one line of the value."""
    BAD_STEP = "bad_step"
    """One of the field's steps cannot take the value."""
    WRONG_SHAPE = "wrong_shape"
    """`ne` or `not_in` meets an object, a list or binary data, and so can say nothing."""
    BAD_NUMBER = "bad_number"
    """The field of a quantile sketch has a value, but that is not a finite number."""
    BAD_WEIGHT = "bad_weight"
    """The weight is absent, negative or not a finite number."""
    BAD_ADDRESS = "bad_address"
    """The sketch has a `prefix`, and the field is not an IP address."""
    TOO_LARGE = "too_large"
    """The record is past a limit on size, nesting, list length or key length."""
    BAD_ELEMENT = "bad_element"
    """Counts elements, not records: those that `[*]` left out of a record that was taken in."""
    LATE = "late"
    """The record is older than every window of the sketch."""
    BACKFILL = "backfill"
    """The record had left the sketch's windows when a backfill read it, and was not looked into."""


class SkipError(Exception):
    """Raised while one value is read, to skip it under this reason."""

    def __init__(self, reason: Skip) -> None:
        self.reason = reason


# How much one record may hold. Past a limit it is skipped as `too_large`.

MAX_RECORD_BYTES = 16 * 2**20
"""Of a key or value that has to be decoded, and of all that one record unpacks to."""

MAX_KEY_BYTES = 2**20
MAX_LIST_LENGTH = 100_000
"""Of a list that `[*]` walks, and of the records in one value."""

MAX_ELEMENTS = 1_000_000
"""Of one record's lists within lists, taken together."""

MAX_REPEATED_BYTES = 32 * 2**20
"""Of a field of one record, times the elements or lines for which it has to be copied."""

MAX_DEPTH = 100
"""Of an object or list that is used as a key."""

MAX_DECIMAL_BYTES = 512
"""A longer binary decimal stays bytes: working out its digits takes quadratic time."""
