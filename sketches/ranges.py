"""Range counts and quantiles from dyadic Count-Min levels (Cormode and Muthukrishnan, 2005).

Level l counts key >> l, and a range is the sum of at most two blocks from each level. A range's
estimate is never below the truth, and at `confidence` above it by at most epsilon times the total;
a quantile's rank is off by as much. Levels with few enough blocks are counted exactly.

Bytes: key bits, epsilon, confidence, seed, then each level's Count-Min from the finest up.
"""

from collections.abc import Iterable
from numbers import Real
from typing import Self

import numpy as np

from sketches.arguments import Weights, fraction, real_weights, whole_keys, whole_number
from sketches.arrays import Array, plain_number
from sketches.codec import Kind, Reader, Writer
from sketches.countmin import CountMinSketch, dimensions
from sketches.hashing import scramble
from sketches.indexers import DigitIndexer, IntegerIndexer
from sketches.sketch import Sketch


class RangeSketch(Sketch):
    """Keys are whole numbers from 0 to 2^key_bits - 1."""

    _KIND = Kind.RangeSketch

    def __init__(
        self, key_bits: int = 32, epsilon: float = 0.01, confidence: float = 0.99, *, seed: int = 0
    ) -> None:
        self.key_bits = whole_number("key_bits", key_bits, 1, 64)
        self.epsilon = fraction("epsilon", epsilon, 1e-9)
        self.confidence = fraction("confidence", confidence)
        self.seed = whole_number("seed", seed, 0)
        self._max_key = (1 << self.key_bits) - 1
        # Two blocks from each hashed level share the error, so each level widens them all.
        width, depth = dimensions(epsilon, confidence)
        hashed = 0
        while 1 << (self.key_bits - hashed) > 2 * max(hashed, 1) * width * depth:
            hashed += 1
        self._levels = [
            CountMinSketch.with_indexer(
                IntegerIndexer(2 * hashed * width, depth, scramble(self.seed) ^ level)
                if level < hashed
                else DigitIndexer(1 << (self.key_bits - level), 1)
            )
            for level in range(self.key_bits)
        ]

    def add(self, key: int, weight: float = 1) -> None:
        self.add_many([key], [weight])

    def add_many(self, keys: Iterable[int] | Array, weights: Weights | None = None) -> None:
        blocks = whole_keys(keys, self._max_key)
        amounts = np.ones(len(blocks)) if weights is None else real_weights(weights, len(blocks))
        for level in self._levels:
            level.add_many(blocks, amounts)
            blocks = blocks >> np.uint64(1)

    def estimate(self, key: int) -> float:
        return self.estimate_range(key, key)

    def estimate_range(self, low: int, high: int) -> float:
        """The weight of the keys from `low` to `high`, both included."""
        start = whole_number("low", low, 0, self._max_key)
        end = whole_number("high", high, start, self._max_key) + 1
        weight: float = 0
        for level in self._levels:
            if start < end and start & 1:
                weight += level.estimate(start)
                start += 1
            if start < end and end & 1:
                end -= 1
                weight += level.estimate(end)
            start, end = start >> 1, end >> 1
        # Only the range of all keys is left over after the last level.
        return self.total if start < end else plain_number(min(weight, self.total))

    def quantile(self, q: float) -> int:
        """The least key that has a share `q` of the weight at or below it."""
        if not isinstance(q, float | Real) or not 0 <= float(q) <= 1:
            raise ValueError(f"q must be from 0 to 1, not {q!r}")
        if not self.total:
            raise ValueError("an empty sketch has no quantiles")
        block, wanted = 0, q * self.total
        for level in reversed(self._levels):
            block *= 2
            left, right = level.estimate_many([block, block + 1]).tolist()
            if right and (left < wanted or not left):
                block, wanted = block + 1, wanted - left
        return block

    @property
    def total(self) -> float:
        return self._levels[0].total

    @property
    def nbytes(self) -> int:
        return sum(level.nbytes for level in self._levels)

    @property
    def max_nbytes(self) -> int:
        return sum(level.max_nbytes for level in self._levels)

    def _shape(self) -> dict[str, object]:
        names = "key_bits", "epsilon", "confidence", "seed"
        return {name: getattr(self, name) for name in names}

    def _merge(self, others: list[Self]) -> None:
        for index, level in enumerate(self._levels):
            level.merge_many(other._levels[index] for other in others)

    def _detach(self) -> None:
        self._levels = [level.copy() for level in self._levels]

    def _write(self, writer: Writer) -> None:
        writer.uint(self.key_bits)
        writer.real(self.epsilon)
        writer.real(self.confidence)
        writer.uint(self.seed)
        for level in self._levels:
            level._write_counts(writer)

    @classmethod
    def _read(cls, reader: Reader, secret: bytes | None) -> Self:
        sketch = cls(reader.uint(), reader.real(), reader.real(), seed=reader.uint())
        for level in sketch._levels:
            level._read_counts(reader)
        return sketch
