"""Mergeable, serializable sketches of streams, built for batches. See docs/sketches.md."""

from sketches.bloom import BloomFilter
from sketches.countmin.sketch import CountMinSketch
from sketches.frequent.frequency import FrequencySketch
from sketches.frequent.heavy_hitters import HeavyHitters
from sketches.hashing import Hasher
from sketches.hyperloglog import HyperLogLog
from sketches.keys import Item, Key
from sketches.sampled.duplicates import DuplicateSketch
from sketches.sampled.spread import SpreadSketch
from sketches.sketch import Sketch

__all__ = [
    "BloomFilter",
    "CountMinSketch",
    "DuplicateSketch",
    "FrequencySketch",
    "Hasher",
    "HeavyHitters",
    "HyperLogLog",
    "Item",
    "Key",
    "Sketch",
    "SpreadSketch",
]
