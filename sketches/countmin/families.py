"""Hash families that read parts of a symbol instead of scattering it.

Similar symbols share cells, so an estimate also says how common a symbol's parts are. It is still
never below the truth, but the epsilon guarantee does not apply.
"""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from sketches.arguments import whole_keys, whole_number
from sketches.arrays import Array
from sketches.codec import Reader, Writer
from sketches.countmin.indexer import MAX_DEPTH, MAX_WIDTH, StoredIndexer
from sketches.hashing import choose, scramble
from sketches.keys import as_list

MAX_SYMBOL_BITS = 2**14


class DigitIndexer(StoredIndexer):
    """Keys are whole numbers of `digits` digits. Row i reads digit i, from the left."""

    def __init__(self, base: int, digits: int) -> None:
        super().__init__(
            whole_number("base", base, 2, MAX_WIDTH), whole_number("digits", digits, 1, MAX_DEPTH)
        )

    @classmethod
    def for_chunks(cls, bits: int, chunks: int) -> Self:
        """Cut symbols of `bits` bits into equal chunks, one for each row."""
        bits = whole_number("bits", bits, 1, MAX_SYMBOL_BITS)
        if bits % whole_number("chunks", chunks, 1, bits):
            raise ValueError(f"{bits} bits cannot be cut into {chunks} equal chunks")
        return cls(1 << bits // chunks, chunks)

    def encode(self, keys: Iterable[Any]) -> Array:
        return whole_keys(keys, self.width**self.depth - 1)

    def columns(self, encoded: Array) -> Array:
        digits = np.empty((self.depth, len(encoded)), np.int64)
        for row in range(self.depth - 1, 0, -1):
            digits[row], encoded = encoded % self.width, encoded // self.width
        digits[0] = encoded
        return digits

    def shape(self) -> dict[str, object]:
        return {}

    def write(self, writer: Writer) -> None:
        writer.uint(self.width, self.depth)

    @classmethod
    def read(cls, reader: Reader, secret: bytes | None) -> Self:
        return cls(reader.uint(), reader.uint())


class MaskIndexer(StoredIndexer):
    """Keys are whole numbers of `bits` bits. Row i reads the bits under mask i, closed up."""

    def __init__(self, bits: int, masks: Iterable[int]) -> None:
        self.bits = whole_number("bits", bits, 1, MAX_SYMBOL_BITS)
        self.masks = tuple(whole_number("a mask", mask, 1, 2**self.bits - 1) for mask in masks)
        ones = max((mask.bit_count() for mask in self.masks), default=0)
        super().__init__(1 << whole_number("the ones in a mask", ones, 1, 48), len(self.masks))

    @classmethod
    def random(cls, bits: int, ones: int, depth: int, *, seed: int = 0) -> Self:
        bits = whole_number("bits", bits, 1, MAX_SYMBOL_BITS)
        ones = whole_number("ones", ones, 1, bits)
        start = scramble(whole_number("seed", seed, 0))
        rows = range(whole_number("depth", depth, 1, MAX_DEPTH))
        return cls(bits, [sum(1 << bit for bit in choose(bits, ones, start ^ row)) for row in rows])

    def encode(self, keys: Iterable[Any]) -> Array:
        return whole_keys(keys, 2**self.bits - 1)

    def columns(self, encoded: Array) -> Array:
        columns = np.zeros((self.depth, len(encoded)), np.int64)
        for row, mask in zip(columns, self.masks, strict=True):
            while mask:
                bit = mask.bit_length() - 1
                row[:] = row << 1 | (encoded >> bit & 1).astype(np.int64)
                mask ^= 1 << bit
        return columns

    def shape(self) -> dict[str, object]:
        return {"bits": self.bits, "masks": self.masks}

    def write(self, writer: Writer) -> None:
        writer.uint(self.bits, self.depth, *self.masks)

    @classmethod
    def read(cls, reader: Reader, secret: bytes | None) -> Self:
        bits, depth = reader.uint(MAX_SYMBOL_BITS), reader.uint(MAX_DEPTH)
        return cls(bits, [reader.uint(2**bits - 1) for _ in range(depth)])


class ComponentIndexer(StoredIndexer):
    """Keys are vectors of `length` whole numbers below `levels`. Each row reads one component."""

    def __init__(self, length: int, components: Iterable[int], levels: int = 2) -> None:
        self.length = whole_number("length", length, 1, 2**32)
        self.components = [whole_number("a component", at, 0, self.length - 1) for at in components]
        super().__init__(whole_number("levels", levels, 2, MAX_WIDTH), len(self.components))

    @classmethod
    def random(cls, length: int, depth: int, levels: int = 2, *, seed: int = 0) -> Self:
        length = whole_number("length", length, 1, 2**32)
        return cls(length, choose(length, whole_number("depth", depth, 1, length), seed), levels)

    def encode(self, keys: Iterable[Any]) -> Array:
        vectors = [whole_keys(vector, self.width - 1) for vector in as_list(keys)]
        for vector in vectors:
            if len(vector) != self.length:
                raise ValueError(f"expected {self.length} components, found {len(vector)}")
        return np.array([vector[self.components] for vector in vectors]).reshape(-1, self.depth)

    def shape(self) -> dict[str, object]:
        return {"length": self.length, "components": self.components}

    def write(self, writer: Writer) -> None:
        writer.uint(self.length, self.depth, *self.components, self.width)

    @classmethod
    def read(cls, reader: Reader, secret: bytes | None) -> Self:
        length, depth = reader.uint(), reader.uint(MAX_DEPTH)
        return cls(length, [reader.uint() for _ in range(depth)], reader.uint())
