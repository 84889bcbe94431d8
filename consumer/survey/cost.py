"""Predicts a sketch's memory, checkpoint bytes and series, which `check` prints."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from consumer.query.panes import (
    LEAST_BLOCK_ROWS,
    LEAST_NAME_BYTES,
    MOST_REPEATS,
    bytes_when_due,
    rivals_of,
)
from consumer.records import Rows
from consumer.runtime import DAY, HOUR, MINUTE, SECOND
from consumer.types.base import Size
from consumer.windows.layout import Ring
from consumer.windows.pane import dump_pane
from consumer.windows.plan import TRAIL_STRIDE, SketchPlan
from consumer.windows.writer import MAX_OPEN_PARTS, PaneBuffer, is_brief
from sketches.arrays import Array

_USUAL_NAME_BYTES = 8
_PANE_BYTES, _GROUP_BYTES, _UNNAMED_BYTES = 75, 12, 16
_READING_BYTES, _LISTED_KEY_BYTES = 145, 30  # what alerts keep of a `by` group for a minute
_WEIGHED_ROWS = 500  # so few that no sketch is full with them
_MARGIN = 1.15
_HALVINGS, _DOUBLINGS = 14, 36  # of the sample's size
"""Distinct keys are estimated for traffic from 2**-_HALVINGS to 2**_DOUBLINGS times a sample."""
_WINDOW_SERIES = 6
_ANY_WATERMARK = 365 * DAY


class SketchCost(NamedTuple):
    memory_bytes: int
    written_bytes_a_day: int
    series: int


@dataclass(frozen=True)
class SketchTraffic:
    """This describes the load on one sketch. Each array has an entry for each `by` group."""

    rates: Array
    """The sketch gets this many inputs a second: one for each record, or element of a list."""
    rows: Array
    """The sample had this many inputs."""
    keys: Array
    """These are the distinct keys, or pairs, among ever more inputs: twice as many each column."""
    name_bytes: float = _USUAL_NAME_BYTES
    stored_key_bytes: float | None = None
    """A stored pane takes this much for each key. None stands for what is usual for the type."""

    @classmethod
    def of_new_keys(cls, rate: float, groups: int) -> Self:
        """Returns traffic of `rate` keys a second, all new, spread evenly over the `by` groups."""
        doublings = 2.0 ** np.arange(-_HALVINGS, _DOUBLINGS + 1)
        keys = np.broadcast_to(doublings, (groups, len(doublings)))
        return cls(np.full(groups, rate / groups), np.ones(groups), keys)

    @classmethod
    def like(cls, samples: Sequence[tuple[Rows, float]], plan: SketchPlan) -> Self:
        """Estimates a sketch's steady traffic from what it took of sampled records, in time order.

        Each sample is paired with how many inputs a second one of its own inputs stands for.
        """
        if not (samples := [(rows, rate) for rows, rate in samples if len(rows)]):
            return cls.of_new_keys(0, 1)
        sizes = [len(rows) for rows, _ in samples]
        entries = [entry for rows, _ in samples for entry in _entries(rows)]
        groups = _numbered([entry[2:] for entry in entries])
        row_rates = np.repeat([rate for _, rate in samples], sizes)
        # The lightest groups are folded into one.
        ranks = np.argsort(np.argsort(-np.bincount(groups, row_rates)))
        groups = ranks[groups].clip(max=plan.spec.max_groups)
        moments = np.concatenate([np.arange(size) / size for size in sizes])
        keys = _numbered(entries)
        names = {key for key, *_ in entries if type(key) is bytes}  # groups share them
        return cls(
            np.bincount(groups, row_rates),
            np.bincount(groups),
            _extrapolated(_distinct_keys(keys, groups, moments)),
            sum(map(len, names)) / (keys.max() + 1),
            _stored_key_bytes([rows for rows, _ in samples], plan),
        )

    def keys_in(self, duration: float) -> Array:
        """Estimates how many distinct keys each `by` group gets in this many milliseconds."""
        rows = self.rates * duration / SECOND
        doublings = np.log2((rows / self.rows).clip(2.0**-_HALVINGS, 2.0 ** (_DOUBLINGS - 1)))
        fraction, column = np.modf(doublings + _HALVINGS)
        fewer, more = (self.keys[np.arange(len(rows)), column.astype(int) + n] for n in (0, 1))
        keys: Array = np.minimum(rows, fewer * (more / fewer) ** fraction)
        return keys


def _entries(rows: Rows) -> list[tuple[object, ...]]:
    """Returns each input as (key, paired value, *labels). Equal ones share room in a sketch."""
    keys = rows.keys
    if isinstance(keys, np.ndarray):  # numbers that differ by 2% mostly share a bucket
        keys = np.round(50 * np.log(abs(keys) + 1e-300))
    columns = keys, keys if rows.partners is None else rows.partners, *rows.by
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _numbered(values: Sequence[object]) -> Array:
    """Returns a number from 0 on for each value, the same for equal ones."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values])


def _distinct_keys(keys: Array, groups: Array, moments: Array) -> Array:
    """Measures how each `by` group's number of distinct keys grows with the time that is sampled.

    The columns have the mean for spans that double in length, and the last is the whole sample.
    `moments` say when each key came, from 0 to 1.
    """
    means = []
    for spans in 2 ** np.arange(_HALVINGS, -1, -1):
        _, firsts = np.unique(keys * spans + (moments * spans).astype(int), return_index=True)
        means.append(np.bincount(groups[firsts]) / spans)
    return np.stack(means, axis=1)


def _extrapolated(keys: Array) -> Array:
    """Predicts the distinct keys in more traffic than was sampled, adding a column per doubling.

    A doubling adds from 0 to 100% to the keys. The odds of that share are taken to change as they
    last did: they halve if keys are drawn evenly from a fixed set, stay much the same for a long
    tail, and rise if keys come and go.
    """

    def odds(fewer: Array, more: Array) -> Array:
        gain = (more / fewer - 1).clip(1e-4, 1 - 1e-4)
        return np.asarray(gain / (1 - gain))

    quarter, half, whole = keys[:, -3:].sum(axis=0)  # one group alone may have too few to tell
    trend = np.clip(odds(half, whole) / odds(quarter, half), 0.5, 2)
    later = odds(keys[:, -2:-1], keys[:, -1:]) * trend ** np.arange(1, _DOUBLINGS + 1)
    return np.hstack([keys, keys[:, -1:] * np.cumprod(1 + later / (1 + later), axis=1)])


def _stored_key_bytes(samples: Sequence[Rows], plan: SketchPlan) -> float:
    """Estimates the bytes that one key adds to a checkpoint, from a trial pane plus a margin."""
    buffer, entries = PaneBuffer(plan), set()
    for rows in samples:
        first = rows.take(np.arange(min(len(rows), _WEIGHED_ROWS // len(samples) + 1)))
        buffer.add(first, None, 0, {})
        entries.update(_entries(first))
    overhead = _PANE_BYTES + _GROUP_BYTES * len({entry[2:] for entry in entries})
    return _MARGIN * max((len(dump_pane(buffer.total())) - overhead) / len(entries), 1)


def sketch_cost(
    plan: SketchPlan, interval: int, lateness: int, traffic: SketchTraffic
) -> SketchCost:
    """Predicts a sketch's cost on one instance, at steady traffic and a checkpoint `interval`."""
    model = _CostModel(plan, traffic)
    windows = list(plan.layout.windows_at(_ANY_WATERMARK))
    memory = written = 0.0
    for window in windows:
        # A reader caches two merges of each window, and one of each segment of its lookback.
        for segment in window.panes, window.panes, *window.past:
            ring = next(ring for ring in plan.layout.rings if ring.pane_name == segment.ring)
            memory += min(model.held(segment.stop - segment.start), model.named_bytes(ring))
    for ring in plan.layout.rings:
        length = ring.length
        memory += model.ring_bytes(ring)
        memory += lateness / length * model.stored(length)  # past the watermark
        # Checkpoints and the edges of panes both cut time into parts.
        every = 1 / (1 / interval + 1 / length)
        period = min(length, MAX_OPEN_PARTS * interval)  # then one part replaces the deltas
        written += DAY / period * model.delta_bytes(period, every)
        if not is_brief(ring, interval):
            memory += model.delta_bytes(period, interval)
            written += DAY / period * model.stored((period + length) / 2)  # as it fills
    if plan.spec.alerts.by_minute:
        # Alerts store a small sketch of each minute once, and hold an hour of them as stored. Keys
        # that came once are left out, so long keys hardly add to that.
        trail = plan.trail()
        minute = _pane_bytes(trail.aggregator.cost().stored, traffic.keys_in(MINUTE))
        memory += HOUR / MINUTE * minute + _reading_bytes(trail, traffic)
        written += DAY / MINUTE * minute
    series = _series(plan, len(traffic.rates), len(windows))
    return SketchCost(round(memory), round(written), series)


class _CostModel:
    """This model predicts the memory and storage of one sketch's panes under steady traffic."""

    def __init__(self, plan: SketchPlan, traffic: SketchTraffic) -> None:
        """Works out the sketch's bytes per key and when full, both in memory and as stored."""
        self._plan, self._keys_in = plan, traffic.keys_in
        usual = plan.aggregator.cost()
        stored = traffic.stored_key_bytes or usual.stored.per_record
        if plan.aggregator.key_result is None:
            # A distinct count shrinks when it stops being exact, so its smaller parts take more.
            self._held = usual.memory
            self._stored = Size(max(stored, usual.stored.per_record), usual.stored.full)
        else:
            held = usual.memory.per_record + max(traffic.name_bytes - _USUAL_NAME_BYTES, 0)
            self._held = _with_names(usual.memory, held, plan.aggregator.blank.capacity)
            self._stored = _with_names(usual.stored, stored, plan.aggregator.blank.capacity)

    def held(self, duration: float) -> float:
        """Predicts the memory of a pane that holds `duration` milliseconds of traffic."""
        return _pane_bytes(self._held, self._keys_in(duration))

    def stored(self, duration: float) -> float:
        """Predicts the stored size of `duration` milliseconds of one pane's traffic."""
        return _pane_bytes(self._stored, self._keys_in(duration))

    def named_bytes(self, ring: Ring) -> float:
        """Predicts the cap on the memory that keys kept as text take in the panes of one length.

        Past the cap, keys that came only once are kept just as hashes. It is infinite if the
        sketch never does that, or if its keys repeat too often.
        """
        rivals, keys = rivals_of(self._plan), self._keys_in(ring.keep)
        rows = ring.keep / ring.length * self._keys_in(ring.length).sum()
        repeats = rows - keys.sum()
        if not rivals or repeats > MOST_REPEATS * rows:
            return math.inf
        named = np.minimum(keys, rivals).sum() + 2 * repeats
        return float(max(LEAST_NAME_BYTES, self._held.per_record * named) + self.held(ring.length))

    def ring_bytes(self, ring: Ring) -> float:
        """Predicts the mean memory of a sketch's panes of one length, allowing for dropped keys."""
        plan, each = self._plan, self.held(ring.length)
        whole, count = ring.pane_count * each, 0
        thinnable = plan.layout.thinnable(_ANY_WATERMARK)
        segment = next((segment for segment in thinnable if segment.ring == ring.name), None)
        if segment and whole > (named := self.named_bytes(ring)):
            return named + (whole - named) * _UNNAMED_BYTES / self._held.per_record
        block = plan.block_length(ring.name)
        if block / ring.length * self._keys_in(ring.length).sum() >= LEAST_BLOCK_ROWS:
            return whole + ring.keep // block * self.held(block)
        if segment and plan.is_thinned:
            count = min((segment.stop - segment.start) // ring.length, ring.pane_count)
        if count <= 0:
            return whole
        least = plan.aggregator.thinned_bytes(self._held, count, each)
        if plan.aggregator.lookback:  # a key stays only where it came first, and where it came last
            least = min(least, 2 * self._held.per_record * self._keys_in(count * ring.length).sum())
        usual = min(count * each, (least + bytes_when_due(least)) / 2)
        return usual * ring.pane_count / count  # older panes stay as they were thinned

    def delta_bytes(self, duration: float, every: float) -> float:
        """Predicts the bytes written in `duration` if a pane's new data is stored each `every`."""
        aggregator, count, each = self._plan.aggregator, duration / every, self.stored(every)
        if not self._plan.is_thinned or aggregator.beyond is None:
            return count * each
        news = self._stored.per_record * self._keys_in(duration).sum() + count * _PANE_BYTES
        return float(min(aggregator.thinned_bytes(self._stored, count, each), news))


def _with_names(usual: Size, per_key: float, most_keys: int) -> Size:
    """Adjusts the usual size of a sketch that keeps its keys' text to keys of `per_key` bytes."""
    return Size(per_key, usual.full + max(per_key - usual.per_record, 0) * most_keys)


def _pane_bytes(size: Size, keys: Array) -> float:
    """Predicts a pane's bytes from the number of distinct keys in each of its `by` groups."""
    contents = np.minimum(size.full, size.per_record * keys) + _GROUP_BYTES * keys.clip(max=1)
    return float(contents.sum() + _PANE_BYTES * min(keys.sum(), 1))


def _reading_bytes(trail: SketchPlan, traffic: SketchTraffic) -> float:
    """Predicts the memory of a day of the per-minute figures that tell alerts what is usual."""
    keys = traffic.keys_in(MINUTE)
    repeats = traffic.rates * MINUTE / SECOND - keys
    listed = np.minimum(keys, repeats).clip(max=getattr(trail.aggregator, "top", 0))
    minute = _READING_BYTES * keys.clip(max=1) + (_LISTED_KEY_BYTES + traffic.name_bytes) * listed
    return float((HOUR / MINUTE + DAY / TRAIL_STRIDE) * minute.sum())


def _series(plan: SketchPlan, groups: int, windows: int) -> int:
    """Returns the most Prometheus series that the sketch exports while no alert is raised."""
    alerts, per_group = plan.spec.alerts, plan.aggregator.cost().series
    if plan.spec.labels:
        per_group += 1  # the gauge that says whether the group is partial
    thresholds = len(alerts.by_minute + alerts.by_window)
    return windows * (_WINDOW_SERIES + groups * per_group) + thresholds
