"""Short keys in one array, to be counted without a Python object for each.

The array's type is NumPy's `S`, a whole number of 64-bit words wide and padded with NUL.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from sketches.arrays import Array, Hashes, locate, run_starts

MAX_WIDTH = 64
_ODD = np.uint64(0x9E3779B97F4A7C15)


def pack(keys: Sequence[Any]) -> Array | None:
    """None unless all are text or all are bytes, and none is long or holds a NUL."""
    try:
        data = "\0".join(keys).encode() if isinstance(keys[0], str) else b"\0".join(keys)
    except (IndexError, TypeError, UnicodeEncodeError):
        return None
    if len(data) >= len(keys) * (MAX_WIDTH + 1):
        return None
    padded = b"\0" + data + bytes(MAX_WIDTH + 1)
    ends = (np.frombuffer(padded, np.uint8, len(data) + 2) == 0).nonzero()[0]
    starts = ends[:-1] + 1
    lengths = ends[1:] - starts
    width = max(-(-int(lengths.max()) // 8) * 8, 8)
    if len(lengths) != len(keys) or width > MAX_WIDTH:
        return None
    # Each key with what follows it, which the mask then clears.
    packed: Array = np.ndarray(len(data) + 2, f"S{width}", padded, strides=(1,))[starts]
    words = _words(packed)
    words &= _masks(width).take(lengths, axis=0)
    return packed


class Counts(NamedTuple):
    """Distinct packed keys and their weights, in the order of their tags."""

    keys: Array
    weights: Array
    tags: Hashes
    tag_shift: np.uint64

    @classmethod
    def of(cls, keys: Array, weights: Array | None) -> Self | None:
        """None in the rare case that two keys have the same tag."""
        # With its index in the low bits of each tag, a plain sort does for `argsort`.
        shift = np.uint64(len(keys).bit_length())
        tags = _tags(keys) >> shift << shift | np.arange(len(keys), dtype=np.uint64)
        tags.sort()
        order = (tags & np.uint64((1 << int(shift)) - 1)).view(np.int64)
        tags >>= shift
        starts = run_starts(tags).nonzero()[0]
        ordered, repeats = _words(keys).take(order, axis=0), np.diff(starts, append=len(keys))
        distinct = ordered.take(starts, axis=0)
        if not np.array_equal(distinct.repeat(repeats, axis=0), ordered):
            return None
        sums = repeats if weights is None else np.add.reduceat(weights.take(order), starts)
        return cls(distinct.view(keys.dtype).ravel(), sums.astype(np.float64), tags[starts], shift)

    def heaviest(self, count: int, also: list[bytes]) -> Array:
        """Marks `count` of the heaviest keys, all that are in `also`, and perhaps a few more."""
        least = np.sort(self.weights)[-min(count, len(self.weights))]
        marks: Array = self.weights > least
        marks[np.flatnonzero(self.weights == least)[: count - np.count_nonzero(marks)]] = True
        places, found = locate(self.tags, _tags(np.array(also, self.keys.dtype)) >> self.tag_shift)
        marks[places[found]] = True
        return marks


def _words(keys: Array) -> Hashes:
    return keys.view(np.uint64).reshape(len(keys), keys.itemsize // 8)


def _tags(keys: Array) -> Hashes:
    """A quick hash. No result rests on its being free of collisions."""
    tags = np.zeros(len(keys), np.uint64)
    for words in _words(keys).T:
        tags ^= words
        tags *= _ODD
        tags ^= tags >> np.uint64(32)
    tags *= _ODD
    return tags


@cache
def _masks(width: int) -> Hashes:
    """Row n keeps the first n bytes."""
    return (np.tri(width + 1, width, -1, np.uint8) * np.uint8(255)).view(np.uint64)
