"""Records as a source hands them over."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.int64]
Headers = Sequence[tuple[str, bytes | None]]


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
