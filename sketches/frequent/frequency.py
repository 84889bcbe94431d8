"""Heavy hitters backed by a Count-Min: the top keys, and tight bounds for every other key.

The Count-Min takes only what the cuts evict. So it does not exist while the summary is exact,
and heavy keys add no noise to it. A key's weight is at most what the
summary has seen of it plus the Count-Min's estimate, and the lesser of that and the summary's own
upper bound is reported. The bounds differ by at most epsilon times the total.

Bytes: epsilon, confidence, capacity, hasher, then the summary, with its Count-Min if inexact.
"""

import math
from dataclasses import replace
from typing import Self

from sketches.arguments import fraction, whole_number
from sketches.codec import Kind, Reader, Writer, require
from sketches.countmin.indexer import HashIndexer
from sketches.countmin.sketch import CountMinSketch, dimensions
from sketches.frequent.heavy_hitters import MAX_CAPACITY, HeavyHitters
from sketches.frequent.summaries import Summaries
from sketches.hashing import Hasher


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
        self.capacity = max(asked, math.ceil(1 / self.epsilon))
        self._restart(Summaries.empty(self.capacity, self._indexer()))

    def _indexer(self) -> HashIndexer:
        return HashIndexer(self.width, self.depth, self.hasher)

    def _shape(self) -> dict[str, object]:
        sizes = {"capacity": self.capacity, "width": self.width, "depth": self.depth}
        return {**sizes, **self.hasher.shape()}

    def _write(self, writer: Writer) -> None:
        writer.real(self.epsilon)
        writer.real(self.confidence)
        writer.uint(self.capacity)
        self.hasher.write(writer)
        self.as_array().in_key_order().write(writer)

    @classmethod
    def _read(cls, reader: Reader, secret: bytes | None) -> Self:
        sizes = reader.real(), reader.real(), reader.uint()
        sketch = cls(*sizes, seed=Hasher.read(reader, secret).seed, secret=secret)
        if reader.version > 1:
            return sketch.with_array(sketch.as_array().read(reader, 1))
        summary = sketch.as_array().read_version_1(reader)
        if summary.floors.any():
            evicted = CountMinSketch._read(reader, secret)
            expected = CountMinSketch.with_indexer(sketch._indexer())._shape()
            require(evicted._shape() == expected, "its Count-Min has the wrong shape")
            summary = replace(summary, evicted={0: evicted})
        return sketch.with_array(summary)
