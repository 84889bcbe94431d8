"""This module predicts a sketch's memory, checkpoint bytes and series, which `check` prints."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import zstandard

from consumer.keys import OTHER
from consumer.records import Rows
from consumer.runtime import DAY, HOUR, MINUTE, SECOND
from consumer.types.base import Size
from consumer.windows.layout import Ring
from consumer.windows.pane import MOST_REPEATS
from consumer.windows.plan import SketchPlan
from consumer.windows.writer import MAX_OPEN_PARTS, is_brief
from sketches.arrays import Array
from sketches.frequent import Summaries
from sketches.grouped import KeyedArray

_GROWTH = 1.2
LEAST_GROWTH_BYTES = 2**21
LEAST_NAME_BYTES = 2**24
"""A ring of grouped panes keeps every name until it takes this much memory."""
LEAST_BLOCK_ROWS = 400_000  # twice what a frequency pane holds by default, so that a block shrinks
LONGEST_LIST = 1000
_USUAL_NAME_BYTES, _USUAL_STORED_NAME_BYTES = 8, 4
_PANE_BYTES, _GROUP_BYTES, _UNNAMED_BYTES = 100, 12, 16
_WINDOW_SERIES = 6
_ANY_WATERMARK = 365 * DAY


def bytes_when_due(bytes_when_thinned: float) -> float:
    """Returns the size at which a ring is thinned again, so that the work follows its growth."""
    return bytes_when_thinned * _GROWTH + LEAST_GROWTH_BYTES


def rivals_of(plan: SketchPlan) -> int:
    """Returns how many keys of a group must beat one for it to lose its name, or 0 if none may."""
    array = plan.aggregator.empty_array
    if not plan.spec.labels or not isinstance(array, KeyedArray):
        return 0
    if isinstance(array, Summaries):
        return array.capacity + 1
    return max(LONGEST_LIST, getattr(plan.aggregator, "top", 0))


@dataclass(frozen=True)
class SketchCost:
    guarantee: str
    memory_bytes: int
    written_bytes_a_day: int
    series: int


@dataclass(frozen=True)
class SketchTraffic:
    """This is what one sketch takes in, judged by a sample. The arrays go by group."""

    rates: Array
    """These are rows a second."""
    rows: Array
    keys: Array
    """The sample had this many distinct keys, or pairs, in its `rows`."""
    growth: Array
    """Distinct keys grow as this power of the rows (Heaps' law)."""
    name_bytes: float = _USUAL_NAME_BYTES
    stored_name_bytes: float = _USUAL_STORED_NAME_BYTES

    @classmethod
    def of_new_keys(cls, rate: float, groups: int) -> Self:
        """Returns traffic that is spread evenly over the groups, and in which no key repeats."""
        return cls(np.full(groups, rate / groups), *np.ones((3, groups)))

    @classmethod
    def like(cls, samples: Iterable[tuple[Rows, float]], max_groups: int) -> Self:
        """Returns traffic like these rows. Beside them is the rate that each row stands for."""
        counts: defaultdict[object, Counter[tuple[Any, Any]]] = defaultdict(Counter)
        rates: defaultdict[object, float] = defaultdict(float)
        for rows, rate in samples:
            keys = rows.keys
            if isinstance(keys, np.ndarray):  # numbers that differ by 2% mostly share a bucket
                keys = np.round(50 * np.log(abs(keys) + 1e-300))
            partners = keys if rows.partners is None else rows.partners
            columns = (column.tolist() for column in (keys, partners, *rows.by))
            for key, partner, *labels in zip(*columns, strict=True):
                counts[tuple(labels)][key, partner] += 1
                rates[tuple(labels)] += rate
        for light in sorted(rates, key=rates.__getitem__)[:-max_groups]:
            counts[OTHER].update(counts.pop(light))
            rates[OTHER] += rates.pop(light)
        groups = [np.array([*counts[group].values()]) for group in rates]
        names = b"".join({key for own in counts.values() for key, _ in own if type(key) is bytes})
        entries = max(sum(map(len, groups)), 1)
        return cls(
            np.array([*rates.values()]),
            np.array([own.sum() for own in groups]),
            np.array([len(own) for own in groups]),
            # The share of keys that came once is how fast the sample was still finding new ones.
            np.array([np.mean(own == 1) for own in groups]),
            len(names) / entries,
            len(zstandard.compress(names, 1)) / entries,
        )

    def keys_in(self, duration: float) -> Array:
        """Returns each group's distinct keys in this many milliseconds."""
        rows = self.rates * duration / SECOND
        keys: Array = np.minimum(rows, self.keys * (rows / self.rows) ** self.growth)
        return keys


def sketch_cost(
    plan: SketchPlan, interval: int, lateness: int, traffic: SketchTraffic
) -> SketchCost:
    """Returns the cost of steady traffic on one instance, with `interval` between checkpoints."""
    aggregator, cost = plan.aggregator, plan.aggregator.cost()
    held = _with_names(plan, cost.memory, traffic.name_bytes - _USUAL_NAME_BYTES)
    stored = _with_names(plan, cost.stored, traffic.stored_name_bytes - _USUAL_STORED_NAME_BYTES)
    thinnable = {each.ring: each for each in plan.layout.thinnable(_ANY_WATERMARK)}

    def pane_bytes(size: Size, duration: float) -> float:
        """Returns the size of a pane with the records of this much time."""
        keys = traffic.keys_in(duration)
        contents = np.minimum(size.full, size.per_record * keys) + _GROUP_BYTES * keys.clip(max=1)
        return float(contents.sum() + _PANE_BYTES * min(keys.sum(), 1))

    def named_bytes(ring: Ring) -> float:
        """Returns the most that a ring's named rows take, which is finite if it drops names."""
        rivals, keys = rivals_of(plan), traffic.keys_in(ring.keep).sum()
        repeats = ring.keep / ring.length * traffic.keys_in(ring.length).sum() - keys
        if not rivals or repeats > MOST_REPEATS * (keys + repeats):
            return math.inf
        named = np.minimum(traffic.keys_in(ring.keep), rivals).sum() + 2 * repeats
        return float(max(LEAST_NAME_BYTES, held.per_record * named) + pane_bytes(held, ring.length))

    def ring_bytes(ring: Ring) -> float:
        """Returns the memory of a ring's panes, halfway between two thinnings."""
        each, segment = pane_bytes(held, ring.length), thinnable.get(ring.name)
        whole, count = ring.pane_count * each, 0
        if segment and whole > (named := named_bytes(ring)):
            return named + (whole - named) * _UNNAMED_BYTES / held.per_record
        block = plan.block_length(ring.name)
        if block / ring.length * traffic.keys_in(ring.length).sum() >= LEAST_BLOCK_ROWS:
            return whole + ring.keep // block * pane_bytes(held, block)
        if segment and plan.is_thinned:
            count = min((segment.stop - segment.start) // ring.length, ring.pane_count)
        if count <= 0:
            return whole
        least = aggregator.thinned_bytes(held, count, each)
        usual = min(count * each, (least + bytes_when_due(least)) / 2)
        return usual * ring.pane_count / count  # older panes stay as they were thinned

    def delta_bytes(duration: float, every: float) -> float:
        """Returns the size of the deltas that one pane stores in `duration`, one per `every`."""
        count, each = duration / every, pane_bytes(stored, every)
        if not plan.is_thinned or aggregator.beyond is None:
            return count * each
        news = stored.per_record * traffic.keys_in(duration).sum() + count * _PANE_BYTES
        return float(min(aggregator.thinned_bytes(stored, count, each), news))

    if plan.is_trail:  # it stores each minute once, and holds an hour of them as stored
        minute = round(pane_bytes(stored, MINUTE))
        return SketchCost("", HOUR // MINUTE * minute, DAY // MINUTE * minute, 0)
    windows, memory, written = list(plan.layout.windows_at(_ANY_WATERMARK)), 0.0, 0.0
    for window in windows:
        # A reader caches two merges of each window, and one of each segment of its lookback.
        for segment in window.panes, window.panes, *window.past:
            ring = next(ring for ring in plan.layout.rings if ring.pane_name == segment.ring)
            memory += min(pane_bytes(held, segment.stop - segment.start), named_bytes(ring))
    for ring in plan.layout.rings:
        length = ring.length
        memory += ring_bytes(ring)
        memory += lateness / length * pane_bytes(stored, length)  # past the watermark
        # Checkpoints and the edges of panes both cut time into parts.
        every = 1 / (1 / interval + 1 / length)
        period = min(length, MAX_OPEN_PARTS * interval)  # then one part replaces the deltas
        written += DAY / period * delta_bytes(period, every)
        if not is_brief(ring, interval):
            memory += delta_bytes(period, interval)
            written += DAY / period * pane_bytes(stored, (period + length) / 2)  # as it fills
    if plan.spec.alerts.by_minute:
        # A trail leaves out the keys that came once, so long names hardly add to it.
        plain = replace(traffic, stored_name_bytes=0)
        trail = sketch_cost(plan.trail(), interval, lateness, plain)
        memory, written = memory + trail.memory_bytes, written + trail.written_bytes_a_day
    series = _series(plan, max(len(traffic.rates), 1), len(windows))
    return SketchCost(cost.guarantee, round(memory), round(written), series)


def _with_names(plan: SketchPlan, size: Size, longer: float) -> Size:
    """Returns the size if the sketch names its keys, and they are this much longer than usual."""
    if plan.aggregator.key_result is None or (more := round(longer)) <= 0:
        return size
    return Size(size.per_record + more, size.full + more * plan.aggregator.blank.capacity)


def _series(plan: SketchPlan, groups: int, windows: int) -> int:
    """Returns the most Prometheus series that the sketch exports while no alert is raised."""
    alerts, per_group = plan.spec.alerts, plan.aggregator.cost().series
    if plan.spec.labels:
        per_group += 1  # the gauge that says whether the group is partial
    thresholds = len(alerts.by_minute + alerts.by_window)
    return windows * (_WINDOW_SERIES + groups * per_group) + thresholds
