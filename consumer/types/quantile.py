"""The `quantile` type gives the median and other quantiles of a number, such as a latency."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from consumer.metric import QUANTILE_RISE, Alert, MetricSpec
from consumer.settings.nodes import Node
from consumer.settings.parsers import many, setting, share
from consumer.types.base import (
    ERROR,
    STANDARD_ERRORS,
    Aggregator,
    Cost,
    GroupState,
    Inputs,
    Level,
    Levels,
    Size,
    SketchResult,
    TableColumn,
    Tile,
    ValuesByLabel,
    output,
)
from sketches import DDSketch

_OF_SAMPLE = "Only for a sample, and absent if that is too small to tell. It holds 99 times in 100."


def _ascending(elements: Iterable[tuple[Node, float]]) -> tuple[float, ...]:
    """Returns the distinct numbers of a list in the YAML file, in ascending order."""
    return tuple(sorted({value for _, value in elements}))


def _number_text(number: float) -> str:
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:.4g}"


@dataclass(frozen=True)
class QuantileResult(SketchResult):
    quantiles: ValuesByLabel | None = output(
        MetricSpec(
            "quantile",
            "The number at a quantile of a field, within the sketch's relative error. Absent "
            "while the window holds no number.",
            ("quantile",),
        ),
        TableColumn("quantile", _number_text),
        Tile("Quantile"),
    )
    error: float | None = output(ERROR, TableColumn("error", lambda error: f"±{error * 100:.3g}%"))
    lower_bounds: ValuesByLabel | None = output(
        MetricSpec(
            "quantile_lower_bound", f"The least that a quantile is. {_OF_SAMPLE}", ("quantile",)
        ),
        TableColumn("at least", _number_text),
    )
    upper_bounds: ValuesByLabel | None = output(
        MetricSpec(
            "quantile_upper_bound", f"The most that a quantile is. {_OF_SAMPLE}", ("quantile",)
        )
    )


@dataclass(frozen=True)
class Quantile(Aggregator[DDSketch]):
    type = "quantile"
    question = "How slow or large is the usual, and the worst?"
    subject = "Quantiles of {field}"
    inputs = Inputs(numbers=True)
    result = QuantileResult
    takes_sample = True
    alerts = (QUANTILE_RISE,)
    merges_in_any_order = True

    quantiles: tuple[float, ...] = setting(
        (0.5, 0.9, 0.99),
        many(share(0, 1)).doc("The quantiles to export. 0 and 1 are the exact extremes."),
        convert=_ascending,
    )
    error: float = setting(
        0.01, share(0.0001, 0.25).doc("The largest error of a quantile, relative to it.")
    )

    @property
    def merge_settings(self) -> tuple[float, ...]:
        return (self.error,)

    def empty(self) -> DDSketch:
        return DDSketch(self.error)

    def report(self, state: GroupState[DDSketch], top: int | None) -> QuantileResult:
        """Returns a `by` group's quantiles, with confidence bounds if they come from a sample."""
        shares, sketch = self.quantiles, state.sketch
        if not state.volume:
            return QuantileResult(state.volume, None, sketch.error)
        labels = (np.format_float_positional(q, trim="-") for q in shares)
        quantiles = dict(zip(labels, sketch.quantiles(shares), strict=True))
        if not state.sampling.doubted:
            return QuantileResult(state.volume, quantiles, sketch.error)
        lower, upper, visits = {}, {}, state.volume / state.sampling.heaviest
        for label, q in zip(quantiles, shares, strict=True):
            margin = STANDARD_ERRORS * math.sqrt(q * (1 - q) / visits) + 2 / visits
            least, most = sketch.quantiles([max(q - margin, 0), min(q + margin, 1)])
            if q - margin > 0:
                lower[label] = least - abs(least) * sketch.error
            if q + margin < 1:
                upper[label] = most + abs(most) * sketch.error
        return QuantileResult(state.volume, quantiles, sketch.error, lower, upper)

    def cost(self) -> Cost:
        """Returns the accuracy guarantee, and the most bytes and series for one `by` group."""
        buckets = self.blank.capacity
        return Cost(
            guarantee=f"every quantile is within {self.error * 100:g}% of the true number",
            memory=Size(5, 8 * buckets),
            stored=Size(2, 3 * buckets),
            series=2 + len(self.quantiles),
        )

    def for_trail(self, alerts: Sequence[Alert]) -> "Quantile":
        """Returns settings for alerts to track the top quantile, but not the one-record maximum."""
        return Quantile((max((q for q in self.quantiles if q < 1), default=0.99),), error=0.04)

    def levels(self, state: GroupState[DDSketch]) -> Levels:
        """Returns bounds on a minute's quantile for alerts, one standard error of rank each way."""
        (q,) = self.quantiles
        noise = math.sqrt(q * (1 - q) * max(state.sampling.heaviest, 1) / state.volume)
        low, high = state.sketch.quantiles([max(q - noise, 0), min(q + noise, 1)])
        return {None: Level(low, high, state.volume, state.sampling.heaviest)}

    def caveats(self, results: Sequence[QuantileResult]) -> Iterator[str]:
        """Yields a warning for the user if the results are less accurate than was configured."""
        if any((result.error or 0) > self.error for result in results):
            yield "The numbers cover so many powers of ten that the error is above its setting."
