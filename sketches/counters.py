"""This module holds Count-Min's counters and its two update rules.

Cells are numbered row after row. Counters are float64 or, given `bits`, whole numbers that stop at
their maximum. They start in sparse storage, and move to dense or packed storage once that takes
less room. Each storage can `get` any cells, and `put` cells that are distinct.
"""

import math
from itertools import repeat
from typing import Self

import numpy as np

from sketches.arrays import Array, narrowed, unpack_bits
from sketches.codec import Reader, Writer, require
from sketches.inputs import Weights, real_weights, whole_number, whole_weights

_SPARSE_BYTES_PER_CELL = 100


class _Sparse:
    """Sparse storage holds only the cells that are not zero."""

    def __init__(self, dtype: type) -> None:
        self._dtype = dtype
        self._values: dict[int, float] = {}

    @property
    def nbytes(self) -> int:
        return _SPARSE_BYTES_PER_CELL * len(self._values)

    def get(self, cells: Array) -> Array:
        values = map(self._values.get, cells.tolist(), repeat(0))
        return np.fromiter(values, self._dtype, len(cells))

    def put(self, cells: Array, values: Array) -> None:
        self._values.update(zip(cells.tolist(), values.tolist(), strict=True))
        for cell in cells[values == 0].tolist():
            del self._values[cell]

    def entries(self) -> tuple[Array, Array]:
        """Returns the cells that are not zero, ascending, and their values."""
        cells = np.sort(np.fromiter(self._values, np.int64, len(self._values)))
        return cells, self.get(cells)

    def copy(self) -> Self:
        twin = type(self)(self._dtype)
        twin._values = self._values.copy()
        return twin


class Dense:
    """Dense storage holds every cell as a float64, or in a narrower type until the first write."""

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


class _Packed:
    """Packed storage holds every cell in `bits` bits, end to end in 64-bit words."""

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
        """Returns the word in which each cell begins, and its first bit in that word."""
        offsets = cells * self._bits
        return offsets >> 6, (offsets & 63).astype(np.uint64)


class Counters:
    """These are the `size` counters of one Count-Min, in whichever storage is smallest."""

    def __init__(self, size: int, bits: int | None) -> None:
        self.size = size
        self.bits = None if bits is None else whole_number("counter_bits", bits, 1, 64)
        self.maximum: float = math.inf if self.bits is None else 2**self.bits - 1
        self.dtype: type = np.float64 if bits is None else np.uint64
        self.full_nbytes = (size * (self.bits or 64) + 7) // 8
        self.storage: _Sparse | Dense | _Packed = _Sparse(self.dtype)

    def amounts(self, weights: Weights, count: int) -> Array:
        """Returns the caller's weights, checked and in the counters' type."""
        return (whole_weights if self.bits else real_weights)(weights, count)

    def get(self, cells: Array) -> Array:
        return self.storage.get(cells.ravel()).reshape(cells.shape)

    def every_value(self) -> Array:
        if isinstance(self.storage, Dense):
            return self.storage.values
        cells, values = self.storage.entries()
        matrix: Array = np.zeros(self.size, self.dtype)
        matrix[cells] = values
        return matrix

    def put(self, cells: Array, values: Array) -> None:
        self._make_room(len(cells))
        self.storage.put(cells, self._capped(values))

    def add(self, cells: Array, amounts: Array | None) -> None:
        """Adds each key's amount, or else 1, to all its cells. `cells` has a column per key."""
        self._make_room(cells.size)
        flat = cells.ravel()
        each = self.dtype(1) if amounts is None else np.tile(amounts, len(cells))
        if isinstance(self.storage, Dense):
            np.add.at(self.storage.writable(), flat, each)
            return
        touched, places = np.unique(flat, return_inverse=True)
        values = self.storage.get(touched)
        rough = values.astype(np.float64)
        np.add.at(values, places, each)
        if self.bits:
            # A sum that wrapped falls short of its floating-point twin by a multiple of 2^64.
            np.add.at(rough, places, np.asarray(each, np.float64))
            values[rough - values > 2.0**63] = self.maximum
        self.storage.put(touched, self._capped(values))

    def add_conservatively(self, cells: Array, amounts: Array | None) -> None:
        """Raises each key's counters only to its estimate plus its amount, key after key."""
        touched, places = np.unique(cells.T.ravel(), return_inverse=True)
        values = self.storage.get(touched).tolist()
        weights = [1] * cells.shape[1] if amounts is None else amounts.tolist()
        for own, weight in zip(places.reshape(-1, len(cells)).tolist(), weights, strict=True):
            target = min(min(map(values.__getitem__, own)) + weight, self.maximum)
            for place in own:
                if values[place] < target:
                    values[place] = target
        self.put(touched, np.array(values, self.dtype))

    def merge(self, other: Self) -> None:
        if isinstance(other.storage, Dense):
            self._make_room(self.size)
        if isinstance(self.storage, Dense) and isinstance(other.storage, Dense):
            values = self.storage.writable()
            values += other.storage.values
        else:
            cells, values = other.storage.entries()
            self.add(cells[None, :], values)

    def copy(self) -> Self:
        twin = type(self)(self.size, self.bits)
        twin.storage = self.storage.copy()
        return twin

    def write(self, writer: Writer) -> None:
        """Writes the counters in a form that depends only on their values, not on the storage."""
        cells, values = self.storage.entries()
        every_cell = len(cells) * _SPARSE_BYTES_PER_CELL > self.full_nbytes
        writer.uint(every_cell)
        if not every_cell:
            writer.ascending(cells)
            writer.numbers(values)
        elif self.bits:
            writer.packed(self.every_value(), self.bits)
        else:
            writer.numbers(self.every_value())

    def read(self, reader: Reader) -> None:
        """Fills these empty counters with what `write` wrote."""
        if not reader.flag():
            cells = reader.ascending(self.size - 1).astype(np.int64)
            values = (reader.integers if self.bits else reader.numbers)(len(cells))
            require(values.max(initial=0).item() <= self.maximum, "a counter is out of range")
            self.put(cells, values.astype(self.dtype))
        elif self.bits:
            values = reader.packed(self.size, self.bits)
            cells = np.flatnonzero(values)
            self.put(cells, values[cells].astype(np.uint64))
        else:
            self.storage = Dense(reader.numbers(self.size))

    def _capped(self, values: Array) -> Array:
        return np.minimum(values, np.uint64(self.maximum)) if self.bits else values

    def _make_room(self, incoming: int) -> None:
        """Leaves sparse storage if it would be the larger one with that many more cells."""
        if not isinstance(self.storage, _Sparse):
            return
        if self.storage.nbytes + incoming * _SPARSE_BYTES_PER_CELL > self.full_nbytes:
            entries = self.storage.entries()
            self.storage = (
                _Packed(self.size, self.bits) if self.bits else Dense(np.zeros(self.size))
            )
            self.storage.put(*entries)
