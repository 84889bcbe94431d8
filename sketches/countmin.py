"""Count-Min (Cormode and Muthukrishnan, 2005): how often did this key, or range of keys, come?

The estimate is never below the truth, unless counters of `counter_bits` are full. With width 2 /
epsilon and depth -log2(1 - confidence), it exceeds the truth by at most epsilon times the total, at
that confidence. Conservative updates are Estan and Varghese's (2002).
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from sketches.arrays import Array, Hashes, chunks, plain_number
from sketches.codec import Reader, SketchCode, Writer
from sketches.counters import Counters, Dense
from sketches.hashing import Hasher, checked_hashes, scramble
from sketches.indexers import (
    DigitIndexer,
    HashIndexer,
    Indexer,
    IntegerIndexer,
    read_indexer,
    write_indexer,
)
from sketches.inputs import (
    Weights,
    as_list,
    fraction,
    real_weight,
    real_weights,
    require_quantile,
    whole_keys,
    whole_number,
)
from sketches.sketch import Sketch

_CELLS_PER_CHUNK = 2**15


class Reading(NamedTuple):
    """A reading gives the extremes of one key's counters, and of the totals of the rows."""

    least: float
    greatest: float
    least_row_total: float
    greatest_row_total: float

    @property
    def proportion(self) -> float:
        """Returns the least counter over the least row total, or 0 for an empty sketch."""
        return self.least / self.least_row_total if self.least_row_total else 0.0


class Update(NamedTuple):
    prior: Reading
    new: Reading


def dimensions(epsilon: float, confidence: float) -> tuple[int, int]:
    """Returns the width and depth that meet an error target."""
    width = math.ceil(2 / fraction("epsilon", epsilon, 1e-14))
    return width, max(1, math.ceil(-math.log2(1 - fraction("confidence", confidence))))


class CountMinSketch(Sketch):
    """A Count-Min sketch estimates any key's weight, and keeps no keys.

    Keys are `str` or `bytes`, or whatever the indexer given to `with_indexer` takes.
    """

    _CODE = SketchCode.CountMinSketch

    def __init__(
        self,
        width: int,
        depth: int,
        *,
        counter_bits: int | None = None,
        conservative: bool = False,
        seed: int = 0,
        secret: bytes | None = None,
    ) -> None:
        self._assemble(HashIndexer(width, depth, Hasher(seed, secret)), counter_bits, conservative)

    @classmethod
    def for_error(cls, epsilon: float, confidence: float = 0.99, **options: Any) -> Self:
        """Returns a sketch of the size that this guarantee needs. It takes the usual options."""
        return cls(*dimensions(epsilon, confidence), **options)

    @classmethod
    def with_indexer(
        cls, indexer: Indexer, *, counter_bits: int | None = None, conservative: bool = False
    ) -> Self:
        """Returns a sketch on another hash family, which sets the width, depth and key type."""
        sketch = cls.__new__(cls)
        sketch._assemble(indexer, counter_bits, conservative)
        return sketch

    @classmethod
    def of_counters(cls, indexer: Indexer, counters: Array | None = None) -> Self:
        """Returns a sketch in dense storage that starts with these counters, or with zeros."""
        sketch = cls.with_indexer(indexer)
        sketch._counters.storage = Dense(
            np.zeros(sketch._counters.size) if counters is None else counters
        )
        return sketch

    def _assemble(self, indexer: Indexer, counter_bits: int | None, conservative: bool) -> None:
        self.indexer = indexer
        self.width, self.depth = indexer.width, indexer.depth
        self.conservative = bool(conservative)
        self._counters = Counters(self.width * self.depth, counter_bits)
        self.counter_bits = self._counters.bits
        self._total: float = 0

    def add(self, key: Any, weight: float = 1) -> None:
        storage = self._counters.storage
        if self.conservative or not isinstance(storage, Dense):
            self.add_many([key], [weight])
            return
        # The common case avoids NumPy, whose cost for each call would be most of the work.
        amount, columns = real_weight(weight), self.columns(key)
        values: Any = storage.writable().data
        for start, column in zip(range(0, len(values), self.width), columns, strict=True):
            values[start + column] += amount
        self._total += amount

    def add_many(self, keys: Iterable[Any], weights: Weights | None = None) -> None:
        self._add_encoded(self.indexer.encode(keys), weights)

    def add_hashes(self, hashes: Hashes, weights: Weights | None = None) -> None:
        """Adds keys that a `Hasher` with this sketch's seed and secret has hashed."""
        if not isinstance(self.indexer, HashIndexer):
            raise ValueError(f"a sketch with a {type(self.indexer).__name__} takes no hashes")
        self._add_encoded(checked_hashes(hashes), weights)

    def estimate(self, key: Any) -> float:
        return plain_number(self.estimate_many([key]).item())

    def estimate_many(self, keys: Iterable[Any]) -> Array:
        return self._estimate_encoded(self.indexer.encode(keys))

    def _estimate_encoded(self, encoded: Array) -> Array:
        estimates: Array = np.empty(len(encoded), self._counters.dtype)
        for chunk in chunks(len(encoded), _CELLS_PER_CHUNK // self.depth):
            cells = self._cells(self.indexer.columns(encoded[chunk]))
            estimates[chunk] = self._counters.get(cells).min(axis=0)
        return estimates

    def never_seen(self, key: Any) -> bool:
        """Returns True only if the key was never added. False proves nothing."""
        return self.estimate(key) == 0

    def columns(self, key: Any) -> list[int]:
        """Returns the key's cell in each row, for `read_at` and `update_at`."""
        return self.indexer.columns_of_one(key)

    def read(self, key: Any) -> Reading:
        return self.read_at(self.columns(key))

    def read_at(self, columns: Iterable[int]) -> Reading:
        """Returns the reading of one cell in each row. It sums every row, and so is slow."""
        own = self._counters.get(self._cells(self._checked(columns))).ravel().tolist()
        totals = [sum(row.tolist()) for row in self._rows()]
        return Reading(*map(plain_number, (min(own), max(own), min(totals), max(totals))))

    def update(self, key: Any, weight: float = 1) -> Update:
        """Adds the key, and returns its readings before and after."""
        return self.update_at(self.columns(key), weight)

    def update_at(self, columns: Iterable[int], weight: float = 1) -> Update:
        columns = as_list(columns)
        prior = self.read_at(columns)
        self._add_columns(self._checked(columns), self._counters.amounts([weight], 1))
        return Update(prior, self.read_at(columns))

    def set(self, key: Any, value: float) -> None:
        """Overwrites the key's cells, but not `total`. Lowering them voids other keys' bounds."""
        cells = self._cells(self._checked(self.columns(key))).ravel()
        self._counters.put(cells, np.repeat(self._counters.amounts([value], 1), self.depth))

    def row_total(self, row: int) -> float:
        counters = self._rows()[whole_number("row", row, 0, self.depth - 1)]
        return plain_number(sum(counters.tolist()))

    def row(self, row: int) -> Array:
        """Returns a copy of one row's counters."""
        start = whole_number("row", row, 0, self.depth - 1) * self.width
        return self._counters.get(np.arange(start, start + self.width))

    def counters(self) -> Array:
        """Returns every counter, row after row. The array must not be changed."""
        return self._counters.every_value()

    @property
    def total(self) -> float:
        """Returns the sum of all weights added, even those that the counters had no room for."""
        return plain_number(self._total)

    @property
    def largest_estimate(self) -> float:
        """Returns a number that no key's estimate exceeds."""
        return min(plain_number(row.max(initial=0).item()) for row in self._rows())

    @property
    def nbytes(self) -> int:
        return self._counters.storage.nbytes

    @property
    def max_nbytes(self) -> int:
        """Returns the memory that the counters take once they are no longer sparse."""
        return self._counters.full_nbytes

    def _rows(self) -> list[Array]:
        """Returns each row's counters, of which those at zero may be left out."""
        if isinstance(self._counters.storage, Dense):
            return list(self._counters.storage.values.reshape(self.depth, self.width))
        cells, values = self._counters.storage.entries()
        return np.split(values, cells.searchsorted(np.arange(1, self.depth) * self.width))

    def _checked(self, columns: Iterable[int]) -> Array:
        """Returns one key's columns as the indexer would give them, if they are valid."""
        checked = whole_keys(columns, self.width - 1, "a column")
        if len(checked) != self.depth:
            raise ValueError(
                f"expected a column in each of {self.depth} rows, found {len(checked)}"
            )
        return checked.astype(np.int64)[:, None]

    def _cells(self, columns: Array) -> Array:
        """Turns each row's columns into cell numbers, in place, and returns them."""
        columns += np.arange(0, self._counters.size, self.width)[:, None]
        return columns

    def _add_encoded(self, encoded: Array, weights: Weights | None) -> None:
        amounts = None if weights is None else self._counters.amounts(weights, len(encoded))
        for chunk in chunks(len(encoded), _CELLS_PER_CHUNK // self.depth):
            columns = self.indexer.columns(encoded[chunk])
            self._add_columns(columns, None if amounts is None else amounts[chunk])

    def _add_columns(self, columns: Array, amounts: Array | None) -> None:
        rule = self._counters.add_conservatively if self.conservative else self._counters.add
        rule(self._cells(columns), amounts)
        if amounts is None:
            self._total += columns.shape[1]
        else:
            self._total += sum(amounts.tolist()) if self.counter_bits else float(amounts.sum())

    def _merge_settings(self) -> dict[str, object]:
        return {
            "indexer": type(self.indexer).__name__,
            "width": self.width,
            "depth": self.depth,
            "counter_bits": self.counter_bits,
            "conservative": self.conservative,
            **self.indexer.shape(),
        }

    def _merge(self, others: list[Self]) -> None:
        for other in others:
            self._counters.merge(other._counters)
            self._total += other._total

    def _detach(self) -> None:
        self._counters = self._counters.copy()

    def _write(self, writer: Writer) -> None:
        write_indexer(writer, self.indexer)
        writer.uint(self.counter_bits or 0, self.conservative)
        self._write_counts(writer)

    def _write_counts(self, writer: Writer) -> None:
        if self.counter_bits:
            writer.uint(int(self._total))
        else:
            writer.real(self._total)
        self._counters.write(writer)

    @classmethod
    def _read(cls, reader: Reader, secret: bytes | None) -> Self:
        indexer, bits = read_indexer(reader, secret), reader.uint(64) or None
        sketch = cls.with_indexer(indexer, counter_bits=bits, conservative=reader.flag())
        sketch._read_counts(reader)
        return sketch

    def _read_counts(self, reader: Reader) -> None:
        self._total = reader.uint(2**256) if self.counter_bits else reader.real()
        self._counters.read(reader)


class RangeSketch(Sketch):
    """A range sketch counts ranges of keys from 0 to 2^key_bits - 1, and finds their quantiles.

    It has a Count-Min for each bit. Level l counts key >> l, and a range is the sum of at most two
    blocks from each level. A range's estimate is never below the truth, and at `confidence` above
    it by at most epsilon times the total; a quantile's rank is off by as much. Levels with few
    enough blocks are counted exactly.
    """

    _CODE = SketchCode.RangeSketch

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
        amounts = real_weights(weights, len(blocks))
        for level in self._levels:
            level.add_many(blocks, amounts)
            blocks = blocks >> np.uint64(1)

    def estimate(self, key: int) -> float:
        return self.estimate_range(key, key)

    def estimate_range(self, low: int, high: int) -> float:
        """Returns the weight of the keys from `low` to `high`, both included."""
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
        """Returns the least key that has a share `q` of the weight at or below it."""
        require_quantile(q)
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

    def _merge_settings(self) -> dict[str, object]:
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
