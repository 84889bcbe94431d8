"""The `duplicates` type gives the share of records whose id came before."""

from dataclasses import dataclass

from consumer.metric import MetricSpec
from consumer.settings.parsers import integer, setting
from consumer.types.base import (
    ERROR,
    Aggregator,
    Cost,
    GroupState,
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
        return Cost(
            guarantee=f"exactly 0 without repeats; exact up to {self.capacity:,} ids, then a true "
            f"1% reads with a standard error of {(0.0099 / self.capacity) ** 0.5:.3%}",
            memory=Size(9, 9 * self.capacity),
            stored=Size(7, 7 * self.capacity),
            series=3,
        )

    def thinned_bytes(self, size: Size, count: float, each: float) -> float:
        return count * each if each < size.full else size.of_thinned_samples(count * each)
