"""HyperLogLog (Flajolet, Fusy, Gandouet and Meunier, 2007): how many distinct keys?

The relative standard error is 1.04 / sqrt(2^precision). The estimator is Ertl's improved one
(arXiv 1702.01284, algorithm 6), which needs no bias tables. Unlike the paper, a small set is kept
exactly, as hashes, until those would take more room than 6-bit registers.

Bytes: precision, hasher, a flag, then the registers or the hashes.
"""

import math
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sketches.arguments import fraction, whole_number
from sketches.arrays import Hashes, distinct
from sketches.codec import Kind, Reader, Writer
from sketches.hashing import Hasher
from sketches.hashset import HashSet
from sketches.keys import Key
from sketches.registers import MAX_PRECISION, MIN_PRECISION, Registers
from sketches.sketch import HashSketch

_REGISTER_BITS = 6
_ERROR_FACTOR = 1.04


class HyperLogLog(HashSketch):
    _KIND = Kind.HyperLogLog

    def __init__(self, precision: int = 14, *, seed: int = 0, secret: bytes | None = None) -> None:
        self.precision = whole_number("precision", precision, MIN_PRECISION, MAX_PRECISION)
        self.hasher = Hasher(seed, secret)
        self._state: HashSet | Registers = HashSet()

    @classmethod
    def for_error(cls, error: float, *, seed: int = 0, secret: bytes | None = None) -> Self:
        """The smallest sketch whose relative standard error is at most `error`."""
        error = fraction("error", error, _ERROR_FACTOR / 2 ** (MAX_PRECISION / 2))
        precision = math.ceil(2 * math.log2(_ERROR_FACTOR / error))
        return cls(max(precision, MIN_PRECISION), seed=seed, secret=secret)

    def add(self, key: Key) -> bool:
        """Whether the sketch changed. True proves that the key is new."""
        changed = self._state.add(self.hasher.hash(key))
        self._leave_exact_if_full()
        return changed

    def estimate(self) -> float:
        if isinstance(self._state, HashSet):
            return float(len(self._state))
        return _ertl_estimate(self._state.histogram())

    @property
    def standard_error(self) -> float:
        """Relative to the estimate; 0 while the count is exact."""
        exact = isinstance(self._state, HashSet)
        return 0.0 if exact else _ERROR_FACTOR / 2 ** (self.precision / 2)

    @property
    def registers(self) -> NDArray[np.uint8]:
        """A copy of the 2^precision registers, worked out from the hashes while exact."""
        return self._as_registers().values.copy()

    @property
    def nbytes(self) -> int:
        return self._state.nbytes

    @property
    def _exact_limit(self) -> int:
        return (_REGISTER_BITS << self.precision) // 64

    def _add_hashes(self, hashes: Hashes) -> None:
        # A long batch nearly always ends the exact phase, so only its start is worth sorting.
        start = max(4 * self._exact_limit, 4096) if isinstance(self._state, HashSet) else 0
        for part in hashes[:start], hashes[start:]:
            if len(part):
                self._state.update(part)
                self._leave_exact_if_full()

    def _leave_exact_if_full(self) -> None:
        if isinstance(self._state, HashSet) and len(self._state) > self._exact_limit:
            self._state = self._as_registers()

    def _as_registers(self) -> Registers:
        if isinstance(self._state, Registers):
            return self._state
        registers = Registers(self.precision, _REGISTER_BITS)
        registers.update(self._state.ascending())
        return registers

    def _shape(self) -> dict[str, object]:
        return {"precision": self.precision, **self.hasher.shape()}

    def _merge(self, others: list[Self]) -> None:
        exact = []
        for other in others:
            if isinstance(other._state, HashSet):
                exact.append(other._state.ascending())
            else:
                self._state = self._as_registers()
                self._state.merge(other._state)
        if isinstance(self._state, HashSet):
            self._state = HashSet(distinct(self._state.ascending(), *exact))
            self._leave_exact_if_full()
        elif exact:
            self._state.update(np.concatenate(exact))

    def _detach(self) -> None:
        self._state = self._state.copy()

    def _write(self, writer: Writer) -> None:
        writer.uint(self.precision)
        self.hasher.write(writer)
        writer.uint(isinstance(self._state, Registers))
        self._state.write(writer)

    @classmethod
    def _read(cls, reader: Reader, secret: bytes | None) -> Self:
        sketch = cls(reader.uint())
        sketch.hasher = Hasher.read(reader, secret)
        if reader.flag():
            sketch._state = Registers.read(reader, sketch.precision, _REGISTER_BITS)
        else:
            sketch._state = HashSet.read(reader, sketch._exact_limit)
        return sketch


def _ertl_estimate(histogram: list[int]) -> float:
    size = sum(histogram)
    weighted = size * _tau(1 - histogram[-1] / size)
    for count in reversed(histogram[1:-1]):
        weighted = (weighted + count) / 2
    weighted += size * _sigma(histogram[0] / size)
    # With every register at its maximum, every hash there is may have been seen.
    return size * size / (2 * math.log(2) * weighted) if weighted else 2.0**64


def _sigma(empty_share: float) -> float:
    """Corrects for the registers that no key has reached."""
    if empty_share == 1:
        return math.inf
    return empty_share + sum(empty_share ** (2.0**k) * 2.0 ** (k - 1) for k in range(1, 32))


def _tau(unsaturated_share: float) -> float:
    """Corrects for the registers that can rise no further."""
    if unsaturated_share in (0, 1):
        return 0.0
    series = sum((1 - unsaturated_share ** (2.0**-k)) ** 2 * 2.0**-k for k in range(1, 32))
    return float(1 - unsaturated_share - series) / 3
