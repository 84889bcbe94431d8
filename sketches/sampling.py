"""This module samples hashes by threshold (bottom-k), for the spread and duplicate sketches.

A sample holds every distinct hash up to a ceiling, and none above it. The ceiling sits just below
the first hash that did not fit. So a sample depends only on the set of hashes, never on their order
or on how the stream was split.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from sketches.arrays import MAX_UINT64, NO_HASHES, Array, Hashes, distinct, run_starts
from sketches.codec import Reader, Writer, require
from sketches.grouped import (
    BufferedSketch,
    MergeInputs,
    SketchArray,
    bounds_of,
    concatenated,
    reduce_by_group,
    sorted_rows,
)
from sketches.hashing import Hasher
from sketches.inputs import whole_number

_MAX_CAPACITY = 2**32
_BAND_ROWS = 2**17
NO_CEILING = np.array([MAX_UINT64], np.uint64)


class Candidates(NamedTuple):
    """Candidates are hashes on their way into the samples, each with its group and a value."""

    groups: Array
    hashes: Hashes
    values: Array

    def take(self, rows: Array) -> "Candidates":
        return Candidates._make(column.take(rows) for column in self)

    def up_to(self, ceilings: Hashes) -> "Candidates":
        """Returns the candidates that are not above their group's ceiling."""
        if ceilings.min(initial=MAX_UINT64) == MAX_UINT64:
            return self
        each = ceilings if len(ceilings) == 1 else ceilings.take(self.groups)
        return self.take(np.flatnonzero(self.hashes <= each))

    def distinct(self, size: int, summed: bool) -> "Candidates":
        """Returns one candidate for each group and hash, in order.

        The values of equal candidates are added up if `summed`, and otherwise one is kept.
        """
        order, starts, groups, hashes = sorted_rows(self.groups, self.hashes, size)
        if summed and len(starts) < len(order):
            sums = np.concatenate([[0], np.cumsum(self.values.take(order), dtype=np.intp)])
            return Candidates(groups, hashes, np.diff(sums.take(starts), append=sums[-1]))
        return Candidates(groups, hashes, self.values.take(order.take(starts)))


_NO_CANDIDATES = Candidates(np.empty(0, np.uint8), NO_HASHES, np.empty(0, np.uint8))


def _in_bands(pieces: Sequence[Candidates], size: int) -> Iterator[Candidates]:
    """Yields the candidates of all the pieces, for a range of groups at a time.

    Sorting a large merge band by band takes half the memory of sorting it at once.
    """
    if size == 1 or sum(len(piece.groups) for piece in pieces) <= _BAND_ROWS:
        yield Candidates(*concatenated(pieces))
        return
    counts = np.sum([np.bincount(piece.groups, minlength=size) for piece in pieces], axis=0)
    firsts = np.flatnonzero(run_starts((np.cumsum(counts) - counts) // _BAND_ROWS)).tolist()
    for start, stop in pairwise([*firsts, size]):
        band = [p.take(np.flatnonzero((p.groups >= start) & (p.groups < stop))) for p in pieces]
        yield Candidates(*concatenated(band))


@dataclass(frozen=True, eq=False)
class Samples(SketchArray):
    """This array holds each group's sampled hashes, ascending. Subclasses add a value to each.

    `exact`, `rate` and `count_up_to` are for an array of one group.
    """

    capacity: int
    hasher: Hasher
    hashes: Hashes
    ceilings: Hashes

    @property
    def exact(self) -> bool:
        return bool(self.ceilings.item() == MAX_UINT64)

    @property
    def rate(self) -> float:
        """Returns the chance that a hash is in the sample."""
        return float(self.ceilings.item() + 1) / 2**64

    def count_up_to(self, ceiling: int) -> int:
        return int(self.hashes.searchsorted(np.uint64(ceiling), "right"))

    @classmethod
    @abstractmethod
    def empty(cls, capacity: int, hasher: Hasher) -> Self:
        """Returns an array of one group without rows."""

    @abstractmethod
    def beyond(self, known: Hashes, ceiling: int) -> Self:
        """Returns the part of this sample that matters in a merge with another sample.

        `known` and `ceiling` are the other's hashes and ceiling. Both have one group.
        """

    def canonical(self) -> Self:
        """Returns this one sample in the form in which equal contents give equal bytes."""
        return self

    def require_sound(self) -> None:
        """Raises `ValueError` unless this one sample could be a sketch by itself."""
        # Only a thinned sample may have both a ceiling and room to spare.
        require(self.exact or len(self.hashes) == self.capacity, "its sample is mis-sized")

    def _union(
        self,
        inputs: MergeInputs[Any],
        candidates: Sequence[Candidates],
        size: int,
        *,
        summed: bool,
    ) -> tuple[Self, Array]:
        """Samples the candidates, and returns that array and the value of each hash in it.

        A group's ceiling is the lowest of its inputs', or lower if more than `capacity` remain.
        """
        known = ((groups, array.ceilings) for array, groups in inputs)
        ceilings = reduce_by_group(np.minimum, np.uint64(MAX_UINT64), size, known)
        waiting, count = [_NO_CANDIDATES], 0
        for index, piece in enumerate(candidates, 1):
            waiting.append(piece.up_to(ceilings))
            count += len(waiting[-1].hashes)
            # Lowering the ceilings as we go spares sorting most of the later pieces.
            if count > 2 * self.capacity * size or index == len(candidates):
                bands = (band.distinct(size, summed) for band in _in_bands(waiting, size))
                held = Candidates(*concatenated(list(bands)))
                bounds = bounds_of(held.groups, size)
                if len(full := np.flatnonzero(np.diff(bounds) > self.capacity)):
                    ceilings[full] = held.hashes[bounds[full] + self.capacity] - np.uint64(1)
                    held = held.up_to(ceilings)
                waiting, count = [held], 0
        groups, hashes, values = waiting[0]
        samples = replace(self, bounds=bounds_of(groups, size), hashes=hashes, ceilings=ceilings)
        return samples, values

    def write(self, writer: Writer) -> None:
        writer.numbers(~self.ceilings)
        writer.grouped(self.hashes, self.bounds)

    def read(self, reader: Reader, size: int) -> Self:
        if reader.version == 1:
            ceilings, hashes = ~np.array([reader.uint()], np.uint64), reader.ascending()
            bounds = np.array([0, len(hashes)])
        else:
            ceilings = ~reader.integers(size).astype(np.uint64)
            hashes, bounds = reader.grouped(size)
        sizes = np.diff(bounds)
        require((sizes <= self.capacity).all(), "its sample is mis-sized")
        largest = hashes[bounds[1:][sizes > 0] - 1]
        require((largest <= ceilings[sizes > 0]).all(), "a hash is above its sample's ceiling")
        return replace(self, bounds=bounds, hashes=hashes, ceilings=ceilings)


S = TypeVar("S", bound=Samples)


class SamplingSketch(BufferedSketch[S]):
    """A sampling sketch keeps the `capacity` lowest hashes, and something about each."""

    _SAMPLES: type[S]

    def __init__(
        self, capacity: int = 65536, *, seed: int = 0, secret: bytes | None = None
    ) -> None:
        self.capacity = whole_number("capacity", capacity, 1, _MAX_CAPACITY)
        self.hasher = Hasher(seed, secret)
        self._restart(self._SAMPLES.empty(self.capacity, self.hasher))

    def beyond(self, known: Self) -> Self:
        """Returns what this sketch adds to `known`. It is of use only in a merge with `known`."""
        sample = known.as_array()
        return self.with_array(self.as_array().beyond(sample.hashes, sample.ceilings.item()))

    @classmethod
    def thinned(cls, series: Sequence[Self]) -> list[Self]:
        """Returns each sketch with only what it adds to the later ones, for use in merges.

        For any n, the merge of the last n sketches is the same as before.
        """
        thinned = []
        later, ceiling = NO_HASHES, MAX_UINT64
        for sketch in series[::-1]:
            sample = sketch.as_array()
            thinned.append(sketch.with_array(sample.beyond(later, ceiling)))
            ceiling = min(ceiling, sample.ceilings.item())
            later = distinct(later, sample.hashes[: sample.count_up_to(ceiling)])
            if len(later) > sample.capacity:
                ceiling = min(ceiling, later.item(sample.capacity) - 1)
            later = later[: later.searchsorted(np.uint64(ceiling), "right")]
        return thinned[::-1]

    def _merge_settings(self) -> dict[str, object]:
        return {"capacity": self.capacity, **self.hasher.merge_settings()}

    def _write(self, writer: Writer) -> None:
        writer.uint(self.capacity)
        self.hasher.write(writer)
        self.as_array().canonical().write(writer)

    @classmethod
    def _read(cls, reader: Reader, secret: bytes | None) -> Self:
        sketch = cls(reader.uint(), seed=Hasher.read(reader, secret).seed, secret=secret)
        sample = sketch.as_array().read(reader, 1)
        sample.require_sound()
        return sketch.with_array(sample)
