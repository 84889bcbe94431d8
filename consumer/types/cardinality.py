"""The `cardinality` type counts distinct keys."""

from collections.abc import Sequence
from dataclasses import dataclass

from consumer.metric import DISTINCT_COLLAPSE, DISTINCT_SURGE, Alert, MetricSpec
from consumer.settings.parsers import setting, share
from consumer.types.base import (
    ERROR,
    Aggregator,
    Cost,
    GroupState,
    Level,
    Levels,
    Size,
    SketchResult,
    TableColumn,
    Tile,
    output,
)
from sketches import HyperLogLog

DISTINCT = MetricSpec(
    "cardinality", "Estimated distinct keys, of a cardinality or membership sketch."
)
DISTINCT_COLUMN = TableColumn("distinct", "{:,.0f}".format)
ERROR_COLUMN = TableColumn("error", lambda error: f"±{error:.1%}" if error else "exact")


@dataclass(frozen=True)
class CardinalityResult(SketchResult):
    estimate: float | None = output(DISTINCT, DISTINCT_COLUMN, Tile("Distinct keys"))
    error: float | None = output(ERROR, ERROR_COLUMN)


@dataclass(frozen=True)
class Cardinality(Aggregator[HyperLogLog]):
    type = "cardinality"
    question = "How many different keys?"
    subject = "Distinct {field}"
    result = CardinalityResult
    needs_names = False
    alerts = (DISTINCT_SURGE, DISTINCT_COLLAPSE)
    merges_in_any_order = True

    error: float = setting(
        0.01, share(0.001, 0.25).doc("The relative standard error."), with_groups=0.02
    )

    @property
    def merge_settings(self) -> tuple[float, ...]:
        return (self.blank.precision,)

    def empty(self) -> HyperLogLog:
        return HyperLogLog.for_error(self.error, seed=self.setup.seed, secret=self.setup.secret)

    def report(self, state: GroupState[HyperLogLog], top: int | None) -> CardinalityResult:
        sketch = state.sketch
        estimate = min(round(sketch.estimate()), state.volume)
        return CardinalityResult(
            volume=state.volume, error=sketch.standard_error, estimate=estimate
        )

    def cost(self) -> Cost:
        """Returns the accuracy guarantee, and the most bytes and series for one `by` group."""
        registers = 1 << self.blank.precision
        return Cost(
            guarantee=f"exact for small sets, then a standard error of {1.04 / registers**0.5:.2%}",
            memory=Size(8, registers),
            stored=Size(7, registers * 5 // 8),
            series=3,
        )

    def for_trail(self, alerts: Sequence[Alert]) -> "Cardinality":
        """Returns settings for the small per-minute sketch from which alerts learn the usual."""
        return Cardinality(error=0.05)

    def levels(self, state: GroupState[HyperLogLog]) -> Levels:
        """Returns bounds on a minute's distinct keys, for the surge and collapse alerts."""
        count, error = state.sketch.estimate(), state.sketch.standard_error
        return {None: Level(count * (1 - error), count * (1 + error) + state.missed, count)}
