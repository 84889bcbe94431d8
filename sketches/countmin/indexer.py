"""How a key chooses one column in each row, and the two families that do it by hashing."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from sketches.arguments import whole_keys, whole_number
from sketches.arrays import MAX_UINT64, Array
from sketches.codec import Reader, Writer
from sketches.hashing import Hasher, positions, positions_of_one, scramble

MAX_WIDTH = 2**48
MAX_DEPTH = 2**14


class Indexer(ABC):
    """A hash family. Immutable. A family of your own needs only `encode` and `shape`."""

    def __init__(self, width: int, depth: int) -> None:
        self.width = whole_number("width", width, 1, MAX_WIDTH)
        self.depth = whole_number("depth", depth, 1, MAX_DEPTH)

    @abstractmethod
    def encode(self, keys: Iterable[Any]) -> Array:
        """Check a whole batch, raising `ValueError`, and give each key's `depth` columns.

        A family that overrides `columns` may give anything smaller, with the keys on axis 0.
        """

    def columns(self, encoded: Array) -> Array:
        """For a slice of `encode`'s result, a new int64 array of shape (depth, keys)."""
        if encoded.size and not 0 <= encoded.min() <= encoded.max() < self.width:
            raise ValueError(f"{type(self).__name__} gave a column outside 0 to {self.width - 1}")
        return encoded.T.astype(np.int64, order="C")

    def columns_of_one(self, key: Any) -> list[int]:
        return list(self.columns(self.encode([key])).ravel().tolist())

    @abstractmethod
    def shape(self) -> dict[str, object]:
        """All that decides the columns, beside the class, the width and the depth."""


class StoredIndexer(Indexer):
    """A family that the byte format knows."""

    @abstractmethod
    def write(self, writer: Writer) -> None: ...

    @classmethod
    @abstractmethod
    def read(cls, reader: Reader, secret: bytes | None) -> Self: ...


class HashIndexer(StoredIndexer):
    """The default family, for `str` and `bytes` keys; keyed when the hasher has a secret."""

    def __init__(self, width: int, depth: int, hasher: Hasher) -> None:
        super().__init__(width, depth)
        self.hasher = hasher

    def encode(self, keys: Iterable[Any]) -> Array:
        return self.hasher.hash_many(keys)

    def columns(self, encoded: Array) -> Array:
        return positions(encoded, self.depth, self.width)

    def columns_of_one(self, key: Any) -> list[int]:
        return positions_of_one(self.hasher.hash(key), self.depth, self.width)

    def shape(self) -> dict[str, object]:
        return self.hasher.shape()

    def write(self, writer: Writer) -> None:
        writer.uint(self.width, self.depth)
        self.hasher.write(writer)

    @classmethod
    def read(cls, reader: Reader, secret: bytes | None) -> Self:
        return cls(reader.uint(), reader.uint(), Hasher.read(reader, secret))


class IntegerIndexer(StoredIndexer):
    """Hashes whole numbers below 2^64, without leaving NumPy."""

    def __init__(self, width: int, depth: int, seed: int = 0) -> None:
        super().__init__(width, depth)
        self.seed = whole_number("seed", seed, 0)

    def encode(self, keys: Iterable[Any]) -> Array:
        return whole_keys(keys, MAX_UINT64)

    def columns(self, encoded: Array) -> Array:
        return positions(scramble(encoded ^ scramble(self.seed)), self.depth, self.width)

    def shape(self) -> dict[str, object]:
        return {"seed": self.seed}

    def write(self, writer: Writer) -> None:
        writer.uint(self.width, self.depth, self.seed)

    @classmethod
    def read(cls, reader: Reader, secret: bytes | None) -> Self:
        return cls(reader.uint(), reader.uint(), reader.uint())
