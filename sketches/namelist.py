"""Key names in one block of bytes, a fraction of the size of a list of strings."""

import operator
from bisect import bisect_left
from typing import Self

import numpy as np

from sketches.arrays import Array, narrowed
from sketches.codec import Reader, Writer, require


class NameList:
    """Immutable. Packing and unpacking split at NUL in C, unless a key holds that byte.

    `find` and `write` need the names in ascending order.
    """

    __slots__ = ("_block", "_offsets")

    def __init__(self, block: bytes, lengths: Array) -> None:
        self._block = block
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
        self._offsets = narrowed(offsets)

    @classmethod
    def pack(cls, names: list[str]) -> Self:
        joined = "\0".join([*names, ""]).encode(errors="surrogateescape")
        ends = np.flatnonzero(np.frombuffer(joined, np.uint8) == 0)
        if len(ends) == len(names):
            return cls(joined.replace(b"\0", b""), np.diff(ends, prepend=-1) - 1)
        keys = [name.encode(errors="surrogateescape") for name in names]
        return cls(b"".join(keys), np.fromiter(map(len, keys), np.int64))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        lengths = np.concatenate([np.diff(part._offsets) for part in parts], dtype=np.int64)
        return cls(b"".join(part._block for part in parts), lengths)

    def unpack(self) -> list[str]:
        if b"\0" in self._block:
            return list(map(self.__getitem__, range(len(self))))
        octets = np.frombuffer(self._block, np.uint8)
        ended = np.insert(octets, self._offsets[1:].astype(np.intp), 0)
        return ended.tobytes().decode(errors="surrogateescape").split("\0")[:-1]

    def select(self, indexes: Array) -> Self:
        starts = self._offsets[indexes].astype(np.intp)
        sizes = self._offsets[indexes + 1].astype(np.intp) - starts
        sources = np.repeat(starts - np.cumsum(sizes) + sizes, sizes)
        sources += np.arange(len(sources))
        return type(self)(np.frombuffer(self._block, np.uint8).take(sources).tobytes(), sizes)

    def find(self, name: str) -> int | None:
        index = bisect_left(self, name)
        return index if index < len(self) and self[index] == name else None

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> str:
        key = self._block[self._offsets.item(index) : self._offsets.item(index + 1)]
        return key.decode(errors="surrogateescape")

    @property
    def nbytes(self) -> int:
        return len(self._block) + self._offsets[1:].nbytes

    def write(self, writer: Writer) -> None:
        writer.numbers(np.diff(self._offsets))
        writer.raw(self._block)

    @classmethod
    def read(cls, reader: Reader) -> Self:
        return cls.read_unpacked(reader)[0]

    @classmethod
    def read_unpacked(cls, reader: Reader) -> tuple[Self, list[str]]:
        lengths = reader.integers(most=2**32)
        names = cls(reader.raw(int(lengths.sum())), lengths)
        unpacked = names.unpack()
        require(all(map(operator.lt, unpacked, unpacked[1:])), "its keys are out of order")
        return names, unpacked


NO_NAMES = NameList.pack([])
