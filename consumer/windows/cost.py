"""This module predicts a sketch's memory, checkpoint bytes and series, which `check` prints."""

import math
from dataclasses import dataclass

from consumer.runtime import DAY, SECOND
from consumer.types.base import Size
from consumer.windows.layout import Ring
from consumer.windows.plan import SketchPlan
from consumer.windows.writer import MAX_OPEN_PARTS, is_brief
from sketches.frequent import Summaries
from sketches.grouped import KeyedArray

_GROWTH = 1.2
LEAST_GROWTH_BYTES = 2**21
LEAST_NAME_BYTES = 2**24
"""A ring of grouped panes keeps every name until it takes this much memory."""
LONGEST_LIST = 1000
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


def sketch_cost(
    plan: SketchPlan,
    interval: int,
    lateness: int,
    groups: int | None = None,
    rate: float = math.inf,
) -> SketchCost:
    """Returns the cost on one instance if every record is new and every group is in use.

    `interval` is the time between checkpoints. Pass `groups` if fewer than `max_groups` can occur.
    With a `rate` in records a second, traffic is taken as steady, which lets panes be thinned.
    Without one, every pane is full.
    """
    aggregator, cost, spec = plan.aggregator, plan.aggregator.cost(), plan.spec
    groups = groups or (spec.max_groups + 1 if spec.labels else 1)
    thins = plan.is_thinned and rate < math.inf
    thinnable = {each.ring: each for each in plan.layout.thinnable(_ANY_WATERMARK) if thins}

    def pane_bytes(size: Size, duration: float) -> float:
        """Returns the size of a pane with the records of this much time."""
        return min(groups * size.full, size.per_record * rate * duration / SECOND)

    def ring_bytes(ring: Ring) -> float:
        """Returns the memory of a ring's panes, halfway between two thinnings."""
        each, segment = pane_bytes(cost.memory, ring.length), thinnable.get(ring.name)
        count = (segment.stop - segment.start) // ring.length if segment else 0
        if (count := min(count, ring.pane_count)) <= 0:
            return ring.pane_count * each
        least = aggregator.thinned_bytes(cost.memory, count, each)
        usual = min(count * each, (least + bytes_when_due(least)) / 2)
        return usual * ring.pane_count / count  # older panes stay as they were thinned

    def delta_bytes(duration: float, every: float) -> float:
        """Returns the size of the deltas that one pane stores in `duration`, one per `every`."""
        count, each = duration / every, pane_bytes(cost.stored, every)
        if thins and aggregator.beyond is not None:
            return aggregator.thinned_bytes(cost.stored, count, each)
        return count * each

    windows = list(plan.layout.windows_at(_ANY_WATERMARK))
    # A reader caches two merges of each window, and one of each segment of its lookback.
    memory = pane_bytes(cost.memory, DAY) * sum(2 + len(window.past) for window in windows)
    written = 0.0
    for ring in plan.layout.rings:
        length = ring.length
        memory += ring_bytes(ring)
        if block := plan.block_length(ring.name):
            memory += ring.keep // block * pane_bytes(cost.memory, block)
        memory += lateness / length * pane_bytes(cost.stored, length)  # past the watermark
        # Checkpoints and the edges of panes both cut time into parts.
        every = 1 / (1 / interval + 1 / length)
        period = min(length, MAX_OPEN_PARTS * interval)  # then one part replaces the deltas
        written += DAY / period * delta_bytes(period, every)
        if not is_brief(ring, interval):
            memory += delta_bytes(period, interval)
            written += DAY / period * pane_bytes(cost.stored, length)
    series = _series(plan, groups, len(windows))
    return SketchCost(cost.guarantee, round(memory), round(written), series)


def _series(plan: SketchPlan, groups: int, windows: int) -> int:
    """Returns the most Prometheus series that the sketch exports while no alert is raised."""
    alerts, per_group = plan.spec.alerts, plan.aggregator.cost().series
    if plan.spec.labels:
        per_group += 1  # the gauge that says whether the group is partial
    thresholds = len(alerts.by_minute + alerts.by_window)
    return windows * (_WINDOW_SERIES + groups * per_group) + thresholds
