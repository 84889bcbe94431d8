"""Mergeable, serializable sketches of streams, built for batches. See docs/sketches.md."""

from sketches.bloom import BloomFilter
from sketches.countmin import CountMinSketch, RangeSketch, Reading, Update
from sketches.distinct import HyperLogLog, LinearCounter, LogLog
from sketches.duplicates import DuplicateSketch
from sketches.frequent import FrequencySketch, HeavyHitters
from sketches.hashing import Hasher
from sketches.indexers import (
    ComponentIndexer,
    DigitIndexer,
    DocumentIndexer,
    Indexer,
    IntegerIndexer,
    MaskIndexer,
)
from sketches.inputs import Item, Key
from sketches.quantiles import DDSketch
from sketches.sketch import Sketch
from sketches.spread import SpreadSketch

__all__ = [
    "BloomFilter",
    "ComponentIndexer",
    "CountMinSketch",
    "DDSketch",
    "DigitIndexer",
    "DocumentIndexer",
    "DuplicateSketch",
    "FrequencySketch",
    "Hasher",
    "HeavyHitters",
    "HyperLogLog",
    "Indexer",
    "IntegerIndexer",
    "Item",
    "Key",
    "LinearCounter",
    "LogLog",
    "MaskIndexer",
    "RangeSketch",
    "Reading",
    "Sketch",
    "SpreadSketch",
    "Update",
]
