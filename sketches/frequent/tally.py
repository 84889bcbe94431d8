"""The arithmetic of a mergeable Misra-Gries summary (Agarwal and others, 2012).

Each key has `seen`, the weight counted since it was last admitted, and `excess`, its Misra-Gries
counter. `floor` is what the cuts have taken from every counter. So a key's true weight lies between
`seen` and `excess + floor`, and that of an absent key between 0 and `floor`. All three simply add
up in a merge. A cut that raises the floor by t takes t from more than `capacity` counters, so the
floor never passes total / (capacity + 1).
"""

from itertools import chain, count, repeat
from typing import NamedTuple, Self

import numpy as np

from sketches.arrays import Array


class Tally(NamedTuple):
    """A summary opened up for work, of any length and in any order."""

    names: list[str]
    seen: Array
    excess: Array
    floor: float

    @classmethod
    def combine(cls, parts: list[Self]) -> Self:
        first_places: dict[str, int] = {}
        names = chain.from_iterable(part.names for part in parts)
        places = np.fromiter(map(first_places.setdefault, names, count()), np.intp)
        firsts = np.flatnonzero(places == np.arange(len(places)))
        seen = np.bincount(places, np.concatenate([part.seen for part in parts]))
        excess = np.bincount(places, np.concatenate([part.excess for part in parts]))
        floor = sum(part.floor for part in parts)
        return cls(list(first_places), seen[firsts], excess[firsts], floor)

    def plus(self, buffer: dict[str, float]) -> Self:
        """Add exact counts, taking this tally's own keys out of `buffer`."""
        own = np.fromiter(map(buffer.pop, self.names, repeat(0)), np.float64, len(self.names))
        rest = np.fromiter(buffer.values(), np.float64, len(buffer))
        return self._replace(
            names=[*self.names, *buffer],
            seen=np.concatenate([self.seen + own, rest]),
            excess=np.concatenate([self.excess + own, rest]),
        )

    def cut(self, capacity: int, fill: bool) -> tuple[Self, Array]:
        """The heaviest keys in name order, and the indexes of all that stayed.

        Keys tied at the cut all go, unless `fill` asks for the slower choice among them by name.
        """
        step, tied = 0.0, []
        if len(self.names) > capacity:
            step = float(np.sort(self.excess)[-capacity - 1])
        kept = np.flatnonzero(self.excess > step).tolist()
        if fill:
            tied = np.flatnonzero((self.excess == step) & (self.seen > 0)).tolist()
            tied.sort(key=self.names.__getitem__)
        kept += tied[: capacity - len(kept)]
        kept.sort(key=self.names.__getitem__)
        names = list(map(self.names.__getitem__, kept))
        indexes = np.array(kept, np.intp)
        seen, excess = self.seen[indexes], self.excess[indexes] - step
        return type(self)(names, seen, excess, self.floor + step), indexes
