"""The registers of LogLog and HyperLogLog.

A hash's low `precision` bits choose a register. Its rank is one more than the trailing zeros of
the other bits, and the register keeps the greatest rank that it has seen.
"""

from typing import Self

import numpy as np

from sketches.arrays import Hashes, chunks
from sketches.codec import Reader, Writer, require


class Registers:
    """A byte each in memory, and `bits` each when stored."""

    __slots__ = ("_bits", "_histogram", "_max_rank", "_precision", "values")

    def __init__(self, precision: int, bits: int) -> None:
        self._precision = precision
        self._bits = bits
        self._max_rank = min(65 - precision, (1 << bits) - 1)
        self._histogram: list[int] | None = None
        self.values = np.zeros(1 << precision, np.uint8)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def add(self, value: int) -> bool:
        """Whether a register rose."""
        index = value & (len(self.values) - 1)
        rest = value >> self._precision | 1 << (self._max_rank - 1)
        rank, prior = (rest & -rest).bit_length(), self.values.item(index)
        if rank <= prior:
            return False
        self.values[index] = rank
        if self._histogram:
            self._histogram[prior] -= 1
            self._histogram[rank] += 1
        return True

    def update(self, hashes: Hashes) -> None:
        self._histogram = None
        for chunk in chunks(len(hashes)):
            part = hashes[chunk]
            rest = part >> np.uint64(self._precision) | np.uint64(1 << (self._max_rank - 1))
            ranks = np.bitwise_count(rest ^ (rest - np.uint64(1)))
            np.maximum.at(self.values, part.view(np.int64) & (len(self.values) - 1), ranks)

    def merge(self, other: Self) -> None:
        self._histogram = None
        np.maximum(self.values, other.values, out=self.values)

    def histogram(self) -> list[int]:
        """How many registers hold each rank, from 0 to the greatest possible."""
        if self._histogram is None:
            self._histogram = np.bincount(self.values, minlength=self._max_rank + 1).tolist()
        return self._histogram

    def copy(self) -> Self:
        twin = type(self)(self._precision, self._bits)
        twin.merge(self)
        return twin

    def write(self, writer: Writer) -> None:
        writer.packed(self.values, self._bits)

    @classmethod
    def read(cls, reader: Reader, precision: int, bits: int) -> Self:
        values = reader.packed(1 << precision, bits)
        registers = cls(precision, bits)
        require(values.max() <= registers._max_rank, "a register holds an impossible rank")
        registers.values = values
        return registers
