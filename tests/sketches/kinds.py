"""Every form of sketch, small enough that a few dozen keys take it past its exact phase."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sketches import (
    BloomFilter,
    ComponentIndexer,
    CountMinSketch,
    DDSketch,
    DigitIndexer,
    DocumentIndexer,
    DuplicateSketch,
    FrequencySketch,
    HeavyHitters,
    HyperLogLog,
    IntegerIndexer,
    LinearCounter,
    LogLog,
    MaskIndexer,
    RangeSketch,
    SpreadSketch,
)

SECRET = b"an example secret"


def utf8(key):
    return key.encode() if isinstance(key, str) else key


def keys(count, prefix="key"):
    return [f"{prefix}-{number}" for number in range(count)]


def resealed(data):
    """The bytes with a checksum that fits, so that the checks behind it are reached."""
    return bytes(data[:-4]) + zlib.crc32(data[:-4]).to_bytes(4, "little")


@dataclass(frozen=True)
class Form:
    name: str
    empty: Callable
    ask: Callable
    arguments: Callable = lambda key: (key,)
    merges_exactly: bool = True
    secret: bytes | None = None

    def feed(self, sketch, batch):
        columns = list(zip(*map(self.arguments, batch), strict=True))
        sketch.add_many(*(columns or [[] for _ in self.arguments("")]))
        return sketch

    def of(self, batch):
        return self.feed(self.empty(), batch)

    @cached_property
    def kind(self):
        return type(self.empty())

    def load(self, data):
        return self.kind.from_bytes(data, self.secret)


def _counts(sketch):
    return sketch.total, sketch.estimate("key-1"), sketch.estimate(b"\xff")


def _top(sketch):
    return sketch.total, sketch.error, sketch.top(5), sketch.bounds("key-1")


def _estimate(sketch):
    return sketch.estimate()


def _number(key):
    return (zlib.crc32(utf8(key)),)


def _family(name, indexer, arguments):
    return Form(
        f"count-min-{name}",
        lambda: CountMinSketch.with_indexer(indexer),
        lambda sketch: sketch.read(*arguments("key-1")),
        arguments,
    )


FORMS = [
    Form("count-min", lambda: CountMinSketch(64, 3, seed=7), _counts),
    Form("count-min-keyed", lambda: CountMinSketch(64, 3, secret=SECRET), _counts, secret=SECRET),
    Form("count-min-3-bit", lambda: CountMinSketch(64, 3, counter_bits=3), _counts),
    Form("count-min-sparse", lambda: CountMinSketch(2**40, 2, counter_bits=64), _counts),
    Form(
        "count-min-conservative",
        lambda: CountMinSketch(64, 3, conservative=True),
        _counts,
        merges_exactly=False,
    ),
    _family("integers", IntegerIndexer(64, 3, seed=7), _number),
    _family("digits", DigitIndexer.for_chunks(32, 8), _number),
    _family("masks", MaskIndexer.random(32, 5, 3, seed=7), _number),
    _family(
        "components",
        ComponentIndexer.random(4, 2, 256, seed=7),
        lambda key: (list(_number(key)[0].to_bytes(4)),),
    ),
    _family(
        "documents",
        DocumentIndexer({"key": 0.5, "1": 1, "2": 2.25}, 4),
        lambda key: (key,),
    ),
    Form("loglog", lambda: LogLog(7, seed=7), _estimate),
    Form("linear", lambda: LinearCounter(500, seed=7), _estimate),
    Form(
        "range",
        lambda: RangeSketch(9, 0.25, 0.75, seed=7),
        lambda sketch: (sketch.estimate_range(3, 300), sketch.total and sketch.quantile(0.5)),
        lambda key: (_number(key)[0] % 512,),
    ),
    Form("heavy-hitters", lambda: HeavyHitters(8), _top, merges_exactly=False),
    Form("frequency", lambda: FrequencySketch(0.125, 0.9, seed=7), _top, merges_exactly=False),
    Form("hyperloglog", lambda: HyperLogLog(7, seed=2**64 - 1), _estimate),
    Form(
        "bloom",
        lambda: BloomFilter(100, seed=7),
        lambda sketch: (sketch.estimate(), sketch.current_false_positive_rate, "key-1" in sketch),
    ),
    Form(
        "spread",
        lambda: SpreadSketch(16, seed=7),
        lambda sketch: (sketch.top(5), sketch.floor, sketch.bounds("k")),
        arguments=lambda key: (utf8(key)[:1], key),
    ),
    Form(
        "duplicates",
        lambda: DuplicateSketch(16, seed=7),
        lambda sketch: (sketch.total, sketch.ratio(), sketch.standard_error),
        merges_exactly=False,
    ),
    Form(
        "ddsketch",
        lambda: DDSketch(0.05, 16),
        lambda sketch: (sketch.total, sketch.error, sketch.total and sketch.quantiles([0, 0.5])),
        lambda key: ((_number(key)[0] % 1000 - 100) / 8,),
    ),
]


def zipf(records, population, skew, seed=0):
    weights = np.arange(1, population + 1) ** -float(skew)
    ranks = np.random.default_rng(seed).choice(population, records, p=weights / weights.sum())
    return [f"key-{rank}" for rank in ranks.tolist()]


def uuids(count):
    digits = np.random.default_rng(0).bytes(16 * count).hex()
    plain = (digits[start : start + 32] for start in range(0, len(digits), 32))
    return [f"{u[:8]}-{u[8:12]}-4{u[13:16]}-8{u[17:20]}-{u[20:]}" for u in plain]


def filled(sketch, *columns):
    sketch.add_many(*columns)
    return sketch


def through_panes(empty, count, *columns):
    """Sketch the stream in `count` pieces, store and load each, and merge them."""
    merged, size = empty(), -(-len(columns[0]) // count)
    panes = [
        filled(empty(), *(column[start : start + size] for column in columns)).to_bytes()
        for start in range(0, len(columns[0]), size)
    ]
    merged.merge_many(map(type(merged).from_bytes, panes))
    return merged
