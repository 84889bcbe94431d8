"""The `frequency` type names the heaviest keys, and bounds the count or weight of any key."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_DOWN, Context

from consumer.keys import Key
from consumer.masking import is_masked
from consumer.metric import HOT_KEY, KEY_SPIKE, PARTITION_SKEW, Alert, Measure, MetricSpec
from consumer.settings.parsers import setting, share
from consumer.types.base import (
    ERROR,
    LOOKBACK,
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
    amount_text,
    output,
    ranked,
    watch_setting,
)
from sketches import FrequencySketch, Item

_DEFAULT_MIN_SHARE = 0.001
_ERRORS_OF_A_MINUTE = 0.55
"""For alerts, a minute's lower bound on a sampled share is only this many standard errors low.

An alert needs five of six minutes, and that many bounds are too high together once in 100 times.
"""


@dataclass(frozen=True)
class FrequencyKeyResult(KeyResult):
    estimate: float = output(
        MetricSpec(
            "frequency",
            "Count or weight of a top or watched key. Never below the truth, unless sampled.",
        ),
        TableColumn("estimate", amount_text),
        Tile("Count"),
    )
    lower_bound: float = output(
        MetricSpec(
            "frequency_lower_bound",
            "Count or weight of a top or watched key. Never above the truth.",
        ),
        TableColumn("at least", amount_text),
    )
    share_lower_bound: float | None = output(
        MetricSpec("share_lower_bound", "A key's lower bound over the volume, from 0 to 1."),
        TableColumn("share", "{:.1%}".format),
        Tile("Share", "percent"),
    )
    baseline: float | None = output(
        MetricSpec(
            "frequency_baseline",
            "Upper bound on a key's count in the baseline's time range before the window, scaled "
            "to the window's length. Absent until that range is covered.",
        )
    )
    upper_bound: float | None = output(
        MetricSpec(
            "frequency_upper_bound",
            "Upper bound on a key's count or weight. Only for a sample, whose bounds hold 99 times "
            "in 100.",
        ),
        TableColumn("at most", amount_text),
    )


@dataclass(frozen=True)
class FrequencyResult(SketchResult):
    error: float | None = output(ERROR)
    keys: float | None = output(
        MetricSpec(
            "frequency_keys",
            "Distinct keys in a frequency sketch. It stops at one more than 1 / epsilon.",
        )
    )
    largest_weight: float | None = output(
        MetricSpec("largest_weight", "The largest weight of one record, unless that is 1.")
    )


@dataclass(frozen=True)
class Frequency(Aggregator[FrequencySketch]):
    type = "frequency"
    question = "Which keys are heaviest?"
    subject = "{volume} for each {field}"
    inputs = Inputs(weight=True)
    result = FrequencyResult
    key_result = FrequencyKeyResult
    takes_sample = True
    alerts = (HOT_KEY, PARTITION_SKEW, KEY_SPIKE)

    top: int = setting(10, TOP)
    min_share: float | None = setting(
        None,
        share(0, 1).doc(
            "Keys below this share of the volume are not exported. Default: 0.001, or 0 with a "
            "top above 1,000."
        ),
    )
    min_count: float | None = setting(None, MIN_COUNT)
    watch: tuple[str, ...] = watch_setting()
    baseline: int | None = setting(
        None, LOOKBACK.doc("Also export each key's level in this much time before the window.")
    )
    epsilon: float = setting(
        0.001, share(1e-6, 0.5).doc("The largest overestimate, as a share of the volume.")
    )
    confidence: float = setting(
        0.99,
        share(0.5, 0.999999).doc(
            "Higher values tighten upper bounds. The bounds hold at any value."
        ),
    )

    @property
    def merge_settings(self) -> tuple[float, ...]:
        return (self.epsilon, self.confidence)

    def empty(self) -> FrequencySketch:
        setup = self.setup
        return FrequencySketch(self.epsilon, self.confidence, seed=setup.seed, secret=setup.secret)

    def report(self, state: GroupState[FrequencySketch], top: int | None) -> FrequencyResult:
        """Returns a `by` group's heaviest and watched keys, with the error of their counts."""
        leaders = state.sketch.top(self.top if top is None else top)
        if top is None:
            # The lower bound decides, so that sketch error alone never makes a series.
            least = max(self.min_count or 0, self._least_share * state.volume)
            leaders = [item for item in leaders if item.lower_bound >= least]
        gap, most = state.sketch.error + state.missed, state.volume + state.missed
        return FrequencyResult(
            volume=state.volume,
            error=gap / most if most else 0,
            keys=state.sketch.least_keys,
            largest_weight=None if state.largest_weight in (0, 1) else state.largest_weight,
            top=ranked(
                (self._key_result(state, item) for item in leaders),
                (self.query(state, key) for key in self.setup.watched),
            ),
        )

    def cost(self) -> Cost:
        """Returns the accuracy guarantee, and the most bytes and series for one `by` group."""
        cells, entries = self.blank.width * self.blank.depth, self.blank.capacity
        gauges_per_key = 3 if self.baseline is None else 4
        return Cost(
            guarantee=f"the true count is always between the bounds, which are at most "
            f"{self.epsilon * 100:g}% of the volume apart",
            memory=Size(28, 4 * cells + 44 * entries),
            stored=Size(7, cells + 12 * entries),
            series=4 + gauges_per_key * (self.top + len(self.watch)),
        )

    @property
    def durations(self) -> Mapping[str, int]:
        """Returns how many milliseconds before the window the `baseline` covers, if it is set."""
        return {"baseline": self.baseline} if self.baseline else {}

    def for_trail(self, alerts: Sequence[Alert]) -> "Frequency":
        """Returns settings for the small per-minute sketch from which alerts learn the usual."""
        shares = [max(a.threshold, a.gain) for a in alerts if a.measure == Measure.SHARE]
        least = min([KEY_SPIKE.gain, *shares])
        # A partition can be skewed with a small share, if there are many.
        is_fine = any(alert.measure == Measure.SKEW for alert in alerts)
        epsilon = max(self.epsilon, 0.001 if is_fine else least / 5)
        return Frequency(math.ceil(1 / least), epsilon=epsilon, confidence=0.5)

    def levels(self, state: GroupState[FrequencySketch]) -> Levels:
        """Returns bounds on each top key's share of a minute's traffic, for alerts to check.

        The key None stands for any unlisted key. Each upper bound allows for one more record.
        """
        most, weight = state.volume + state.missed, state.largest_weight

        def level(low: float, high: float) -> Level:
            """Turns bounds on a key's count into bounds on its share of the traffic."""
            least = state.sampling.least_share(low / most, most, _ERRORS_OF_A_MINUTE)
            return Level(least, (high + state.missed + weight) / (most + weight), most / weight)

        items = state.sketch.top(self.top + 1)
        listed = [item for item in items[: self.top] if item.lower_bound >= self.epsilon * most]
        others = max([state.sketch.error, *(i.estimate for i in items if i not in listed)])
        levels: Levels = {item.key: level(item.lower_bound, item.estimate) for item in listed}
        return levels | {None: level(0, others)._replace(visit=state.sampling.heaviest)}

    def conflicts(self) -> Iterator[Conflict]:
        """Yields a configuration error if `top` asks for more keys than the sketch can name."""
        if self.top > self.blank.capacity:
            enough = Context(prec=2, rounding=ROUND_DOWN).divide(1, self.top)
            yield Conflict(
                "top",
                f"at most {self.blank.capacity:,}, as only 1 / epsilon keys are held by name",
                f"Lower it, or set `epsilon: {enough}`.",
            )

    def query(self, state: GroupState[FrequencySketch], key: Key) -> FrequencyKeyResult:
        result = self._key_result(state, state.sketch.bounds(key))
        if is_masked(key):  # a mask may stand for any key that the sketch does not name
            most = max(result.estimate, state.sketch.error + state.missed)
            return replace(result, estimate=most, baseline=None)
        return result

    def has_series(self, result: FrequencyResult, item: FrequencyKeyResult) -> bool:
        """Returns whether to export a top key. By default a one-off is not, as it may be a token.

        It is no heavy hitter either. With weights, records are not counted, so a key must outweigh
        any one record.
        """
        return self.min_count is not None or item.lower_bound > (result.largest_weight or 1)

    def caveats(self, results: Sequence[FrequencyResult]) -> Iterator[str]:
        """Yields a warning for the user if a top list ends because no more keys are held."""
        held = self.blank.capacity
        if any(len(result.top or ()) >= held and (result.keys or 0) > held for result in results):
            yield f"Only {held:,} keys are held by name. Lower epsilon to see more."

    @property
    def _least_share(self) -> float:
        """Returns the traffic share a key needs for export. A huge `top` makes the default 0."""
        if self.min_share is not None:
            return self.min_share
        return _DEFAULT_MIN_SHARE if self.top <= 1 / _DEFAULT_MIN_SHARE else 0

    def _key_result(self, state: GroupState[FrequencySketch], item: Item) -> FrequencyKeyResult:
        """Returns a key's count, bounds and share, allowing for records put in `__other__`."""
        key, estimate, least = item
        if state.folded is not None:
            estimate += min(state.missed, state.folded.bounds(key).estimate)
        baseline = None
        if state.past_scale is not None:
            past = (*state.past, *state.shared_past)
            baseline = state.past_scale * sum(s.bounds(key).estimate for s in past)
        most = state.volume + state.missed
        share, upper = min(1.0, least / most) if most else 0.0, None
        if (sampling := state.sampling).doubted:
            share = sampling.least_share(share, most)
            least = _rounded(sampling.least(least), math.floor)
            upper = _rounded(sampling.most(estimate), math.ceil)
        return FrequencyKeyResult(key, estimate, least, share, baseline, upper)


def _rounded(bound: float, outward: Callable[[float], int]) -> float:
    """Rounds a confidence bound outward for display, unless it is small enough to need decimals."""
    return outward(bound) if bound > 100 else bound
