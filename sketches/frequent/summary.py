"""A tally at rest, and the answers that it gives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from sketches.arrays import Array, narrowed, plain_number
from sketches.codec import Reader, Writer, require
from sketches.countmin.sketch import CountMinSketch
from sketches.frequent.tally import Tally
from sketches.keys import Item, key_of, keys_of
from sketches.namelist import NO_NAMES, NameList


@dataclass(frozen=True, eq=False)
class Summary:
    """Immutable, so copies and threads share it. `evicted` holds all weight that `seen` lacks."""

    names: NameList
    seen: Array
    excess: Array
    floor: float
    evicted: CountMinSketch | None

    @classmethod
    def pack(cls, tally: Tally, evicted: CountMinSketch | None) -> Self:
        seen = narrowed(tally.seen)
        excess = narrowed(tally.excess) if tally.floor else seen
        return cls(NameList.pack(tally.names), seen, excess, tally.floor, evicted)

    def unpack(self) -> Tally:
        seen, excess = self.seen.astype(np.float64), self.excess.astype(np.float64)
        return Tally(self.names.unpack(), seen, excess, self.floor)

    @cached_property
    def _upper(self) -> Array:
        upper = self.excess.astype(np.float64) + self.floor
        if self.evicted:
            keys = keys_of(self.names.unpack())
            upper = np.minimum(upper, self.seen + self.evicted.estimate_many(keys))
        # Rounding of fractional weights must not put the bounds in the wrong order.
        return np.asarray(np.maximum(upper, self.seen))

    def top(self, k: int) -> list[Item]:
        order = np.lexsort((-self.seen.astype(np.float64), -self._upper))
        return [self._item(index) for index in order[:k].tolist()]

    def bounds(self, name: str) -> Item:
        index = self.names.find(name)
        if index is not None:
            return self._item(index)
        key = key_of(name)
        upper = min(self.floor, self.evicted.estimate(key)) if self.evicted else self.floor
        return Item(key, plain_number(upper), 0)

    @cached_property
    def error(self) -> float:
        absent = min(self.floor, self.evicted.largest_estimate) if self.evicted else self.floor
        return plain_number(float((self._upper - self.seen).max(initial=absent)))

    @property
    def nbytes(self) -> int:
        counts = self.seen.nbytes + (self.excess.nbytes if self.floor else 0)
        return self.names.nbytes + counts + (self.evicted.nbytes if self.evicted else 0)

    def write(self, writer: Writer) -> None:
        self.names.write(writer)
        writer.numbers(self.seen)
        writer.real(self.floor)
        if self.floor:
            writer.numbers(self.excess)

    @classmethod
    def read(cls, reader: Reader, capacity: int) -> Self:
        names = NameList.read(reader)
        require(len(names) <= capacity, "it holds more keys than its capacity")
        seen, floor = reader.numbers(len(names)), reader.real()
        return cls(names, seen, reader.numbers(len(names)) if floor else seen, floor, None)

    def _item(self, index: int) -> Item:
        upper, lower = self._upper.item(index), self.seen.item(index)
        return Item(key_of(self.names[index]), plain_number(upper), plain_number(lower))


EMPTY = Summary(NO_NAMES, np.empty(0), np.empty(0), 0.0, None)
