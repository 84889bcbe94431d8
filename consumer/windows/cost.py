"""When a ring is thinned: once it has grown enough, so that the work follows what came in."""

import math
from dataclasses import dataclass

from consumer.runtime import DAY, SECOND
from consumer.types.base import Size
from consumer.windows.layout import Ring
from consumer.windows.plan import SketchPlan
from consumer.windows.writer import MAX_OPEN_PARTS, is_brief

_GROWTH = 1.2
LEAST_GROWTH_BYTES = 2**21


def bytes_when_due(bytes_when_thinned: float) -> float:
    return bytes_when_thinned * _GROWTH + LEAST_GROWTH_BYTES


# What a sketch costs when every record is new and every group is in use.

_WINDOW_SERIES = 6
_SOME_TIME = 365 * DAY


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
    """For one instance. `groups` if fewer are sure to occur.

    With a `rate` in records a second, traffic is taken as steady, which lets panes be thinned.
    """
    aggregator, cost, spec = plan.aggregator, plan.aggregator.cost(), plan.spec
    groups = groups or (spec.max_groups + 1 if spec.labels else 1)
    thins = plan.is_thinned and rate < math.inf
    runs = {run.ring: run for run in plan.layout.runs(_SOME_TIME) if thins}

    def pane(size: Size, duration: float) -> float:
        return min(groups * size.full, size.per_record * rate * duration / SECOND)

    def held(ring: Ring) -> float:
        each, run = pane(cost.memory, ring.length), runs.get(ring.name)
        count = min((run.stop - run.start) // ring.length, ring.pane_count) if run else 0
        if count <= 0:
            return ring.pane_count * each
        least = aggregator.thinned_bytes(cost.memory, count, each)
        usual = min(count * each, (least + bytes_when_due(least)) / 2)
        return usual * ring.pane_count / count  # older panes stay as they were thinned

    def deltas(duration: float, every: float) -> float:
        count, each = duration / every, pane(cost.stored, every)
        if thins and aggregator.beyond is not None:
            return aggregator.thinned_bytes(cost.stored, count, each)
        return count * each

    stretches = list(plan.layout.stretches(_SOME_TIME))
    # The merges that are cached: two of each window, and one of each segment of its past.
    memory = pane(cost.memory, DAY) * sum(2 + len(stretch.past) for stretch in stretches)
    written = 0.0
    for ring in plan.layout.rings:
        length = ring.length
        memory += held(ring)
        if block := plan.block_length(ring.name):
            memory += ring.keep // block * pane(cost.memory, block)
        memory += lateness / length * pane(cost.stored, length)  # waiting, compressed
        # Checkpoints and the edges of panes both cut time into parts.
        every, period = 1 / (1 / interval + 1 / length), min(length, MAX_OPEN_PARTS * interval)
        written += DAY / period * deltas(period, every)
        if not is_brief(ring, interval):
            memory += deltas(period, interval)
            written += DAY / period * pane(cost.stored, length)
    series = len(stretches) * (_WINDOW_SERIES + groups * (cost.series + bool(spec.labels)))
    series += len(spec.alerts.thresholds)
    if spec.alerts.surge or spec.alerts.collapse:
        series += groups + 2  # each group's distinct keys, and the two floors
    return SketchCost(cost.guarantee, round(memory), round(written), series)
