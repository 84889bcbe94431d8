"""Three ways to hold counters. Each reads any cells, and writes cells that are distinct."""

from itertools import repeat
from typing import Self

import numpy as np

from sketches.arrays import Array, narrowed, unpack_bits

SPARSE_BYTES_PER_CELL = 100


class Sparse:
    """Only the cells that are not zero."""

    def __init__(self, dtype: type) -> None:
        self._dtype = dtype
        self._values: dict[int, float] = {}

    @property
    def nbytes(self) -> int:
        return SPARSE_BYTES_PER_CELL * len(self._values)

    def get(self, cells: Array) -> Array:
        values = map(self._values.get, cells.tolist(), repeat(0))
        return np.fromiter(values, self._dtype, len(cells))

    def put(self, cells: Array, values: Array) -> None:
        self._values.update(zip(cells.tolist(), values.tolist(), strict=True))
        for cell in cells[values == 0].tolist():
            del self._values[cell]

    def entries(self) -> tuple[Array, Array]:
        """The cells that are not zero, ascending, and their values."""
        cells = np.sort(np.fromiter(self._values, np.int64, len(self._values)))
        return cells, self.get(cells)

    def copy(self) -> Self:
        twin = type(self)(self._dtype)
        twin._values = self._values.copy()
        return twin


class Dense:
    """Every cell as a float64, or in a narrower type until the first write."""

    def __init__(self, values: Array) -> None:
        self.values = values

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def writable(self) -> Array:
        self.values = self.values.astype(np.float64, copy=False)
        return self.values

    def get(self, cells: Array) -> Array:
        return self.values[cells].astype(np.float64, copy=False)

    def put(self, cells: Array, values: Array) -> None:
        self.writable()[cells] = values

    def entries(self) -> tuple[Array, Array]:
        cells = np.flatnonzero(self.values)
        return cells, self.get(cells)

    def copy(self) -> Self:
        return type(self)(narrowed(self.values))


class Packed:
    """Every cell in `bits` bits, end to end in 64-bit words."""

    def __init__(self, size: int, bits: int) -> None:
        self._size = size
        self._bits = bits
        # A spare word lets every cell be treated as if it straddled two.
        self._words: Array = np.zeros((size * bits + 63) // 64 + 1, "<u8")

    @property
    def nbytes(self) -> int:
        return self._words.nbytes

    def get(self, cells: Array) -> Array:
        words, shifts = self._address(cells)
        joined = self._words[words] >> shifts | self._words[words + 1] << (64 - shifts)
        values: Array = joined & np.uint64(2**self._bits - 1)
        return values

    def put(self, cells: Array, values: Array) -> None:
        words, shifts = self._address(cells)
        flips = self.get(cells) ^ values
        np.bitwise_xor.at(self._words, words, flips << shifts)
        np.bitwise_xor.at(self._words, words + 1, flips >> (64 - shifts))

    def entries(self) -> tuple[Array, Array]:
        values = unpack_bits(self._words.tobytes(), self._size, self._bits)
        cells = np.flatnonzero(values)
        return cells, values[cells].astype(np.uint64)

    def copy(self) -> Self:
        twin = type(self)(self._size, self._bits)
        twin._words[:] = self._words
        return twin

    def _address(self, cells: Array) -> tuple[Array, Array]:
        offsets = cells * self._bits
        return offsets >> 6, (offsets & 63).astype(np.uint64)
