"""How a key chooses one column in each row."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Self

from sketches.arguments import whole_number
from sketches.arrays import Array
from sketches.codec import Reader, Writer
from sketches.hashing import Hasher, positions

MAX_WIDTH = 2**48
MAX_DEPTH = 2**14


class Indexer(ABC):
    """A hash family. Immutable."""

    CODE: ClassVar[int]

    def __init__(self, width: int, depth: int) -> None:
        self.width = whole_number("width", width, 1, MAX_WIDTH)
        self.depth = whole_number("depth", depth, 1, MAX_DEPTH)

    @abstractmethod
    def encode(self, keys: Iterable[Any]) -> Array:
        """Check a batch and turn it into an array whose first axis is the keys."""

    @abstractmethod
    def columns(self, encoded: Array) -> Array:
        """For any slice of `encode`'s result, a new int64 array of `depth` rows, a key a column."""

    @abstractmethod
    def shape(self) -> dict[str, object]:
        """All that decides the columns, beside the class, the width and the depth."""

    @abstractmethod
    def write(self, writer: Writer) -> None: ...

    @classmethod
    @abstractmethod
    def read(cls, reader: Reader, secret: bytes | None) -> Self: ...


class HashIndexer(Indexer):
    """The default family, for `str` and `bytes` keys; keyed when the hasher has a secret."""

    CODE = 0

    def __init__(self, width: int, depth: int, hasher: Hasher) -> None:
        super().__init__(width, depth)
        self.hasher = hasher

    def encode(self, keys: Iterable[Any]) -> Array:
        return self.hasher.hash_many(keys)

    def columns(self, encoded: Array) -> Array:
        return positions(encoded, self.depth, self.width)

    def shape(self) -> dict[str, object]:
        return self.hasher.shape()

    def write(self, writer: Writer) -> None:
        writer.uint(self.width, self.depth)
        self.hasher.write(writer)

    @classmethod
    def read(cls, reader: Reader, secret: bytes | None) -> Self:
        return cls(reader.uint(), reader.uint(), Hasher.read(reader, secret))
