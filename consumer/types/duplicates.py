"""The `duplicates` type gives the share of records whose id came before."""

from collections.abc import Sequence
from dataclasses import dataclass

from consumer.metric import DUPLICATE_RISE, Alert, MetricSpec
from consumer.settings.parsers import integer, setting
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
from sketches import DuplicateSketch


@dataclass(frozen=True)
class DuplicatesResult(SketchResult):
    ratio: float | None = output(
        MetricSpec(
            "duplicate_ratio", "Estimated share of records that repeat an id within the window."
        ),
        TableColumn("duplicates", "{:.2%}".format),
        Tile("Repeated", "percent"),
    )
    error: float | None = output(ERROR)


@dataclass(frozen=True)
class Duplicates(Aggregator[DuplicateSketch]):
    type = "duplicates"
    question = "How many records came before?"
    subject = "Repeats of {field}"
    result = DuplicatesResult
    needs_names = False
    alerts = (DUPLICATE_RISE,)
    beyond = staticmethod(DuplicateSketch.beyond)
    thinned = DuplicateSketch.thinned

    capacity: int = setting(32_768, integer(16, 2**24).doc("How many distinct ids are sampled."))

    @property
    def merge_settings(self) -> tuple[float, ...]:
        return (self.capacity,)

    def empty(self) -> DuplicateSketch:
        return DuplicateSketch(self.capacity, seed=self.setup.seed, secret=self.setup.secret)

    def report(self, state: GroupState[DuplicateSketch], top: int | None) -> DuplicatesResult:
        sketch = state.sketch
        return DuplicatesResult(
            volume=state.volume, error=sketch.standard_error, ratio=sketch.ratio()
        )

    def cost(self) -> Cost:
        """Returns the accuracy guarantee, and the most bytes and series for one `by` group."""
        return Cost(
            guarantee=f"exactly 0 without repeats; exact up to {self.capacity:,} ids, then a true "
            f"1% reads with a standard error of {(0.0099 / self.capacity) ** 0.5:.3%}",
            memory=Size(9, 9 * self.capacity),
            stored=Size(7, 7 * self.capacity),
            series=3,
        )

    def for_trail(self, alerts: Sequence[Alert]) -> "Duplicates":
        """Returns settings for the small per-minute sketch from which alerts learn the usual."""
        return Duplicates(capacity=min(self.capacity, 512))

    def levels(self, state: GroupState[DuplicateSketch]) -> Levels:
        """Returns bounds on a minute's share of duplicates, for the alert on a rise in it."""
        ratio, error = state.sketch.ratio(), state.sketch.standard_error
        return {None: Level(max(ratio - error, 0), min(ratio + error, 1), state.volume)}

    def thinned_bytes(self, size: Size, count: float, each: float) -> float:
        """Estimates the size of `count` panes of `each` bytes once needless hashes are dropped."""
        return count * each if each < size.full else size.of_thinned_samples(count * each)
