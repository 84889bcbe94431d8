"""Heavy hitters (Misra and Gries, 1982): which keys weigh most?

lower_bound <= truth <= estimate always holds, and the two differ by at most total / (capacity + 1).
With no more than `capacity` distinct keys they are equal. Unlike the paper, keys are counted
exactly in a buffer and cut in bulk, and the lower bound is the weight actually seen, so a key that
survives every cut stays exact.

Bytes: capacity, total, then the summary.
"""

# The C loop behind `Counter.update`; a plain dict takes weights faster than a `Counter` does.
from collections import _count_elements  # type: ignore[attr-defined]
from collections.abc import Iterable
from typing import Self

from sketches.arguments import Weights, real_weight, real_weights, whole_number
from sketches.arrays import Array, plain_number
from sketches.codec import Kind, Reader, Writer
from sketches.countmin.sketch import CountMinSketch
from sketches.frequent.summary import EMPTY, Summary
from sketches.frequent.tally import Tally
from sketches.keys import Item, Key, name_of, names_of
from sketches.sketch import Sketch

MAX_CAPACITY = 2**32
_BYTES_PER_BUFFERED_KEY = 90


class HeavyHitters(Sketch):
    """Reads, copies and bytes all show the buffer as if it were cut now, but do not cut it."""

    _KIND = Kind.HeavyHitters

    def __init__(self, capacity: int = 1000) -> None:
        self.capacity = whole_number("capacity", capacity, 1, MAX_CAPACITY)
        # The buffer is looked at after every `_period` records and cut if it has half as many keys.
        # Counting records makes the result independent of how they were batched.
        self._period = max(16 * self.capacity, 2048)
        self._total = 0.0
        self._restart(EMPTY)

    def add(self, key: Key, weight: float = 1) -> None:
        name, weight = name_of(key), real_weight(weight)
        self._admit(1)
        self._buffer[name] = self._buffer.get(name, 0) + weight
        self._total += weight

    def add_many(self, keys: Iterable[Key], weights: Weights | None = None) -> None:
        names = names_of(keys)
        amounts = None if weights is None else real_weights(weights, len(names))
        start = 0
        while start < len(names):
            end = start + self._admit(len(names) - start)
            part = names if end - start == len(names) else names[start:end]
            if amounts is None:
                _count_elements(self._buffer, part)
            else:
                buffer, so_far = self._buffer, self._buffer.get
                for name, amount in zip(part, amounts[start:end].tolist(), strict=True):
                    buffer[name] = so_far(name, 0.0) + amount
            start = end
        self._total += len(names) if amounts is None else float(amounts.sum())

    def top(self, k: int = 10) -> list[Item]:
        """Up to `k` keys by falling estimate, then falling lower bound, then key."""
        return self._settled().top(whole_number("k", k, 0))

    def bounds(self, key: Key) -> Item:
        """The bounds of any key, held or not."""
        return self._settled().bounds(name_of(key))

    @property
    def error(self) -> float:
        """No key's bounds are further apart than this; 0 while exact."""
        return self._settled().error

    @property
    def total(self) -> float:
        return plain_number(self._total)

    @property
    def nbytes(self) -> int:
        buffered = _BYTES_PER_BUFFERED_KEY * len(self._buffer) + sum(map(len, self._buffer))
        return self._summary.nbytes + buffered

    def _restart(self, summary: Summary) -> None:
        self._summary = summary
        self._view: Summary | None = summary
        self._buffer: dict[str, float] = {}
        self._until_check = self._period

    def _admit(self, wanted: int) -> int:
        """Prepare the buffer for up to `wanted` records, and say how many may go in."""
        if not self._until_check:
            self._until_check = self._period
            if len(self._buffer) >= self._period // 2:
                tally = self._summary.unpack().plus(self._buffer)
                self._restart(self._cut(tally, [self._summary], fill=False))
        admitted = min(wanted, self._until_check)
        self._until_check -= admitted
        self._view = None
        return admitted

    def _tally(self) -> Tally:
        tally = self._summary.unpack()
        return tally.plus(self._buffer.copy()) if self._buffer else tally

    def _settled(self) -> Summary:
        if self._view is None:
            self._view = self._cut(self._tally(), [self._summary], fill=True)
        return self._view

    def _cut(self, tally: Tally, sources: list[Summary], fill: bool) -> Summary:
        kept, indexes = tally.cut(self.capacity, fill)
        return Summary.pack(kept, self._evict(tally, indexes, sources) if kept.floor else None)

    def _evict(self, tally: Tally, kept: Array, sources: list[Summary]) -> CountMinSketch | None:
        """What remains of the keys that were cut: here, nothing but the floor."""
        return None

    def _shape(self) -> dict[str, object]:
        return {"capacity": self.capacity}

    def _merge(self, others: list[Self]) -> None:
        parts = [part for part in (self, *others) if part._total]
        if len(parts) == 1:
            self._restart(parts[0]._settled())
        elif parts:
            tally = Tally.combine([part._tally() for part in parts])
            self._restart(self._cut(tally, [part._summary for part in parts], fill=True))
        self._total = sum(part._total for part in parts)

    def _detach(self) -> None:
        self._restart(self._settled())

    def _write(self, writer: Writer) -> None:
        writer.uint(self.capacity)
        self._write_counts(writer)

    def _write_counts(self, writer: Writer) -> None:
        writer.real(self._total)
        self._settled().write(writer)

    @classmethod
    def _read(cls, reader: Reader, secret: bytes | None) -> Self:
        sketch = cls(reader.uint())
        sketch._read_counts(reader)
        return sketch

    def _read_counts(self, reader: Reader) -> None:
        self._total = reader.real()
        self._restart(Summary.read(reader, self.capacity))
