"""Heavy hitters, and the count of any key."""

import math

from consumer.config.specs import FrequencySpec
from consumer.measures.base import Content, Cost, Measure, Setup, Size
from consumer.measures.entries import Entries
from consumer.measures.ranking import ranked
from consumer.model.keys import Key
from consumer.model.readings import KeyReading, Reading
from sketches import CountMinSketch, FrequencySketch, Item


class Frequency(Measure[FrequencySketch]):
    takes_packed = True

    def __init__(self, spec: FrequencySpec, setup: Setup) -> None:
        super().__init__(setup)
        self._spec = spec

    @property
    def lookback(self) -> int | None:
        return self._spec.baseline

    @property
    def shape(self) -> tuple[float, ...]:
        return (self._spec.epsilon, self._spec.confidence)

    def empty(self) -> FrequencySketch:
        spec, setup = self._spec, self.setup
        return FrequencySketch(spec.epsilon, spec.confidence, seed=setup.seed, secret=setup.secret)

    def update(self, sketch: FrequencySketch, entries: Entries) -> None:
        add = sketch.add_packed if entries.is_array else sketch.add_many
        add(entries.keys, entries.weights)

    def report(self, content: Content[FrequencySketch], top: int | None) -> Reading:
        spec = self._spec
        leaders = content.sketch.top(spec.top if top is None else top)
        if top is None:
            # Judged by the lower bound, so that sketch error alone never makes a series.
            floor = max(spec.min_count, spec.min_share * content.volume)
            leaders = [item for item in leaders if item.lower_bound >= floor]
        items = [*leaders, *map(content.sketch.bounds, self.setup.watched)]
        gap, most = content.sketch.error + content.missed, content.volume + content.missed
        return Reading(
            volume=content.volume,
            error=gap / most if most else 0,
            top=ranked(self._reading(content, item) for item in items),
        )

    def query(self, content: Content[FrequencySketch], key: Key) -> KeyReading:
        return self._reading(content, content.sketch.bounds(key))

    def _reading(self, content: Content[FrequencySketch], item: Item) -> KeyReading:
        key, estimate = item.key, item.estimate
        if content.folded is not None:
            estimate += min(content.missed, content.folded.bounds(key).estimate)
        baseline = None
        if content.past_scale is not None:
            baseline = content.past_scale * sum(s.bounds(key).estimate for s in content.past)
        most = content.volume + content.missed
        share = min(1.0, item.lower_bound / most) if most else 0.0
        return KeyReading(key, estimate, item.lower_bound, share, baseline)

    def cost(self) -> Cost:
        spec = self._spec
        counts = CountMinSketch.for_error(spec.epsilon, spec.confidence)
        cells, entries = counts.width * counts.depth, math.ceil(1 / spec.epsilon)
        gauges_per_key = 3 if spec.baseline is None else 4
        return Cost(
            guarantee=f"the true count is always between the bounds, which are at most "
            f"{spec.epsilon * 100:g}% of the volume apart",
            memory=Size(16, 4 * cells + 30 * entries),
            stored=Size(8, cells + 12 * entries),
            series=2 + gauges_per_key * (spec.top + len(spec.watch)),
        )
