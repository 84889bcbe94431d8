"""Defines a batch of records, the rows that a sketch takes from it, and why it skips one."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, fields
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
    """Returns which timestamps lie in [start, stop). A record without one counts as inside."""
    inside: NDArray[np.bool_] = (times == NO_TIME) | (times >= start)
    return inside if stop is None else inside & (times < stop)


class Batch(Protocol):
    """A batch gives its records column by column, all of the same length and order.

    A column may cost time on first use, so ask only for what you need. Do not change one.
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
        """Returns Kafka's timestamps, with NO_TIME where a record has none."""

    def offset(self, index: int, /) -> int | None:
        """Returns a record's offset in its partition, if that is known."""


@dataclass(frozen=True)
class ColumnBatch:
    """This batch holds its records as ready-made columns, and does not know their offsets."""

    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    headers: Sequence[Headers | None]
    topics: Sequence[str]
    partitions: Sequence[int]
    timestamps: Times

    def __len__(self) -> int:
        return len(self.values)

    def offset(self, _: int, /) -> None:
        return None

    @staticmethod
    def joining(*parts: Batch) -> "ColumnBatch":
        """Copies the records of several batches into one, which keeps none of the batches alive."""
        keys, values, headers, topics, partitions, times = (
            [each for part in parts for each in getattr(part, column.name)]
            for column in fields(ColumnBatch)
        )
        return ColumnBatch(keys, values, headers, topics, partitions, np.array(times, np.int64))


class PickedBatch:
    """This batch is a view of chosen records of another, whose values `values` may replace."""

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

    def offset(self, index: int) -> int | None:
        return self._batch.offset(int(self._indexes[index]))

    def _picked(self, column: Sequence[Any]) -> list[Any]:
        """Returns the chosen records' items from one column of the underlying batch."""
        return list(map(column.__getitem__, self._indexes.tolist()))


Indexes = NDArray[np.intp]
KeyColumn: TypeAlias = pa.BinaryArray
"""Keys in their stored form are an array of `pa.binary()`, not chunked and without nulls."""
ColumnCache = dict[Hashable, Any]
"""The sketches of one batch share this, so that work on a column that they share is done once."""

DOUBT = np.dtype([(name, np.float64) for name in ("unread", "doubted", "heaviest", "possible")])
"""This holds how uncertain sampling leaves a row's or group's counts. See `Sampling` for fields."""


@dataclass(slots=True)
class Rows:
    """Rows are what one sketch takes from some records, as columns of equal length.

    A column of keys is a `KeyColumn`, until a buffer dictionary-encodes it into `CodedKeys`.
    Sketches that read the same keys get the same array.
    """

    keys: Any
    """The keys, or an array of numbers for a sketch type that takes those."""
    weights: NDArray[np.float64] | None = None
    partners: Any = None
    by: tuple[Any, ...] = ()
    """There is a column of keys for each `by` label."""
    times: Times | None = None
    doubts: NDArray[Any] | None = None
    """Only the rows of a stream with `sample` have these, of the type `DOUBT`."""

    def __len__(self) -> int:
        return len(self.keys)

    @classmethod
    def of(cls, columns: Iterable[Any]) -> "Rows":
        """Builds a sketch's input from columns that are in the order of the `columns` property."""
        keys, weights, partners, times, doubts, *by = columns
        return cls(keys, weights, partners, tuple(by), times, doubts)

    @property
    def columns(self) -> tuple[Any, ...]:
        """Returns every column of a sketch's input, None if unused, so all can be treated alike."""
        return self.keys, self.weights, self.partners, self.times, self.doubts, *self.by

    def take(self, indexes: Indexes) -> "Rows":
        """Returns a sketch's input with only the items at these indexes in each of its columns."""
        return Rows.of(None if column is None else column.take(indexes) for column in self.columns)


# These say why a sketch did not take a record in. The values are the `reason` label.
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
    WRONG_WIDTH = "wrong_width"
    """The CSV row has more or fewer cells than the stream has columns."""
    BAD_STEP = "bad_step"
    """One of the field's steps cannot take the value."""
    WRONG_SHAPE = "wrong_shape"
    """`ne`, `not_in` or a ratio's `when` meets an object, a list or binary data."""
    BAD_NUMBER = "bad_number"
    """The field of a quantile sketch, or one that `when` compares, is not a finite number."""
    BAD_WEIGHT = "bad_weight"
    """The weight is absent, negative or not a finite number."""
    BAD_ADDRESS = "bad_address"
    """The sketch has a `prefix`, and the field is not an IP address."""
    TOO_LARGE = "too_large"
    """The record is past a limit on size, nesting, list length or key length."""
    BAD_ELEMENT = "bad_element"
    """`[*]` left an element out of a record that was taken in. This one counts elements."""
    LATE = "late"
    """The record is older than every window of the sketch."""
    BACKFILL = "backfill"
    """The record had left the sketch's windows when a backfill read it, and was not looked into."""


class SkipError(Exception):
    """This is raised while one value is read, to skip it under this reason."""

    def __init__(self, reason: Skip) -> None:
        self.reason = reason


# A record that is past one of these limits is skipped as `too_large`.
MAX_RECORD_BYTES = 16 * 2**20  # a key or value to be decoded, and all that a record unpacks to
MAX_KEY_BYTES = 2**20
MAX_LIST_LENGTH = 100_000  # a list that `[*]` walks, and the records in one value
MAX_ELEMENTS = 1_000_000  # all of one record's lists within lists
MAX_REPEATED_BYTES = 32 * 2**20  # a field, times the elements or lines that it is copied for
MAX_DEPTH = 100  # an object or list that is used as a key

MAX_DECIMAL_BYTES = 512
"""A longer binary decimal stays bytes, because working out its digits takes quadratic time."""
