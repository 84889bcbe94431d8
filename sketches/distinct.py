"""This module counts distinct keys, with HyperLogLog, LogLog or linear counting.

Unlike in the papers, all three keep a small set exactly, as hashes, until those would take more
room than the registers or the bitmap.
"""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from sketches.arrays import MAX_UINT64, Array, Hashes, chunks
from sketches.bloom import Bitmap
from sketches.codec import Reader, SketchCode, Writer, require
from sketches.exact import ExactFirst
from sketches.inputs import Key, fraction, whole_number

_HALF_BYTE = np.uint8(15)
_MIN_PRECISION = 4
_MAX_PRECISION = 22
_LOGLOG_ALPHA = 0.39701
# From this mean rank on, LogLog's formula and the exact expectation agree to 0.001%.
_ASYMPTOTIC_RANK = 4
# LogLog takes over from linear counting between these loads. A sudden switch would add a bias.
_HANDOVER = 1.0, 2.5


class _Registers:
    """The registers of LogLog and HyperLogLog each keep the greatest rank that they have seen.

    A hash's low `precision` bits choose a register, and its rank is one more than the trailing
    zeros of its other bits. A register takes a byte in memory. `bits` limits the rank, and is the
    width that format 1 stored.
    """

    __slots__ = ("_max_rank", "_precision", "values")

    def __init__(self, precision: int, bits: int) -> None:
        self._precision = precision
        self._max_rank = min(65 - precision, (1 << bits) - 1)
        self.values = np.zeros(1 << precision, np.uint8)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def add(self, value: int) -> bool:
        """Adds one hash, and returns whether a register rose."""
        index = value & (len(self.values) - 1)
        rest = value >> self._precision | 1 << (self._max_rank - 1)
        rank = (rest & -rest).bit_length()
        if rank <= self.values.item(index):
            return False
        self.values[index] = rank
        return True

    def update(self, hashes: Hashes) -> None:
        if len(hashes) > len(self.values) and (least := int(self.values.min())) > 1:
            # Only a rank above the least can raise a register, and few hashes have one.
            low_bits = np.uint64((2**least - 1) << self._precision & MAX_UINT64)
            hashes = hashes.compress(hashes & low_bits == 0)
        for chunk in chunks(len(hashes)):
            some = hashes[chunk]
            rest = some >> np.uint64(self._precision) | np.uint64(1 << (self._max_rank - 1))
            ranks = np.bitwise_count(rest ^ (rest - np.uint64(1)))
            np.maximum.at(self.values, some.view(np.int64) & (len(self.values) - 1), ranks)

    def merge(self, other: Self) -> None:
        np.maximum(self.values, other.values, out=self.values)

    def histogram(self) -> list[int]:
        """Returns how many registers hold each rank, from 0 to the greatest possible."""
        return list(np.bincount(self.values, minlength=self._max_rank + 1).tolist())

    def write(self, writer: Writer) -> None:
        """Writes the least rank, and each register's excess over it in half a byte.

        An excess that does not fit goes on in a further byte, after all the halves.
        """
        least = int(self.values.min())
        above = self.values - np.uint8(least)
        halves = np.minimum(above, _HALF_BYTE)
        writer.uint(least)
        writer.raw((halves[::2] | halves[1::2] << 4).tobytes())
        writer.raw((above[halves == _HALF_BYTE] - _HALF_BYTE).tobytes())

    @classmethod
    def read(cls, reader: Reader, precision: int, bits: int) -> Self:
        count = 1 << precision
        values = reader.packed(count, bits) if reader.version == 1 else _read_halves(reader, count)
        registers = cls(precision, bits)
        require(values.max() <= registers._max_rank, "a register holds an impossible rank")
        registers.values = values.astype(np.uint8)
        return registers


def _read_halves(reader: Reader, count: int) -> Array:
    """Returns the ranks that `_Registers.write` wrote."""
    least, pairs = reader.uint(64), np.frombuffer(reader.raw(count // 2), np.uint8)
    values = np.empty(count, np.uint16)
    values[::2], values[1::2] = pairs & _HALF_BYTE, pairs >> 4
    high = np.flatnonzero(values == _HALF_BYTE)
    values[high] += np.frombuffer(reader.raw(len(high)), np.uint8)
    return values + np.uint16(least)


class _RegisterCounter(ExactFirst[_Registers]):
    """This is the base of LogLog and HyperLogLog, which differ in register width and estimator."""

    _REGISTER_BITS: ClassVar[int]
    _ERROR_FACTOR: ClassVar[float]

    def __init__(self, precision: int = 14, *, seed: int = 0, secret: bytes | None = None) -> None:
        self.precision = whole_number("precision", precision, _MIN_PRECISION, _MAX_PRECISION)
        super().__init__(self._REGISTER_BITS << self.precision, seed, secret)

    @classmethod
    def for_error(cls, error: float, *, seed: int = 0, secret: bytes | None = None) -> Self:
        """Returns the smallest sketch whose relative standard error is at most `error`."""
        error = fraction("error", error, cls._ERROR_FACTOR / 2 ** (_MAX_PRECISION / 2))
        precision = math.ceil(2 * math.log2(cls._ERROR_FACTOR / error))
        return cls(max(precision, _MIN_PRECISION), seed=seed, secret=secret)

    def add(self, key: Key | int) -> bool:
        """Adds a key, and returns whether the sketch changed. True proves that the key is new."""
        return bool(self._add_key(key))

    @property
    def standard_error(self) -> float:
        """Returns the standard error relative to the estimate, or 0 while the count is exact."""
        return 0.0 if self.exact else self._ERROR_FACTOR / math.sqrt(2**self.precision)

    @property
    def registers(self) -> NDArray[np.uint8]:
        """Returns a copy of the 2^precision registers. An exact sketch works them out."""
        return self._as_table().values.copy()

    def _empty_table(self) -> _Registers:
        return _Registers(self.precision, self._REGISTER_BITS)

    def _read_table(self, reader: Reader) -> _Registers:
        return _Registers.read(reader, self.precision, self._REGISTER_BITS)

    def _merge_settings(self) -> dict[str, object]:
        return {"precision": self.precision, **self.hasher.merge_settings()}

    def _write(self, writer: Writer) -> None:
        writer.uint(self.precision)
        self._write_contents(writer)

    @classmethod
    def _read(cls, reader: Reader, secret: bytes | None) -> Self:
        return cls(reader.uint())._read_contents(reader, secret)


class HyperLogLog(_RegisterCounter):
    """HyperLogLog (Flajolet, Fusy, Gandouet and Meunier, 2007) counts distinct keys.

    The relative standard error is 1.04 / sqrt(2^precision). The estimator is Ertl's improved one
    (arXiv 1702.01284, algorithm 6), which needs no bias tables.
    """

    _CODE = SketchCode.HyperLogLog
    _REGISTER_BITS = 6
    _ERROR_FACTOR = 1.04

    def _estimate(self, table: _Registers) -> float:
        histogram, size = table.histogram(), len(table.values)
        weighted = size * _tau(1 - histogram[-1] / size)
        for count in reversed(histogram[1:-1]):
            weighted = (weighted + count) / 2
        weighted += size * _sigma(histogram[0] / size)
        # With every register at its maximum, every hash there is may have been seen.
        return size * size / (2 * math.log(2) * weighted) if weighted else 2.0**64


def _sigma(empty_share: float) -> float:
    """Returns Ertl's correction for the registers that no key has reached."""
    if empty_share == 1:
        return math.inf
    return empty_share + sum(empty_share ** (2.0**k) * 2.0 ** (k - 1) for k in range(1, 32))


def _tau(unsaturated_share: float) -> float:
    """Returns Ertl's correction for the registers that can rise no further."""
    if unsaturated_share in (0, 1):
        return 0.0
    series = sum((1 - unsaturated_share ** (2.0**-k)) ** 2 * 2.0**-k for k in range(1, 32))
    return float(1 - unsaturated_share - series) / 3


class LogLog(_RegisterCounter):
    """LogLog (Durand and Flajolet, 2003) counts distinct keys in m registers of 5 bits.

    The paper's estimate is 0.397 * m * 2^(mean rank), with a relative standard error of 1.30 /
    sqrt(m), but it reads 0.397 * m for an empty sketch. So this one starts with linear counting of
    the empty registers, and hands over gradually to the count at which the observed mean rank is
    the expected one. From about six keys a register, that is the paper's estimate.
    """

    _CODE = SketchCode.LogLog
    _REGISTER_BITS = 5
    _ERROR_FACTOR = 1.30

    def _estimate(self, table: _Registers) -> float:
        histogram, size = table.histogram(), len(table.values)
        mean_rank = sum(rank * count for rank, count in enumerate(histogram)) / size
        load = (
            _LOGLOG_ALPHA * 2**mean_rank if mean_rank >= _ASYMPTOTIC_RANK else _load_for(mean_rank)
        )
        # Noise in an exponent inflates the mean by half its variance.
        load *= math.exp(-(self._ERROR_FACTOR**2) / (2 * size))
        if histogram[0]:
            linear = math.log(size / histogram[0])
            load = linear + float(np.interp(linear, _HANDOVER, (0, 1))) * (load - linear)
        return size * load


def _load_for(mean_rank: float) -> float:
    """Returns the keys per register at which this mean rank is expected, by Newton's method."""
    load = 0.0
    for _ in range(10):
        expected = sum(-math.expm1(-load / 2**rank) for rank in range(32))
        slope = sum(math.exp(-load / 2**rank) / 2**rank for rank in range(32))
        load += (mean_rank - expected) / slope
    return load


class LinearCounter(ExactFirst[Bitmap]):
    """Linear counting (Whang, Vander-Zanden and Taylor, 1990) counts distinct keys in `size` bits.

    With w of m bits set the estimate is -m ln((m - w) / m), which is infinite once all are set. At
    t keys for each bit, its relative standard error is sqrt((e^t - t - 1) / m) / t.
    """

    _CODE = SketchCode.LinearCounter

    def __init__(self, size: int, *, seed: int = 0, secret: bytes | None = None) -> None:
        self.size = whole_number("size", size, 1, 2**48)
        super().__init__(self.size, seed, secret)

    def add(self, key: Key | int) -> None:
        self._add_key(key)

    @property
    def saturated(self) -> bool:
        return self.estimate() == math.inf

    @property
    def standard_error(self) -> float:
        """Returns the standard error relative to the estimate, or 0 while the count is exact."""
        load = 0.0 if self.exact else self.estimate() / self.size
        if load in (0, math.inf):
            return load
        return math.sqrt((math.expm1(load) - load) / self.size) / load

    def _estimate(self, table: Bitmap) -> float:
        return math.inf if table.bits_set() == self.size else table.estimate()

    def _empty_table(self) -> Bitmap:
        return Bitmap(self.size, 1)

    def _read_table(self, reader: Reader) -> Bitmap:
        return Bitmap.read(reader, self.size, 1)

    def _merge_settings(self) -> dict[str, object]:
        return {"size": self.size, **self.hasher.merge_settings()}

    def _write(self, writer: Writer) -> None:
        writer.uint(self.size)
        self._write_contents(writer)

    @classmethod
    def _read(cls, reader: Reader, secret: bytes | None) -> Self:
        return cls(reader.uint())._read_contents(reader, secret)
