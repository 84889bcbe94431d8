"""What a sketch costs at worst: when every record is new and every group is in use."""

import math
from dataclasses import dataclass

from consumer.measures.base import Size
from consumer.model.clock import DAY, SECOND
from consumer.windows.plan import SketchPlan
from consumer.windows.writer import MAX_OPEN_PARTS, is_brief

_WINDOW_SERIES = 4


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
    """For one instance. `groups` if fewer are sure to occur, and `rate` in records a second."""
    cost, spec = plan.measure.cost(), plan.spec
    groups = groups or (spec.max_groups + 1 if spec.labels else 1)

    def pane(size: Size, duration: float) -> float:
        return min(groups * size.full, size.per_record * rate * duration / SECOND)

    stretches = list(plan.layout.stretches(watermark=365 * DAY))
    # Each stretch of panes has two cached merges.
    memory = pane(cost.memory, DAY) * sum(2 * (1 + len(stretch.past)) for stretch in stretches)
    written = 0.0
    for ring in plan.layout.rings:
        memory += ring.pane_count * pane(cost.memory, ring.length)
        memory += lateness / ring.length * pane(cost.stored, ring.length)  # waiting, compressed
        # Checkpoints and the edges of panes both cut time into parts.
        parts = DAY / interval + DAY / ring.length
        written += parts * pane(cost.stored, DAY / parts)
        if not is_brief(ring, interval):
            rewritten_every = min(ring.length, MAX_OPEN_PARTS * interval)
            memory += rewritten_every / interval * pane(cost.stored, interval)
            written += DAY / rewritten_every * pane(cost.stored, ring.length)
    series = len(stretches) * (_WINDOW_SERIES + groups * (cost.series + bool(spec.labels)))
    return SketchCost(cost.guarantee, round(memory), round(written), series)
