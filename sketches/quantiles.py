"""DDSketch (Masson, Rim and Lee, 2019): which number stands at this rank?

Numbers are counted in buckets whose edges grow by the factor (1 + error) / (1 - error), so every
quantile is within `error` of the true one, relative to it. Negative numbers have buckets of their
own, and so has zero. Only buckets in use are kept. Should they pass `capacity`, neighbours are
joined in pairs throughout, as in UDDSketch (Epicoco and others, 2020): the error about doubles,
and is still known. The state depends only on the numbers, never on their order or on merges.
"""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sketches.arrays import Array, narrowed, plain_number, renumbered
from sketches.codec import Reader, SketchCode, Writer, require
from sketches.grouped import (
    ONE_EMPTY_GROUP,
    BufferedSketch,
    MergeInputs,
    NewRows,
    SketchArray,
    concatenated,
    reduce_by_group,
)
from sketches.inputs import (
    Weights,
    finite_numbers,
    fraction,
    real_weight,
    real_weights,
    require_quantile,
    whole_number,
)

_LEAST_ERROR = 1e-6
_LEAST_CAPACITY = 16
# By default the buckets can span a ratio of e^80, which is 34 powers of ten, without a gap.
_DEFAULT_SPAN = 80
# Bucket i holds the magnitudes in (gamma^(i-1), gamma^i]. It is numbered i + _BIAS, which is
# above 0 for every float64, with the sign of its numbers. Each join halves both terms.
_BIAS = 2**30
_MOST_JOINS = 30
_ZERO = 2 * _BIAS
"""This is added to the signed number, so that buckets are stored and sorted as unsigned ones."""
_LARGEST_LOG = math.log(sys.float_info.max)


@dataclass(frozen=True, eq=False)
class Histograms(SketchArray):
    """This array holds each group's buckets, ascending, with the weight in each."""

    _PER_ROW = ("buckets", "counts")
    _PER_GROUP = ("joins", "least", "greatest")

    log_gamma: float
    capacity: int
    buckets: Array
    counts: Array
    joins: Array
    """This says how often each group's buckets have been joined in pairs."""
    least: Array
    greatest: Array

    @classmethod
    def empty(cls, log_gamma: float, capacity: int) -> Self:
        none, joins, far = np.empty(0, np.uint32), np.zeros(1, np.intp), np.array([np.inf])
        return cls(ONE_EMPTY_GROUP, log_gamma, capacity, none, none, joins, far, -far)

    @property
    def nbytes(self) -> int:
        return self.buckets.nbytes + self.counts.nbytes

    def merge(self, inputs: MergeInputs[Self], size: int, new: NewRows | None = None) -> Self:
        """Adds up each group's buckets, and joins neighbours until at most `capacity` are left."""
        joins = reduce_by_group(
            np.maximum, 0, size, ((groups, array.joins) for array, groups in inputs)
        )
        lows = [(groups, array.least) for array, groups in inputs]
        highs = [(groups, array.greatest) for array, groups in inputs]
        pieces = [(np.empty(0, np.intp),) * 3]
        for source in inputs:
            array = source.array
            behind = np.repeat(joins[source.groups] - array.joins, np.diff(array.bounds))
            pieces.append((source.row_groups(), _after_joins(array.buckets, behind), array.counts))
        if new is not None:
            if new.weights is not None:  # a number of no weight is not the least or the greatest
                new = new.take(np.flatnonzero(new.weights))
            buckets = _after_joins(self._buckets_of(new.keys), joins[new.groups])
            pieces.append((new.groups, buckets, new.amounts()))
            lows.append((new.groups, new.keys))
            highs.append((new.groups, new.keys))
        groups, buckets, counts = concatenated(pieces)
        # Each turn adds up equal buckets, and joins those of the groups that still have too many.
        while True:
            low = int(buckets.min(initial=2 * _ZERO))
            width = int(buckets.max(initial=low)) - low + 1
            cells, places = renumbered(groups * width + (buckets - low), size * width)
            groups, buckets = np.divmod(cells, width)
            buckets, counts = buckets + low, np.bincount(places, counts)
            bounds = groups.searchsorted(np.arange(size + 1))
            if not (full := np.diff(bounds) > self.capacity).any():
                break
            joins += full
            buckets = _after_joins(buckets, full[groups])
        return replace(
            self,
            bounds=bounds,
            buckets=buckets.astype(np.uint32),
            counts=narrowed(counts),
            joins=joins,
            # Adding 0.0 turns -0.0 into 0.0, so that equal numbers are stored as equal bytes.
            least=reduce_by_group(np.minimum, np.inf, size, lows) + 0.0,
            greatest=reduce_by_group(np.maximum, -np.inf, size, highs) + 0.0,
        )

    def _buckets_of(self, numbers: Array) -> Array:
        """Returns the bucket of each number, before any joins."""
        logs = np.log(np.abs(numbers), out=np.zeros(len(numbers)), where=numbers != 0)
        signed = (np.ceil(logs / self.log_gamma) + _BIAS) * np.sign(numbers)
        return np.asarray(signed + _ZERO, np.int64)

    def number_at(self, row: int) -> float:
        """Returns the number that stands for a bucket with the least relative error.

        The array must have one group.
        """
        signed, joins = self.buckets.item(row) - _ZERO, self.joins.item()
        if not signed:
            return 0.0
        log_gamma = self.log_gamma * 2**joins
        log_lower_edge = (abs(signed) - (_BIAS >> joins) - 1) * log_gamma
        log = log_lower_edge + math.log(2 / (1 + math.exp(-log_gamma)))
        return math.copysign(math.exp(min(log, _LARGEST_LOG)), signed)

    def write(self, writer: Writer) -> None:
        writer.numbers(self.joins)
        writer.raw(np.concatenate([self.least, self.greatest]).astype("<f8").tobytes())
        writer.grouped(self.buckets, self.bounds)
        writer.numbers(self.counts)

    def read(self, reader: Reader, size: int) -> Self:
        joins = reader.integers(size, _MOST_JOINS).astype(np.intp)
        least, greatest = np.frombuffer(reader.raw(16 * size), "<f8").reshape(2, size)
        buckets, bounds = reader.grouped(size, 2 * _ZERO - 1)
        counts, sizes = reader.numbers(len(buckets)), np.diff(bounds)
        require((sizes <= self.capacity).all(), "it holds more buckets than its capacity")
        ordered = np.isfinite(least) & np.isfinite(greatest) & (least <= greatest)
        unset = (least == np.inf) & (greatest == -np.inf)
        require(np.where(sizes > 0, ordered, unset).all(), "its extremes are impossible")
        return replace(
            self,
            bounds=bounds,
            buckets=buckets.astype(np.uint32),
            counts=counts,
            joins=joins,
            least=least,
            greatest=greatest,
        )


def _after_joins(buckets: Array, times: Array) -> Array:
    """Returns where each bucket is after neighbours have been joined that many times."""
    buckets = buckets.astype(np.int64, copy=False)
    if not times.any():
        return buckets
    signed = buckets - _ZERO
    return np.asarray(np.sign(signed) * -(-np.abs(signed) >> times) + _ZERO)


class DDSketch(BufferedSketch[Histograms]):
    """A DDSketch gives quantiles from at most `capacity` buckets, by default 40 / error."""

    _CODE = SketchCode.DDSketch

    def __init__(self, error: float = 0.01, capacity: int | None = None) -> None:
        self._error = error = fraction("error", error, _LEAST_ERROR)
        if capacity is None:
            capacity = round(_DEFAULT_SPAN / (2 * error))
        self.capacity = whole_number("capacity", capacity, _LEAST_CAPACITY, 2**32)
        self._restart(Histograms.empty(2 * math.atanh(error), self.capacity))

    def add(self, number: float, weight: float = 1) -> None:
        if type(number) is not float or not math.isfinite(number):
            number = finite_numbers([number]).item()
        self._add_row(number, real_weight(weight))

    def add_many(self, numbers: Iterable[float], weights: Weights | None = None) -> None:
        values = finite_numbers(numbers)
        self._add_columns(values, real_weights(weights, len(values)))

    def quantile(self, q: float) -> float:
        """Returns the least number that has at least the share `q` of the weight at or below it."""
        return self.quantiles([q])[0]

    def quantiles(self, qs: Iterable[float]) -> list[float]:
        """Returns the `quantile` for each share. Those at 0 and 1 are exact."""
        histogram = self.as_array()
        answers: list[float] = []
        if not len(histogram.counts):
            raise ValueError("an empty sketch has no quantiles")
        running = np.cumsum(histogram.counts, dtype=np.float64)
        least, greatest = histogram.least.item(), histogram.greatest.item()
        for q in qs:
            require_quantile(q)
            # Without the allowance, 0.07 of 100 would round to just past the seventh number.
            row = int(running.searchsorted(q * running[-1] * (1 - sys.float_info.epsilon)))
            extremes: dict[float, float] = {0: least, 1: greatest}
            number = extremes.get(q, histogram.number_at(row))
            answers.append(min(max(number, least), greatest))
        return answers

    @property
    def error(self) -> float:
        """Returns the present guarantee, which is as it was set unless buckets were joined."""
        histogram = self.as_array()
        joins = histogram.joins.item()
        return math.tanh(histogram.log_gamma * 2**joins / 2) if joins else self._error

    @property
    def total(self) -> float:
        return plain_number(float(self.as_array().counts.sum(dtype=np.float64)))

    def _merge_settings(self) -> dict[str, object]:
        return {"error": self._error, "capacity": self.capacity}

    def _write(self, writer: Writer) -> None:
        writer.real(self._error)
        writer.uint(self.capacity)
        self.as_array().write(writer)

    @classmethod
    def _read(cls, reader: Reader, secret: bytes | None) -> Self:
        sketch = cls(reader.real(), reader.uint())
        return sketch.with_array(sketch.as_array().read(reader, 1))
