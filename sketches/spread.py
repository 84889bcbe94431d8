"""Samples of (key, partner) pairs that remember each pair's key."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sketches.arrays import NO_HASHES, Array, Hashes, locate, narrowed, run_starts
from sketches.codec import Reader, SketchCode, Writer
from sketches.dictionary import NO_KEYS, CodedKeys, Dictionary
from sketches.grouped import ONE_EMPTY_GROUP, BufferedSketch, MergeInput, NewRows
from sketches.hashing import Hasher, scramble
from sketches.inputs import BINARY, Item, Key, Keys, key_bytes, key_column, key_of, whole_number
from sketches.sampling import MAX_CAPACITY, NO_CEILING, Candidates, Samples


class _KeyCounts(NamedTuple):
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

    def merge(
        self, parts: Sequence[MergeInput[Self]], size: int, run: NewRows | None = None
    ) -> Self:
        pieces = [(part.row_groups(), part.array.hashes, part.array.keys) for part in parts]
        if run is not None:
            of_keys, of_partners = run.keys.hashes(self.hasher), run.partners.hashes(self.hasher)
            pieces.append((run.groups, scramble(scramble(of_keys) ^ of_partners), run.keys))
        dictionary, codes = CodedKeys.aligned([keys for *_, keys in pieces], self.hasher)
        draws = [Candidates(*piece[:2], own) for piece, own in zip(pieces, codes, strict=True)]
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
    def key_counts(self) -> _KeyCounts:
        """Of an array of one group."""
        codes = np.sort(self.keys.codes.astype(np.uint32))
        starts = np.flatnonzero(run_starts(codes))
        counts = np.diff(starts, append=len(codes)).astype(np.uint32)
        return _KeyCounts(CodedKeys(self.keys.dictionary, codes[starts]), counts, np.sort(counts))

    def write(self, writer: Writer) -> None:
        super().write(writer)
        writer.names(self.keys.dictionary.names)
        writer.numbers(self.keys.codes)

    def read(self, reader: Reader, size: int) -> Self:
        pairs, names = super().read(reader, size), reader.names()
        codes = reader.integers(len(pairs.hashes), len(names) - 1)
        return replace(pairs, keys=CodedKeys(Dictionary(names), narrowed(codes)))


# Spread: which keys have the most distinct partners?
#
# This is the one-level filter for superspreaders (Venkataraman, Song, Gibbons and Blum, 2005), with
# a sampling rate that falls so as to keep `capacity` distinct pairs. Up to that many it is exact.
# Past it, a key with s sampled pairs has a relative standard error of at most 1 / sqrt(s).
#
# Bytes: capacity, hasher, the sample, the keys, then each pair's key as an index.

# Among many light keys, some get a few samples by luck alone.
MIN_SAMPLES = 10
_RISK = 0.01


class SpreadSketch(BufferedSketch[Pairs]):
    _CODE = SketchCode.SpreadSketch

    def __init__(
        self, capacity: int = 65536, *, seed: int = 0, secret: bytes | None = None
    ) -> None:
        self.capacity = whole_number("capacity", capacity, 1, MAX_CAPACITY)
        self.hasher = Hasher(seed, secret)
        self._restart(Pairs.empty(self.capacity, self.hasher))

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
        """Up to `k` keys by falling estimate, then by key. None is below `floor`."""
        k, pairs = whole_number("k", k, 0), self.as_array()
        keys, counts, _ = pairs.key_counts
        named = np.flatnonzero(counts >= (1 if pairs.exact else MIN_SAMPLES))
        rows = named[keys.take(named).leading_rows(k, counts[named])]
        return [self._item(keys[row], counts.item(row)) for row in rows.tolist()]

    def bounds(self, key: Key | int) -> Item:
        """Any key's estimate, and a lower bound that holds at 99% confidence."""
        data, (keys, counts, _) = key_bytes(key), self.as_array().key_counts
        row = pc.index(keys.column(), pa.scalar(data, BINARY)).as_py()
        return self._item(data, 0 if row < 0 else counts.item(row))

    @property
    def floor(self) -> int:
        """The smallest spread that `top` can name at present; 1 while exact."""
        pairs = self.as_array()
        return 1 if pairs.exact else round(MIN_SAMPLES / pairs.rate)

    def beyond(self, known: Self) -> Self:
        """What this adds to `known`. It stands for this sketch only in a merge with that one."""
        sample = known.as_array()
        return self.with_array(self.as_array().beyond(sample.hashes, sample.ceilings.item()))

    @classmethod
    def thinned(cls, series: Sequence[Self]) -> list[Self]:
        """Each with only what it adds to the later ones. The merge of the last n is as before."""
        samples = [sketch.as_array() for sketch in series]
        later = zip(samples[::-1], Pairs.unions_after(samples), strict=True)
        return [series[0].with_array(pairs.beyond(*known)) for pairs, known in later][::-1]

    def _item(self, key: bytes, samples: int) -> Item:
        pairs = self.as_array()
        return spread_of(key_of(key), samples, pairs.rate, pairs.key_counts.rivals(samples))

    def _merge_settings(self) -> dict[str, object]:
        return {"capacity": self.capacity, **self.hasher.merge_settings()}

    def _write(self, writer: Writer) -> None:
        writer.uint(self.capacity)
        self.hasher.write(writer)
        pairs = self.as_array()
        replace(pairs, keys=pairs.keys.in_key_order()).write(writer)

    @classmethod
    def _read(cls, reader: Reader, secret: bytes | None) -> Self:
        sketch = cls(reader.uint(), seed=Hasher.read(reader, secret).seed, secret=secret)
        pairs = sketch.as_array().read(reader, 1)
        pairs.require_full()
        return sketch.with_array(pairs)


def spread_of(key: Key, samples: int, rate: float, rivals: int) -> Item:
    if not samples:
        return Item(key, 0, 0)
    # The top keys are also the luckiest, so rivals share one risk of a false bound (Bonferroni).
    deviations = NormalDist().inv_cdf(1 - _RISK / rivals)
    # Wilson and Hilferty's limit for a Poisson mean, narrowed for the share that was sampled.
    poisson_limit = samples * (1 - 1 / (9 * samples) - deviations / (3 * math.sqrt(samples))) ** 3
    margin = (samples - poisson_limit) * math.sqrt(1 - rate)
    return Item(key, round(samples / rate), max(samples, int((samples - margin) / rate)))
