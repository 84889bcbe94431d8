"""This module writes and reads the bytes of a sketch, which docs/sketch-format.md describes."""

import math
import struct
import zlib
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sketches.arrays import MAX_UINT64, Array, Hashes, narrowed, pack_bits, unpack_bits
from sketches.inputs import BINARY, KeyColumn

MAGIC = b"SKCH"
VERSION = 2
_HEADER_BYTES = len(MAGIC) + 2
_CHECKSUM_BYTES = 4
_REALS = 0


class SketchCode(IntEnum):
    """A sketch code says which class stored some bytes. A code is never reused."""

    CountMinSketch = 1
    HeavyHitters = 2
    FrequencySketch = 3
    HyperLogLog = 4
    BloomFilter = 5
    SpreadSketch = 6
    DuplicateSketch = 7
    LinearCounter = 8
    LogLog = 9
    RangeSketch = 10
    DDSketch = 11
    SketchArray = 12


def require(condition: object, fault: str) -> None:
    """Raises the error for damaged bytes unless the condition holds."""
    if not condition:
        raise ValueError(f"damaged sketch: {fault}")


class Writer:
    """A writer builds the bytes of one sketch: a header, its fields and a checksum."""

    def __init__(self, kind: SketchCode) -> None:
        self._data = bytearray(MAGIC + bytes([VERSION, kind]))

    def raw(self, data: bytes | memoryview) -> None:
        self._data += data

    def uint(self, *values: int) -> None:
        """Writes each number as a varint."""
        for value in values:
            while value > 0x7F:
                self._data.append(value & 0x7F | 0x80)
                value >>= 7
            self._data.append(value)

    def real(self, value: float) -> None:
        self.raw(struct.pack("<d", value))

    def numbers(self, values: Array) -> None:
        """Writes non-negative numbers by byte planes, which compress better than the numbers."""
        values = narrowed(values)
        self.uint(len(values), _REALS if values.dtype.kind == "f" else values.itemsize)
        little_endian = values.astype(values.dtype.newbyteorder("<"), copy=False)
        self.raw(little_endian[:, None].view(np.uint8).T.tobytes())

    def ascending(self, values: Array) -> None:
        """Writes ascending whole numbers as the steps between them."""
        steps = values.astype(np.uint64)
        steps[1:] -= values[:-1].astype(np.uint64)
        self.numbers(steps)

    def grouped(self, values: Array, bounds: Array) -> None:
        """Writes values that ascend within each group, as sizes, first values and steps."""
        sizes, values = np.diff(bounds), values.astype(np.uint64, copy=False)
        firsts = bounds[:-1][sizes > 0]
        steps = np.diff(values, prepend=np.uint64(0))
        steps[firsts] = 0
        for numbers in sizes, values[firsts], steps:
            self.numbers(numbers)

    def names(self, names: KeyColumn) -> None:
        """Writes the keys' lengths, and then their bytes end to end."""
        lengths = pc.binary_length(names).to_numpy()
        self.numbers(lengths)
        if size := int(lengths.sum()):
            _, offsets, data = names.buffers()
            self.raw(memoryview(data.slice(np.frombuffer(offsets, np.int64)[names.offset], size)))

    def packed(self, values: Array, bits: int) -> None:
        self.raw(pack_bits(values, bits))

    def finish(self) -> bytes:
        return b"".join([self._data, zlib.crc32(self._data).to_bytes(_CHECKSUM_BYTES, "little")])


class Reader:
    """A reader checks the header and checksum, and then undoes the `Writer` method by method.

    It allocates nothing for a size that the data is too short to hold.
    """

    def __init__(self, data: bytes | memoryview, kind: SketchCode) -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise ValueError(f"expected the bytes of a sketch, found {type(data).__name__}")
        data = memoryview(data).cast("B")
        if data[: len(MAGIC)] != MAGIC:
            raise ValueError(f"not a sketch: the bytes do not start with {MAGIC.decode()}")
        require(len(data) >= _HEADER_BYTES + _CHECKSUM_BYTES, "it ends early")
        version, code = data[len(MAGIC) : _HEADER_BYTES]
        if not 1 <= version <= VERSION:
            raise ValueError(
                f"the sketch has format version {version} and this release reads up to "
                f"{VERSION}; it is damaged or needs a newer release"
            )
        self.version = version
        self._data = data[:-_CHECKSUM_BYTES]
        self._position = _HEADER_BYTES
        checksum = int.from_bytes(data[-_CHECKSUM_BYTES:], "little")
        require(zlib.crc32(self._data) == checksum, "the checksum does not match")
        if code != kind:
            found = next(
                (other.name for other in SketchCode if other == code), "sketch of unknown kind"
            )
            raise ValueError(f"expected the bytes of a {kind.name}, found a {found}")

    def raw(self, length: int) -> bytes:
        start = self._position
        self._position += length
        require(self._position <= len(self._data), "it claims more bytes than it has")
        return bytes(self._data[start : self._position])

    def uint(self, most: int = MAX_UINT64) -> int:
        value = 0
        for shift in range(0, most.bit_length() + 1, 7):
            byte = self.raw(1)[0]
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        require(byte < 0x80 and value <= most, "a number is out of range")
        return value

    def flag(self) -> bool:
        return bool(self.uint(1))

    def real(self) -> float:
        value: float = struct.unpack("<d", self.raw(8))[0]
        require(0 <= value < math.inf, "a number is negative or not finite")
        return value

    def numbers(self, expected: int | None = None) -> Array:
        count, size = self.uint(), self.uint()
        require(expected in (None, count), "an array has the wrong length")
        require(size in (_REALS, 1, 2, 4, 8), "an array has an unknown type")
        dtype = np.dtype("<f8" if size == _REALS else f"<u{size}")
        planes = np.frombuffer(self.raw(count * dtype.itemsize), np.uint8)
        values = planes.reshape(dtype.itemsize, count).T.copy().view(dtype).ravel()
        if size == _REALS:
            require(((values >= 0) & (values < np.inf)).all(), "a count is negative or not finite")
        return values

    def integers(self, expected: int | None = None, most: int = MAX_UINT64) -> Array:
        """Reads `numbers` that must be whole, and no greater than `most`."""
        values = self.numbers(expected)
        require(values.dtype.kind == "u", "an array of whole numbers holds fractions")
        require(not len(values) or int(values.max()) <= most, "a number is out of range")
        return values

    def ascending(self, most: int = MAX_UINT64) -> Hashes:
        values = np.cumsum(self.integers(), dtype=np.uint64)
        require((values[1:] > values[:-1]).all(), "a sorted array is out of order")
        require(not len(values) or int(values[-1]) <= most, "a number is out of range")
        return values

    def grouped(self, size: int, most: int = MAX_UINT64) -> tuple[Hashes, Array]:
        """Returns the values of `size` groups, and the bounds of each group among them."""
        sizes = self.integers(size, 2**40).astype(np.intp)
        bounds = np.concatenate([[0], np.cumsum(sizes)])
        sizes, firsts = sizes[sizes > 0], bounds[:-1][sizes > 0]
        first_values = self.integers(len(firsts)).astype(np.uint64)
        values = np.cumsum(self.integers(int(bounds[-1])), dtype=np.uint64)
        values += np.repeat(first_values - values[firsts], sizes)
        rising = values[1:] > values[:-1]
        rising[firsts[1:] - 1] = True
        require(rising.all(), "a sorted array is out of order")
        require(not len(values) or int(values.max()) <= most, "a number is out of range")
        return values, bounds

    def names(self) -> KeyColumn:
        lengths = self.integers(most=2**32)
        offsets = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self.raw(int(offsets[-1])))]
        return pa.Array.from_buffers(BINARY, len(lengths), buffers)

    def packed(self, count: int, bits: int) -> Array:
        return unpack_bits(self.raw((count * bits + 7) // 8), count, bits)

    def finish(self) -> None:
        require(self._position == len(self._data), "bytes follow its end")
