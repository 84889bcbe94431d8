"""Spread: which keys have the most distinct partners?

This is the one-level filter for superspreaders (Venkataraman, Song, Gibbons and Blum, 2005), with
a sampling rate that falls so as to keep `capacity` distinct pairs. Up to that many it is exact.
Past it, a key with s sampled pairs has a relative standard error of at most 1 / sqrt(s).

Bytes: capacity, hasher, the sample, the keys, then each pair's key as an index.
"""

import copy
import heapq
import math
from array import array
from collections.abc import Iterable, Sequence
from statistics import NormalDist
from typing import Self

import numpy as np

from sketches.arguments import whole_number
from sketches.arrays import locate
from sketches.codec import Kind, Reader, Writer
from sketches.hashing import Hasher, scramble
from sketches.keys import Item, Key, as_list, key_of, name_of, names_of
from sketches.sampled.pairs import NO_PAIRS, Pairs
from sketches.sampled.threshold import MAX_CAPACITY, Sample
from sketches.sketch import Sketch

# Among many light keys, some get a few samples by luck alone.
MIN_SAMPLES = 10
_RISK = 0.01
_BYTES_PER_LOOSE_PAIR = 73


class SpreadSketch(Sketch):
    _KIND = Kind.SpreadSketch

    def __init__(
        self, capacity: int = 65536, *, seed: int = 0, secret: bytes | None = None
    ) -> None:
        self.capacity = whole_number("capacity", capacity, 1, MAX_CAPACITY)
        self.hasher = Hasher(seed, secret)
        self._restart(NO_PAIRS)

    def add(self, key: Key, partner: Key) -> None:
        of_key = self.hasher.hash(key)
        pair = scramble(scramble(of_key) ^ self.hasher.hash(partner))
        if pair <= self._pairs.sample.ceiling:
            self._loose_hashes.append(pair)
            self._loose_keys.append(of_key)
            self._loose_names.append(name_of(key))
            self._after_adding()

    def add_many(self, keys: Iterable[Key], partners: Iterable[Key]) -> None:
        batch = as_list(keys)
        of_keys, of_partners = self.hasher.hash_many(batch), self.hasher.hash_many(partners)
        if len(of_keys) != len(of_partners):
            raise ValueError(
                f"expected one partner for each of {len(of_keys)} keys, found {len(of_partners)}"
            )
        pairs = scramble(scramble(of_keys) ^ of_partners)
        sample = self._pairs.sample
        fresh = np.flatnonzero(pairs <= np.uint64(sample.ceiling))
        fresh = fresh[~locate(sample.hashes, pairs[fresh])[1]]
        if len(fresh):
            self._loose_hashes.frombytes(pairs[fresh].tobytes())
            self._loose_keys.frombytes(of_keys[fresh].tobytes())
            self._loose_names += names_of(map(batch.__getitem__, fresh.tolist()))
            self._after_adding()

    def top(self, k: int = 10) -> list[Item]:
        """Up to `k` keys by falling estimate, then by key. None is below `floor`."""
        k, pairs = whole_number("k", k, 0), self._settled()
        least = 1 if pairs.sample.exact else MIN_SAMPLES
        if 0 < k < len(pairs.counts):
            least = max(least, pairs.ascending_counts[-k])
        named = np.flatnonzero(pairs.counts >= least)
        counts, names = (-pairs.counts[named]).tolist(), pairs.names.select(named).unpack()
        leaders = heapq.nsmallest(k, zip(counts, names, strict=True))
        rate, rivals = pairs.sample.rate, pairs.rivals
        return [spread_of(name, -count, rate, rivals(-count)) for count, name in leaders]

    def bounds(self, key: Key) -> Item:
        """Any key's estimate, and a lower bound that holds at 99% confidence."""
        pairs = self._settled()
        samples = int(pairs.counts[pairs.keys == np.uint64(self.hasher.hash(key))].sum())
        return spread_of(name_of(key), samples, pairs.sample.rate, pairs.rivals(samples))

    @property
    def floor(self) -> int:
        """The smallest spread that `top` can name at present; 1 while exact."""
        sample = self._settled().sample
        return 1 if sample.exact else round(MIN_SAMPLES / sample.rate)

    @property
    def nbytes(self) -> int:
        names = self._loose_names
        return self._pairs.nbytes + _BYTES_PER_LOOSE_PAIR * len(names) + sum(map(len, names))

    def beyond(self, known: Self) -> Self:
        """What this adds to `known`. It stands for this sketch only in a merge with that one."""
        return self._beyond(known._settled().sample)

    @classmethod
    def thinned(cls, series: Sequence[Self]) -> list[Self]:
        """Each with only what it adds to the later ones. The merge of the last n is as before."""
        later = Sample.unions_after([s._settled().sample for s in series], series[0].capacity)
        return list(map(cls._beyond, series[::-1], later))[::-1]

    def _beyond(self, known: Sample) -> Self:
        rest = copy.copy(self)
        rest._restart(self._settled().beyond(known))
        return rest

    def _restart(self, pairs: Pairs) -> None:
        self._pairs = pairs
        self._view: Pairs | None = pairs
        self._loose_hashes, self._loose_keys = array("Q"), array("Q")
        self._loose_names: list[str] = []

    def _after_adding(self) -> None:
        self._view = None
        if len(self._loose_names) > max(len(self._pairs.owners), self.capacity // 4, 1024):
            self._restart(self._settled())

    def _settled(self) -> Pairs:
        if self._view is None:
            self._view = self._union([self])
        return self._view

    def _union(self, parts: list[Self]) -> Pairs:
        loose = [
            Pairs.of(np.array(part._loose_hashes), np.array(part._loose_keys), part._loose_names)
            for part in parts
            if part._loose_names
        ]
        return Pairs.union([*(part._pairs for part in parts), *loose], self.capacity)

    def _shape(self) -> dict[str, object]:
        return {"capacity": self.capacity, **self.hasher.shape()}

    def _merge(self, others: list[Self]) -> None:
        self._restart(self._union([self, *others]))

    def _detach(self) -> None:
        self._restart(self._settled())

    def _write(self, writer: Writer) -> None:
        writer.uint(self.capacity)
        self.hasher.write(writer)
        self._settled().write(writer)

    @classmethod
    def _read(cls, reader: Reader, secret: bytes | None) -> Self:
        sketch = cls(reader.uint())
        sketch.hasher = Hasher.read(reader, secret)
        sketch._restart(Pairs.read(reader, sketch.capacity, sketch.hasher))
        return sketch


def spread_of(name: str, samples: int, rate: float, rivals: int) -> Item:
    if not samples:
        return Item(key_of(name), 0, 0)
    # The top keys are also the luckiest, so rivals share one risk of a false bound (Bonferroni).
    deviations = NormalDist().inv_cdf(1 - _RISK / rivals)
    # Wilson and Hilferty's limit for a Poisson mean, narrowed for the share that was sampled.
    poisson_limit = samples * (1 - 1 / (9 * samples) - deviations / (3 * math.sqrt(samples))) ** 3
    margin = (samples - poisson_limit) * math.sqrt(1 - rate)
    return Item(key_of(name), round(samples / rate), max(samples, int((samples - margin) / rate)))
