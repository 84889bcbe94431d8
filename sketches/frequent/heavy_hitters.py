"""Heavy hitters (Misra and Gries, 1982): which keys weigh most?

lower_bound <= truth <= estimate always holds, and the two differ by at most total / (capacity + 1).
With no more than `capacity` distinct keys they are equal. Unlike the paper, a run of keys is
counted exactly and cut in bulk, and the lower bound is the weight actually seen, so a key that
survives every cut stays exact.

Bytes: capacity, then the summary.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from sketches.arguments import Weights, real_weight, real_weights, whole_number
from sketches.arrays import plain_number
from sketches.buffered import BufferedSketch
from sketches.codec import Kind, Reader, Writer
from sketches.coded import CodedKeys
from sketches.frequent.summaries import Summaries
from sketches.keys import Column, Item, Key, Keys, key_bytes, key_column

MAX_CAPACITY = 2**32


class HeavyHitters(BufferedSketch[Summaries]):
    _KIND = Kind.HeavyHitters

    def __init__(self, capacity: int = 1000) -> None:
        self.capacity = whole_number("capacity", capacity, 1, MAX_CAPACITY)
        self._restart(Summaries.empty(self.capacity))

    def add(self, key: Key | int, weight: float = 1) -> None:
        self._add_row(key_bytes(key), real_weight(weight))

    def add_many(self, keys: Keys, weights: Weights | None = None) -> None:
        column = key_column(keys)
        count = len(column)
        self._add_columns(
            column, np.ones(count) if weights is None else real_weights(weights, count)
        )

    def top(self, k: int = 10) -> list[Item]:
        """Up to `k` keys by falling estimate, then falling lower bound, then key."""
        return self.as_array().answers.top(whole_number("k", k, 0))

    def bounds(self, key: Key | int) -> Item:
        """The bounds of any key, held or not."""
        return self.as_array().answers.of(key_bytes(key))

    @property
    def error(self) -> float:
        """No key's bounds are further apart than this; 0 while exact."""
        return self.as_array().answers.error

    @property
    def least_keys(self) -> int:
        """The number of distinct keys, or one more than the capacity if there are more."""
        summary = self.as_array()
        return self.capacity + 1 if summary.floors.item() else len(summary.keys)

    @property
    def total(self) -> float:
        return plain_number(self.as_array().totals.item())

    def _coded(self, keys: Column) -> tuple[Summaries, CodedKeys]:
        """The held keys are few. Under one dictionary with the run's, no join is needed."""
        held = self._array.keys
        both = CodedKeys.of(held.column(), keys)
        summary = replace(self._array, keys=both.take(slice(len(held))))
        return summary, both.take(slice(len(held), None))

    def _shape(self) -> dict[str, object]:
        return {"capacity": self.capacity}

    def _write(self, writer: Writer) -> None:
        writer.uint(self.capacity)
        self.as_array().in_key_order().write(writer)

    @classmethod
    def _read(cls, reader: Reader, secret: bytes | None) -> Self:
        sketch = cls(reader.uint())
        empty = sketch.as_array()
        return sketch.with_array(
            empty.read_version_1(reader) if reader.version == 1 else empty.read(reader, 1)
        )
