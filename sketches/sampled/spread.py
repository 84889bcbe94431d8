"""Spread: which keys have the most distinct partners?

This is the one-level filter for superspreaders (Venkataraman, Song, Gibbons and Blum, 2005), with
a sampling rate that falls so as to keep `capacity` distinct pairs. Up to that many it is exact.
Past it, a key with s sampled pairs has a relative standard error of at most 1 / sqrt(s).

Bytes: capacity, hasher, the sample, the keys, then each pair's key as an index.
"""

import math
from array import array
from collections.abc import Iterable
from typing import Self

import numpy as np

from sketches.arguments import whole_number
from sketches.arrays import locate
from sketches.codec import Kind, Reader, Writer
from sketches.hashing import Hasher, scramble
from sketches.keys import Item, Key, as_list, key_of, name_of, names_of
from sketches.sampled.pairs import NO_PAIRS, Pairs
from sketches.sampled.threshold import MAX_CAPACITY
from sketches.sketch import Sketch

# Among many light keys, some get a few samples by luck alone.
MIN_SAMPLES = 10
_Z_99 = 2.3264
_BYTES_PER_LOOSE_PAIR = 65


class SpreadSketch(Sketch):
    _KIND = Kind.SpreadSketch

    def __init__(
        self, capacity: int = 65536, *, seed: int = 0, secret: bytes | None = None
    ) -> None:
        self.capacity = whole_number("capacity", capacity, 1, MAX_CAPACITY)
        self.hasher = Hasher(seed, secret)
        self._restart(NO_PAIRS)

    def add(self, key: Key, partner: Key) -> None:
        pair = scramble(scramble(self.hasher.hash(key)) ^ self.hasher.hash(partner))
        if pair <= self._pairs.sample.ceiling:
            self._loose_hashes.append(pair)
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
            self._loose_names += names_of(map(batch.__getitem__, fresh.tolist()))
            self._after_adding()

    def top(self, k: int = 10) -> list[Item]:
        """Up to `k` keys by falling estimate, then by key. None is below `floor`."""
        pairs = self._settled()
        named = np.flatnonzero(pairs.counts >= (1 if pairs.sample.exact else MIN_SAMPLES))
        order = np.argsort(-pairs.counts[named], kind="stable")[: whole_number("k", k, 0)]
        return [
            spread_of(pairs.names[index], pairs.counts.item(index), pairs.sample.rate)
            for index in named[order].tolist()
        ]

    def bounds(self, key: Key) -> Item:
        """Any key's estimate, and a lower bound that holds at 99% confidence."""
        name, pairs = name_of(key), self._settled()
        index = pairs.names.find(name)
        return spread_of(name, 0 if index is None else pairs.counts.item(index), pairs.sample.rate)

    @property
    def floor(self) -> int:
        """The smallest spread that `top` can name at present; 1 while exact."""
        sample = self._settled().sample
        return 1 if sample.exact else round(MIN_SAMPLES / sample.rate)

    @property
    def nbytes(self) -> int:
        names = self._loose_names
        return self._pairs.nbytes + _BYTES_PER_LOOSE_PAIR * len(names) + sum(map(len, names))

    def _restart(self, pairs: Pairs) -> None:
        self._pairs = pairs
        self._view: Pairs | None = pairs
        self._loose_hashes = array("Q")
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
        hashes = np.frombuffer(b"".join(part._loose_hashes for part in parts), np.uint64)
        names = [name for part in parts for name in part._loose_names]
        return Pairs.union([part._pairs for part in parts], hashes, names, self.capacity)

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
        sketch._restart(Pairs.read(reader, sketch.capacity))
        return sketch


def spread_of(name: str, samples: int, rate: float) -> Item:
    if not samples:
        return Item(key_of(name), 0, 0)
    # Wilson and Hilferty's limit for a Poisson mean, narrowed for the share that was sampled.
    poisson_limit = samples * (1 - 1 / (9 * samples) - _Z_99 / (3 * math.sqrt(samples))) ** 3
    margin = (samples - poisson_limit) * math.sqrt(1 - rate)
    return Item(key_of(name), round(samples / rate), max(samples, int((samples - margin) / rate)))
