"""Records as a source hands them over."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from consumer.model.clock import NO_TIME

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
