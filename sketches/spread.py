"""Spread: which keys have the most distinct partners?

This is the one-level filter for superspreaders (Venkataraman, Song, Gibbons and Blum, 2005), with a
sampling rate that falls so as to keep `capacity` distinct (key, partner) pairs. Up to that many it
is exact. Past it, a key with s sampled pairs has a relative standard error of at most 1 / sqrt(s).
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sketches.arrays import NO_HASHES, Array, Hashes, distinct, locate, narrowed, run_starts
from sketches.codec import Reader, SketchCode, Writer
from sketches.dictionary import NO_KEYS, CodedKeys, Dictionary
from sketches.grouped import (
    ONE_EMPTY_GROUP,
    KeyedArray,
    MergeInputs,
    NewRows,
    concatenated,
    unnamed_rows,
)
from sketches.hashing import Hasher, scramble
from sketches.inputs import BINARY, Item, Key, Keys, key_bytes, key_column, key_of, whole_number
from sketches.sampling import NO_CEILING, Candidates, Samples, SamplingSketch

# Among many light keys, some get a few samples by luck alone.
MIN_SAMPLES = 10
_RISK = 0.01


class _KeyCounts(NamedTuple):
    """Key counts are the distinct keys of a sample, and how many of its pairs each has."""

    keys: CodedKeys
    counts: Array
    ascending_counts: Array

    def rivals(self, samples: int) -> int:
        """Returns how many keys have a fifth of that many samples, and with luck could tie."""
        fifth = np.uint32(-(-samples // 5))
        return len(self.keys) - int(self.ascending_counts.searchsorted(fifth))


@dataclass(frozen=True, eq=False)
class Pairs(Samples, KeyedArray):
    """This array samples the hashes of (key, partner) pairs, and remembers each pair's key."""

    _PER_ROW = ("hashes", "keys")
    _PER_GROUP = ("ceilings", "unnamed")

    @classmethod
    def empty(cls, capacity: int, hasher: Hasher) -> Self:
        return cls(ONE_EMPTY_GROUP, capacity, hasher, NO_HASHES, NO_CEILING, keys=NO_KEYS)

    @property
    def nbytes(self) -> int:
        return self.hashes.nbytes + self.keys.nbytes

    @property
    def ranks(self) -> Array:
        return np.bincount(self.keys.codes)[self.keys.codes] - 1

    def merge(self, inputs: MergeInputs[Self], size: int, new: NewRows | None = None) -> Self:
        """Joins each group's samples of pairs, and keeps the key's name with each that stays."""
        pieces = [
            (source.row_groups(), source.array.hashes, source.array.keys) for source in inputs
        ]
        if new is not None:
            key_hashes = new.keys.hashes(self.hasher)
            pair_hashes = scramble(scramble(key_hashes) ^ new.partners.hashes(self.hasher))
            pieces.append((new.groups, pair_hashes, new.keys))
        dictionary, codes = CodedKeys.aligned([keys for *_, keys in pieces], self.hasher)
        candidates = [Candidates(*piece[:2], own) for piece, own in zip(pieces, codes, strict=True)]
        if unnamed := unnamed_rows(inputs):
            # An unnamed pair joins the sample once its key has come again, and brought the name.
            in_use = distinct(*codes)
            in_use = in_use[np.argsort(dictionary.hashes(self.hasher)[in_use])]
            named = dictionary.hashes(self.hasher)[in_use]
            for group, rows in unnamed.items():
                key_hashes, hashes = concatenated(rows)
                places, found = locate(named, key_hashes)
                groups = np.full(np.count_nonzero(found), group, np.min_scalar_type(size))
                candidates.append(Candidates(groups, hashes[found], in_use[places[found]]))
        pairs, kept = self._union(inputs, candidates, size, summed=False)
        return replace(pairs, keys=CodedKeys(dictionary, kept).compact(), unnamed=unnamed)

    def count_unnamed(self, key: bytes) -> int:
        """Returns how many sampled pairs a key has among the unnamed rows of one group."""
        own = np.uint64(self.hasher.hash(key))
        hashes = (hashes[key_hashes == own] for key_hashes, hashes in self.unnamed.get(0, ()))
        return sum(int((each <= self.ceilings).sum()) for each in hashes)

    def beyond(self, known: Hashes, ceiling: int) -> Self:
        """Returns the pairs up to `ceiling` that are not `known`, as a sample with no ceiling."""
        if self.ceilings.item() < ceiling:  # the union may need this ceiling too
            return self
        hashes = self.hashes[: self.count_up_to(ceiling)]
        new = np.flatnonzero(~locate(known, hashes)[1])
        if len(new) == len(self.hashes):
            return self
        bounds, keys = np.array([0, len(new)]), self.keys.take(new).compact()
        return replace(self, bounds=bounds, hashes=hashes[new], ceilings=NO_CEILING, keys=keys)

    @cached_property
    def key_counts(self) -> _KeyCounts:
        """Returns the number of sampled pairs of each key, for an array of one group."""
        codes = np.sort(self.keys.codes.astype(np.uint32))
        starts = np.flatnonzero(run_starts(codes))
        counts = np.diff(starts, append=len(codes)).astype(np.uint32)
        return _KeyCounts(CodedKeys(self.keys.dictionary, codes[starts]), counts, np.sort(counts))

    def canonical(self) -> Self:
        return replace(self, keys=self.keys.in_key_order())

    def write(self, writer: Writer) -> None:
        super().write(writer)
        writer.names(self.keys.dictionary.names)
        writer.numbers(self.keys.codes)

    def read(self, reader: Reader, size: int) -> Self:
        pairs, names = super().read(reader, size), reader.names()
        codes = reader.integers(len(pairs.hashes), len(names) - 1)
        return replace(pairs, keys=CodedKeys(Dictionary(names), narrowed(codes)))


class SpreadSketch(SamplingSketch[Pairs]):
    """A spread sketch estimates each key's number of distinct partners from a sample of pairs."""

    _CODE = SketchCode.SpreadSketch
    _SAMPLES = Pairs

    def add(self, key: Key | int, partner: Key | int) -> None:
        self._add_row(key_bytes(key), partner=key_bytes(partner))

    def add_many(self, keys: Keys, partners: Keys) -> None:
        column, others = key_column(keys), key_column(partners)
        if len(column) != len(others):
            raise ValueError(
                f"expected one partner for each of {len(column)} keys, found {len(others)}"
            )
        self._add_columns(column, partners=others)

    def top(self, k: int = 10) -> list[Item]:
        """Returns up to `k` keys by falling estimate, then by key. None is below `floor`."""
        k, pairs = whole_number("k", k, 0), self.as_array()
        keys, counts, _ = pairs.key_counts
        named = np.flatnonzero(counts >= (1 if pairs.exact else MIN_SAMPLES))
        leading = keys.take(named).leading(k, counts[named])
        return [self._item(key, counts.item(named[row])) for key, row in leading]

    def bounds(self, key: Key | int) -> Item:
        """Returns any key's estimate, and a lower bound that holds at 99% confidence."""
        data, pairs = key_bytes(key), self.as_array()
        keys, counts, _ = pairs.key_counts
        row = pc.index(keys.column(), pa.scalar(data, BINARY)).as_py()
        return self._item(data, pairs.count_unnamed(data) if row < 0 else counts.item(row))

    @property
    def floor(self) -> int:
        """Returns the smallest spread that `top` can name at present. It is 1 while exact."""
        pairs = self.as_array()
        return 1 if pairs.exact else round(MIN_SAMPLES / pairs.rate)

    def _item(self, key: bytes, samples: int) -> Item:
        pairs = self.as_array()
        return spread_of(key_of(key), samples, pairs.rate, pairs.key_counts.rivals(samples))


def spread_of(key: Key, samples: int, rate: float, rivals: int) -> Item:
    """Returns the estimate and lower bound of a key with this many pairs sampled at `rate`."""
    if not samples:
        return Item(key, 0, 0)
    # The top keys are also the luckiest, so rivals share one risk of a false bound (Bonferroni).
    deviations = NormalDist().inv_cdf(1 - _RISK / max(rivals, 1))
    # Wilson and Hilferty's limit for a Poisson mean, narrowed for the share that was sampled.
    poisson_limit = samples * (1 - 1 / (9 * samples) - deviations / (3 * math.sqrt(samples))) ** 3
    margin = (samples - poisson_limit) * math.sqrt(1 - rate)
    return Item(key, round(samples / rate), max(samples, int((samples - margin) / rate)))
