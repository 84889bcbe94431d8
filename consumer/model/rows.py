"""What one sketch takes in from some records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import iadd, itemgetter

import numpy as np
from numpy.typing import NDArray

from consumer.model.keys import Key

Indexes = NDArray[np.intp]


@dataclass(frozen=True, slots=True)
class Rows:
    """Columns of equal length, in stored form. Sketches may share them, so nobody edits one."""

    keys: Sequence[Key]
    weights: NDArray[np.float64] | None = None
    partners: Sequence[Key] | None = None
    by: tuple[Sequence[Key], ...] = ()
    """One column for each `by` label."""

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, indexes: Indexes) -> "Rows":
        """The rows at these indexes, which ascend."""
        if len(indexes) == len(self):
            return self
        pick = _picker(indexes)
        return Rows(
            pick(self.keys),
            None if self.weights is None else self.weights[indexes],
            None if self.partners is None else pick(self.partners),
            tuple(map(pick, self.by)),
        )

    @staticmethod
    def join(pieces: Sequence["Rows"]) -> "Rows":
        if len(pieces) == 1:
            return pieces[0]
        weights = [piece.weights for piece in pieces if piece.weights is not None]
        partners = [piece.partners for piece in pieces if piece.partners is not None]
        return Rows(
            _joined([piece.keys for piece in pieces]),
            np.concatenate(weights) if weights else None,
            _joined(partners) if partners else None,
            tuple(map(_joined, zip(*(piece.by for piece in pieces), strict=True))),
        )


def _picker(indexes: Indexes) -> Callable[[Sequence[Key]], Sequence[Key]]:
    if not len(indexes):
        return itemgetter(slice(0))
    first, last = int(indexes[0]), int(indexes[-1])
    if last - first + 1 == len(indexes):
        return itemgetter(slice(first, last + 1))
    return itemgetter(*indexes.tolist())


def _joined(columns: Sequence[Sequence[Key]]) -> list[Key]:
    return reduce(iadd, columns, [])
