"""What a sketch costs at worst: when every pane and every group is full."""

from dataclasses import dataclass

from consumer.model.clock import DAY
from consumer.windows.plan import SketchPlan
from consumer.windows.rings import FixedRing, Ring

_WINDOW_SERIES = 4


@dataclass(frozen=True)
class SketchCost:
    guarantee: str
    memory_bytes: int
    written_bytes_a_day: int
    series: int


def sketch_cost(plan: SketchPlan, interval: int, groups: int | None = None) -> SketchCost:
    """For one instance that checkpoints each `interval`. `groups` if fewer are sure to occur."""
    cost, spec, rings = plan.measure.cost(), plan.spec, plan.layout.rings
    groups = groups or (spec.max_groups + 1 if spec.labels else 1)
    stretches = list(plan.layout.stretches(watermark=365 * DAY))
    # Beside the stored panes: the writer's open one in each ring, and two cached merges a segment.
    panes = sum(ring.pane_count + 1 for ring in rings)
    panes += sum(2 * (1 + len(stretch.past)) for stretch in stretches)
    parts = sum(_parts_a_day(ring, interval) for ring in rings)
    group_series = cost.series + bool(spec.labels)
    return SketchCost(
        guarantee=cost.guarantee,
        memory_bytes=panes * groups * cost.memory,
        written_bytes_a_day=parts * groups * cost.stored,
        series=len(stretches) * (_WINDOW_SERIES + groups * group_series),
    )


def _parts_a_day(ring: Ring, interval: int) -> int:
    """One at each checkpoint, and one more for each pane that closes."""
    return DAY // interval + (DAY // ring.length if isinstance(ring, FixedRing) else 1)
