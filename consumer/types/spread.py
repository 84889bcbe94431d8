"""The `spread` type names the keys with the most distinct partners."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from consumer.keys import Key
from consumer.masking import is_masked
from consumer.metric import SCANNER, Alert, MetricSpec
from consumer.settings.parsers import integer, setting
from consumer.types.base import (
    MIN_COUNT,
    TOP,
    Aggregator,
    Conflict,
    Cost,
    GroupState,
    Inputs,
    KeyResult,
    Level,
    Levels,
    Size,
    SketchResult,
    TableColumn,
    Tile,
    output,
    ranked,
    watch_setting,
)
from sketches import SpreadSketch
from sketches.spread import MIN_SAMPLES


@dataclass(frozen=True)
class SpreadKeyResult(KeyResult):
    estimate: float = output(
        MetricSpec("spread", "Estimated distinct partners of a top or watched key."),
        TableColumn("estimate", "{:,.0f}".format),
        Tile("Partners"),
    )
    lower_bound: float = output(
        MetricSpec("spread_lower_bound", "Lower confidence bound on a key's distinct partners."),
        TableColumn("at least", "{:,.0f}".format),
    )


@dataclass(frozen=True)
class _BelowFloor(SpreadKeyResult):
    """This answer is for a key with too few sampled pairs to estimate. It gives a ceiling."""

    fewer_than: float | None = None


@dataclass(frozen=True)
class SpreadResult(SketchResult):
    floor: float | None = output(
        MetricSpec("spread_floor", "The fewest partners with which a key can be named at present."),
        tile=Tile("Floor"),
    )


@dataclass(frozen=True)
class Spread(Aggregator[SpreadSketch]):
    type = "spread"
    question = "Which keys have the most partners?"
    subject = "Distinct {of} for each {field}"
    inputs = Inputs(partner=True)
    result = SpreadResult
    key_result = SpreadKeyResult
    alerts = (SCANNER,)
    merges_in_any_order = True
    beyond = staticmethod(SpreadSketch.beyond)
    thinned = SpreadSketch.thinned

    top: int = setting(10, TOP)
    min_count: float = setting(2, MIN_COUNT)
    watch: tuple[str, ...] = watch_setting()
    capacity: int = setting(65_536, integer(16, 2**24).doc("How many distinct pairs are sampled."))

    @property
    def merge_settings(self) -> tuple[float, ...]:
        return (self.capacity,)

    def empty(self) -> SpreadSketch:
        return SpreadSketch(self.capacity, seed=self.setup.seed, secret=self.setup.secret)

    def report(self, state: GroupState[SpreadSketch], top: int | None) -> SpreadResult:
        """Returns the keys paired with the most distinct `of` values, and the watched keys."""
        leaders = [
            SpreadKeyResult(*item)
            for item in state.sketch.top(self.top if top is None else top)
            if top is not None or item.lower_bound >= self.min_count
        ]
        watched = (SpreadKeyResult(*state.sketch.bounds(key)) for key in self.setup.watched)
        return SpreadResult(state.volume, state.sketch.floor, top=ranked(leaders, watched))

    def cost(self) -> Cost:
        """Returns the accuracy guarantee, and the most bytes and series for one `by` group."""
        return Cost(
            guarantee=f"exact up to {self.capacity:,} distinct pairs, then a sample of that many, "
            "with lower bounds at 99% confidence",
            memory=Size(37, 37 * self.capacity),
            stored=Size(10, 10 * self.capacity),
            series=2 + 2 * (self.top + len(self.watch)),
        )

    def for_trail(self, alerts: Sequence[Alert]) -> "Spread":
        """Returns settings for the small per-minute sketch from which alerts learn the usual."""
        return Spread(top=32, min_count=SCANNER.threshold / 5, capacity=min(self.capacity, 2048))

    def levels(self, state: GroupState[SpreadSketch]) -> Levels:
        """Returns bounds on each top key's distinct `of` values in a minute, for alerts."""
        items = [item for item in state.sketch.top(self.top) if item.estimate >= self.min_count]
        levels: Levels = {i.key: Level(i.lower_bound, i.estimate, state.volume) for i in items}
        others = items[-1].estimate if len(items) == self.top else self.min_count
        return levels | {None: Level(0, max(others, state.sketch.floor), state.volume)}

    def conflicts(self) -> Iterator[Conflict]:
        """Yields a configuration error if `top` asks for more keys than the sketch can hold."""
        if self.top > self.capacity:
            expected = f"at most {self.capacity:,}, as only that many pairs are held"
            yield Conflict("top", expected, "Lower it, or raise `capacity`.")

    def query(self, state: GroupState[SpreadSketch], key: Key) -> SpreadKeyResult:
        """Returns a key's count of distinct `of` values, with a ceiling if too few were sampled."""
        result, floor = SpreadKeyResult(*state.sketch.bounds(key)), state.sketch.floor
        if floor == 1 or result.estimate >= floor:
            return result
        partners_per_sample = floor / MIN_SAMPLES
        # A mask may stand for any key that the sketch does not name.
        samples = MIN_SAMPLES - 1 if is_masked(key) else result.estimate / partners_per_sample
        most = (math.sqrt(samples + 1) + 1.17) ** 2  # a Poisson mean's upper limit, at 99%
        fewer_than = max(floor, math.ceil(most * partners_per_sample))
        return _BelowFloor(result.key, result.estimate, result.lower_bound, fewer_than)

    def caveats(self, results: Sequence[SpreadResult]) -> Iterator[str]:
        """Yields a warning for the user if the sketch is sampling, and so hides smaller keys."""
        if (floor := max((result.floor or 1 for result in results), default=1)) > 1:
            yield (
                f"From a sample: no key under {floor:,.0f} is named, and estimates near that read "
                "high. Raise capacity to see further."
            )

    def thinned_bytes(self, size: Size, count: float, each: float) -> float:
        """Estimates the size of `count` panes of `each` bytes once needless hashes are dropped."""
        return size.of_thinned_samples(count * each)
