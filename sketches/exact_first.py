"""Sketches that are an exact set of hashes until a fixed-size table would take less room."""

from abc import abstractmethod
from typing import Generic, Self, TypeVar

from sketches.arrays import Hashes, distinct
from sketches.bitmap import Bitmap
from sketches.codec import Reader, Writer
from sketches.hashing import Hasher
from sketches.hashset import HashSet
from sketches.registers import Registers
from sketches.sketch import HashSketch

Table = TypeVar("Table", Bitmap, Registers)


class ExactFirst(HashSketch, Generic[Table]):
    """Which form it has depends only on the set of keys, so equal sets give equal bytes."""

    def __init__(self, stored_bits: int, seed: int, secret: bytes | None) -> None:
        self.hasher = Hasher(seed, secret)
        self._exact_limit = stored_bits // 64
        self._state: HashSet | Table = HashSet()

    def estimate(self) -> float:
        """The number of distinct keys."""
        if isinstance(self._state, HashSet):
            return float(len(self._state))
        return self._estimate(self._state)

    @property
    def exact(self) -> bool:
        return isinstance(self._state, HashSet)

    @property
    def nbytes(self) -> int:
        return self._state.nbytes

    @abstractmethod
    def _estimate(self, table: Table) -> float: ...

    @abstractmethod
    def _empty_table(self) -> Table: ...

    @abstractmethod
    def _read_table(self, reader: Reader) -> Table: ...

    def _as_table(self) -> Table:
        if not isinstance(self._state, HashSet):
            return self._state
        table = self._empty_table()
        table.update(self._state.ascending())
        return table

    def _add_hashes(self, hashes: Hashes) -> None:
        # A long batch nearly always ends the exact phase, so only its start is worth sorting.
        start = max(4 * self._exact_limit, 4096) if self.exact else 0
        for part in hashes[:start], hashes[start:]:
            if len(part):
                self._state.update(part)
                self._leave_exact_if_full()

    def _leave_exact_if_full(self) -> None:
        if isinstance(self._state, HashSet) and len(self._state) > self._exact_limit:
            self._state = self._as_table()

    def _merge(self, others: list[Self]) -> None:
        sets = []
        for other in others:
            if isinstance(other._state, HashSet):
                sets.append(other._state.ascending())
            else:
                self._state = self._as_table()
                self._state.merge(other._state)
        if isinstance(self._state, HashSet):
            self._state = HashSet(distinct(self._state.ascending(), *sets))
            self._leave_exact_if_full()
        elif sets:
            self._state.update(distinct(*sets))

    def _detach(self) -> None:
        self._state = self._state.copy()

    def _write_contents(self, writer: Writer) -> None:
        self.hasher.write(writer)
        writer.uint(not self.exact)
        self._state.write(writer)

    def _read_contents(self, reader: Reader, secret: bytes | None) -> Self:
        self.hasher = Hasher.read(reader, secret)
        if reader.flag():
            self._state = self._read_table(reader)
        else:
            self._state = HashSet.read(reader, self._exact_limit)
        return self
