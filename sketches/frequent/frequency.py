"""Heavy hitters backed by a Count-Min: the top keys, and tight bounds for every other key.

The Count-Min takes only what the cuts evict. So it does not exist while the summary is exact, no
key is hashed before then, and heavy keys add no noise to it. A key's weight is at most what the
summary has seen of it plus the Count-Min's estimate, and the lesser of that and the summary's own
upper bound is reported. The bounds differ by at most epsilon times the total.

Bytes: epsilon, confidence, capacity, hasher, total, the summary, then the Count-Min if inexact.
"""

import math
from dataclasses import replace
from itertools import compress
from typing import Self

import numpy as np

from sketches.arguments import fraction, whole_number
from sketches.arrays import Array
from sketches.codec import Kind, Reader, Writer, require
from sketches.countmin.indexer import HashIndexer
from sketches.countmin.sketch import CountMinSketch, dimensions
from sketches.frequent.heavy_hitters import MAX_CAPACITY, HeavyHitters
from sketches.frequent.summary import Summary
from sketches.frequent.tally import Tally
from sketches.hashing import Hasher
from sketches.keys import keys_of, names_of
from sketches.packed import Counts

# A cut takes time in proportion to the capacity, which a shorter run would not win back.
_PACKED_RUN = 4


class FrequencySketch(HeavyHitters):
    """`capacity` is how many keys are held by name; it is raised to 1 / epsilon if below that."""

    _KIND = Kind.FrequencySketch

    def __init__(
        self,
        epsilon: float = 0.001,
        confidence: float = 0.99,
        capacity: int | None = None,
        *,
        seed: int = 0,
        secret: bytes | None = None,
    ) -> None:
        self.epsilon = fraction("epsilon", epsilon, 1 / MAX_CAPACITY)
        self.confidence = fraction("confidence", confidence)
        self.width, self.depth = dimensions(epsilon, confidence)
        self.hasher = Hasher(seed, secret)
        asked = 1 if capacity is None else whole_number("capacity", capacity, 1, MAX_CAPACITY)
        super().__init__(max(asked, math.ceil(1 / self.epsilon)))

    def add_packed(self, keys: Array, weights: Array | None = None) -> None:
        """A long run of keys from `pack`, with weights known to be good, as one cut."""
        counts = Counts.of(keys, weights) if len(keys) >= _PACKED_RUN * self.capacity else None
        if counts is None:
            self.add_many(keys.tolist(), weights)
            return
        # Only keys that can survive the cut, or set its height, become text.
        own = self._tally()
        held = [name.encode(errors="surrogateescape") for name in own.names]
        heavy = counts.heaviest(self.capacity + 1, also=held)
        names = names_of(counts.keys[heavy].tolist())
        tally = own.plus(dict(zip(names, counts.weights[heavy].tolist(), strict=True)))
        summary = self._cut(tally, [self._summary], fill=True)
        if summary.evicted:  # new, so nobody else has it yet
            light = np.flatnonzero(~heavy)
            hashes = self.hasher.hash_packed(counts.keys.take(light))
            summary.evicted.add_hashes(hashes, counts.weights.take(light))
        self._restart(summary)
        self._total += float(counts.weights.sum())

    def _empty_count_min(self) -> CountMinSketch:
        return CountMinSketch.with_indexer(HashIndexer(self.width, self.depth, self.hasher))

    def _evict(self, tally: Tally, kept: Array, sources: list[Summary]) -> CountMinSketch:
        weights = tally.seen.copy()
        weights[kept] = 0
        evicted = self._empty_count_min()
        evicted.merge_many(source.evicted for source in sources if source.evicted)
        gone = weights > 0
        evicted.add_many(keys_of(list(compress(tally.names, gone.tobytes()))), weights[gone])
        return evicted.copy()

    def _shape(self) -> dict[str, object]:
        sizes = {"capacity": self.capacity, "width": self.width, "depth": self.depth}
        return {**sizes, **self.hasher.shape()}

    def _write(self, writer: Writer) -> None:
        writer.real(self.epsilon)
        writer.real(self.confidence)
        writer.uint(self.capacity)
        self.hasher.write(writer)
        self._write_counts(writer)
        if evicted := self._settled().evicted:
            evicted._write(writer)

    @classmethod
    def _read(cls, reader: Reader, secret: bytes | None) -> Self:
        sketch = cls(reader.real(), reader.real(), reader.uint())
        sketch.hasher = Hasher.read(reader, secret)
        sketch._read_counts(reader)
        if sketch._summary.floor:
            evicted = CountMinSketch._read(reader, secret)
            expected = sketch._empty_count_min()._shape()
            require(evicted._shape() == expected, "its Count-Min has the wrong shape")
            sketch._restart(replace(sketch._summary, evicted=evicted))
        return sketch
