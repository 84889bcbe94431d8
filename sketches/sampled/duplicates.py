"""Duplicates: what share of records repeat an earlier id?

Ids are sampled by hash and counted exactly (distinct sampling; Gibbons, 2001), so a repeat is
never invented. A sample alone would miss a flood of one id or be swamped by it. So the most
repeated ids, sampled or not, are also tracked; their known repeats count in full, and the sample
speaks only for the remaining records. Up to `capacity` distinct ids the ratio is exact.

Bytes: capacity, hasher, total, the sample and its counts, then the most repeated ids.
"""

import copy
import math
from array import array
from collections.abc import Sequence
from typing import Self

import numpy as np

from sketches.arguments import whole_number
from sketches.arrays import Hashes
from sketches.codec import Kind, Reader, Writer
from sketches.hashing import Hasher
from sketches.keys import Key
from sketches.sampled.repeats import NO_REPEATS, Repeats
from sketches.sampled.threshold import MAX_CAPACITY, Sample
from sketches.sketch import HashSketch


class DuplicateSketch(HashSketch):
    _KIND = Kind.DuplicateSketch

    def __init__(
        self, capacity: int = 65536, *, seed: int = 0, secret: bytes | None = None
    ) -> None:
        self.capacity = whole_number("capacity", capacity, 1, MAX_CAPACITY)
        self.hasher = Hasher(seed, secret)
        self.total = 0
        self._restart(NO_REPEATS)

    def add(self, key: Key) -> None:
        self._add_hashes(np.array([self.hasher.hash(key)], np.uint64))

    def ratio(self) -> float:
        """From 0 to 1, and exactly 0 when no id came twice."""
        certain, counts = self._settled().split()
        if not len(counts):
            return 0.0
        sampled = float(counts.sum())
        inferred = (sampled - len(counts)) * ((self.total - certain) / sampled)
        return (certain + inferred) / self.total

    @property
    def standard_error(self) -> float:
        """Of `ratio`, in the same unit (not relative to it); 0 while exact."""
        repeats = self._settled()
        if repeats.sample.exact:
            return 0.0
        certain, counts = repeats.split()
        # A sample with no repeat in it proves no certainty, so allow for having missed one.
        scatter = max(float(np.square(1 - counts / counts.mean()).sum()), 1)
        within_rest = math.sqrt(scatter * (1 - repeats.sample.rate)) / float(counts.sum())
        return within_rest * (1 - certain / self.total)

    @property
    def nbytes(self) -> int:
        return self._repeats.nbytes + self._loose.itemsize * len(self._loose)

    @classmethod
    def thinned(cls, series: Sequence[Self]) -> list[Self]:
        """Each sampled no more densely than the later ones together, and not to be stored.

        The merge of the last n is as before.
        """
        later = Sample.unions_after([s._settled().sample for s in series], series[0].capacity)
        return list(map(cls._up_to, series[::-1], (sample.ceiling for sample in later)))[::-1]

    def _up_to(self, ceiling: int) -> Self:
        thinner = copy.copy(self)
        thinner._restart(self._settled().up_to(ceiling))
        return thinner

    def _restart(self, repeats: Repeats) -> None:
        self._repeats = repeats
        self._view: Repeats | None = repeats
        self._loose = array("Q")

    def _add_hashes(self, hashes: Hashes) -> None:
        # Settling at a fixed length makes the result independent of how records were batched.
        limit = max(self.capacity, 4096)
        self.total += len(hashes)
        while len(hashes):
            room = limit - len(self._loose)
            self._loose.frombytes(hashes[:room].tobytes())
            self._view, hashes = None, hashes[room:]
            if len(self._loose) == limit:
                self._restart(self._settled())

    def _settled(self) -> Repeats:
        if self._view is None:
            self._view = self._union([self])
        return self._view

    def _union(self, parts: list[Self]) -> Repeats:
        loose = Repeats.of(np.frombuffer(b"".join(part._loose for part in parts), np.uint64))
        return Repeats.union([*(part._repeats for part in parts), loose], self.capacity)

    def _shape(self) -> dict[str, object]:
        return {"capacity": self.capacity, **self.hasher.shape()}

    def _merge(self, others: list[Self]) -> None:
        self._restart(self._union([self, *others]))
        self.total += sum(other.total for other in others)

    def _detach(self) -> None:
        self._restart(self._settled())

    def _write(self, writer: Writer) -> None:
        writer.uint(self.capacity)
        self.hasher.write(writer)
        writer.uint(self.total)
        self._settled().write(writer)

    @classmethod
    def _read(cls, reader: Reader, secret: bytes | None) -> Self:
        sketch = cls(reader.uint())
        sketch.hasher = Hasher.read(reader, secret)
        sketch.total = reader.uint()
        sketch._restart(Repeats.read(reader, sketch.capacity, sketch.total))
        return sketch
