"""Samples of (key, partner) pairs that remember each pair's key."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from sketches.arrays import NO_HASHES, Array, Hashes, locate, narrowed, run_starts
from sketches.codec import Reader, Writer
from sketches.coded import NO_KEYS, CodedKeys, Dictionary
from sketches.grouped import ONE_EMPTY_GROUP, Part
from sketches.hashing import Hasher, scramble
from sketches.runs import Run
from sketches.sampled.threshold import NO_CEILING, Draws, Samples


class Owners(NamedTuple):
    """The distinct keys of a sample, and how many of its pairs each has."""

    keys: CodedKeys
    counts: Array
    ascending_counts: Array

    def rivals(self, samples: int) -> int:
        """How many keys might, with more luck, have got that many samples: those with a fifth."""
        fifth = np.uint32(-(-samples // 5))
        return len(self.keys) - int(self.ascending_counts.searchsorted(fifth))


@dataclass(frozen=True, eq=False)
class Pairs(Samples):
    keys: CodedKeys
    """The key of each sampled hash."""

    @classmethod
    def empty(cls, capacity: int, hasher: Hasher) -> Self:
        return cls(ONE_EMPTY_GROUP, capacity, hasher, NO_HASHES, NO_CEILING, NO_KEYS)

    @property
    def nbytes(self) -> int:
        return self.hashes.nbytes + self.keys.nbytes

    def merge(self, parts: Sequence[Part[Self]], size: int, run: Run | None = None) -> Self:
        pieces = [(part.row_groups(), part.array.hashes, part.array.keys) for part in parts]
        if run is not None:
            of_keys, of_partners = run.keys.hashes(self.hasher), run.partners.hashes(self.hasher)
            pieces.append((run.groups, scramble(scramble(of_keys) ^ of_partners), run.keys))
        dictionary, codes = CodedKeys.aligned([keys for *_, keys in pieces], self.hasher)
        draws = [Draws(*piece[:2], own) for piece, own in zip(pieces, codes, strict=True)]
        pairs, kept = self._union(parts, draws, size, summed=False)
        return replace(pairs, keys=CodedKeys(dictionary, kept).compact())

    def select(self, group: int) -> Self:
        return replace(super().select(group), keys=self.keys.take(self.rows(group)))

    def beyond(self, known: Hashes, ceiling: int) -> Self:
        """The pairs that a union with that sample needs, as if they were all that there is."""
        if self.ceilings.item() < ceiling:  # the union may need this ceiling too
            return self
        hashes = self.hashes[: self.count_up_to(ceiling)]
        new = np.flatnonzero(~locate(known, hashes)[1])
        if len(new) == len(self.hashes):
            return self
        bounds, keys = np.array([0, len(new)]), self.keys.take(new).compact()
        return replace(self, bounds=bounds, hashes=hashes[new], ceilings=NO_CEILING, keys=keys)

    @cached_property
    def owners(self) -> Owners:
        """Of an array of one group."""
        codes = np.sort(self.keys.codes.astype(np.uint32))
        starts = np.flatnonzero(run_starts(codes))
        counts = np.diff(starts, append=len(codes)).astype(np.uint32)
        return Owners(CodedKeys(self.keys.dictionary, codes[starts]), counts, np.sort(counts))

    def write(self, writer: Writer) -> None:
        super().write(writer)
        writer.names(self.keys.dictionary.names)
        writer.numbers(self.keys.codes)

    def read(self, reader: Reader, size: int) -> Self:
        pairs, names = super().read(reader, size), reader.names()
        codes = reader.integers(len(pairs.hashes), len(names) - 1)
        return replace(pairs, keys=CodedKeys(Dictionary(names), narrowed(codes)))
