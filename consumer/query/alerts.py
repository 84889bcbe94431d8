"""Which keys are past their sketch's thresholds now. Prometheus's rules add only the waiting.

Keys are judged by their lower bounds, so sketch error cannot raise an alert. A threshold that the
file sets holds as it is written. A default also has to be quiet on healthy traffic of any shape.
"""

import json
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from consumer.config.specs import Config, Limits, SketchSpec, SlidingWindow
from consumer.extract.table import stored_key
from consumer.fields import Composite, Field, FieldPath
from consumer.keys import NONE, OTHER, Key, as_bytes, label_of
from consumer.metric import Alert, Breach
from consumer.query.window import GroupResult, WindowResult
from consumer.runtime import MINUTE
from consumer.state.checkpoint import GapReason
from consumer.types.frequency import Frequency, FrequencyResult
from consumer.windows.layout import WindowPanes
from consumer.windows.plan import SketchPlan

# What a sketch of `[partition, key]` says about the partitions that another sketch counts.

FEW_KEYS = 20
"""A topic with fewer record keys loads its partitions unevenly by design."""

_PARTITION_FIELD = FieldPath("partition")
_SEARCHED = 100


def key_parts(sketch: SketchSpec, key: Key) -> list[str]:
    """A composite key's texts. A key that is plain, redacted or shortened is one part."""
    text = as_bytes(key).decode(errors="replace")
    if isinstance(sketch.selection.key, Composite) and text.startswith('["'):
        with suppress(ValueError):
            return list(map(str, json.loads(text)))
    return [text]


class PartitionKeys:
    """It knows nothing if the stream has no such sketch with the same `by` and `where`."""

    def __init__(self, partitions: WindowResult, windows: Sequence[WindowResult]) -> None:
        def likeness(view: WindowResult) -> tuple[bool, bool]:
            weight = partitions.sketch.selection.weight
            return view.window == partitions.window, view.sketch.selection.weight == weight

        views = (view for view in windows if _has_keys_of(view, partitions))
        self._view = max(views, key=likeness, default=None)
        self._recent = self._view and (self._view.last_minute or self._view)

    def are_few(self, labels: Mapping[str, str], partitions: float) -> bool:
        """Whether a handful of keys explains all the partitions that get records."""
        group = self._view and self._view.group(labels)
        if not self._view or not group or not isinstance(result := group.result, FrequencyResult):
            return False
        keys = (key_parts(self._view.sketch, item.key) for item in result.top or ())
        return partitions <= (result.keys or 0) < FEW_KEYS and any(NONE not in k for k in keys)

    def leader(self, labels: Mapping[str, str], partition: str) -> str | None:
        return next(self._leaders(labels, partition), None)

    def _leaders(self, labels: Mapping[str, str], partition: str) -> Iterator[str]:
        if not self._recent or not (group := self._recent.group(labels, _SEARCHED)):
            return
        sketch, field = self._recent.sketch, self._recent.sketch.selection.key
        assert isinstance(field, Composite)
        for item in group.result.top or ():
            parts = key_parts(sketch, item.key)
            if (
                len(parts) == len(field.parts)
                and parts.pop(field.parts.index(_PARTITION_FIELD)) == partition
                and sketch.aggregator.has_series(group.result, item)
            ):
                yield label_of(", ".join(parts).encode(errors="surrogatepass"))


def _has_keys_of(view: WindowResult, partitions: WindowResult) -> bool:
    own, other = view.sketch.selection, partitions.sketch.selection
    return (
        view.stream == partitions.stream
        and isinstance(view.sketch.aggregator, Frequency)
        and isinstance(own.key, Composite)
        and _PARTITION_FIELD in own.key.parts
        and (own.by, own.where) == (other.by, other.where)
    )


MANY_KEYS = 100
"""Among fewer, it is no surprise that one leads: think of regions, tenants or status codes."""
MOST_OVER_LIMIT = 1000

_LEAST_SPIKE_SHARE = 0.01
_USELESS_ERROR = 0.1
_MOST_SKEWED = 10
_TOPIC, _PARTITION = FieldPath("topic"), FieldPath("partition")
_OF_WHOLE_TOPICS = {GapReason.TOPIC_MISSING, GapReason.TOPIC_DELETED}


def last_minute(plan: SketchPlan, watermark: int) -> Iterator[WindowPanes]:
    """The end of the alert window, if shares are judged on that.

    In all of a long window, a flood would take long to show and a short burst would linger.
    """
    alerts = plan.spec.alerts
    if (alerts.share or alerts.skew) and "window" not in alerts.chosen:
        for window in plan.spec.windows:
            if (
                window.name == alerts.window
                and isinstance(window, SlidingWindow)
                and window.length > MINUTE
            ):
                yield plan.layout.tail(window, MINUTE, watermark)


def find_breaches(
    windows: Sequence[WindowResult], config: Config, view: WindowResult
) -> tuple[Breach, ...]:
    """Returns what is past a threshold in `view`, which is one of a snapshot's `windows`."""
    return _Judge(view, windows, config).breaches()


def is_whole(view: WindowResult, but: GapReason | None = None) -> bool:
    """Whether its figures may be compared. A topic that is not there takes nothing from others."""
    harmless = _OF_WHOLE_TOPICS if _TOPIC in _by_fields(view) else set()
    return view.span is not None and {*harmless, but}.issuperset(view.span.gaps)


class _Judge:
    def __init__(self, view: WindowResult, windows: Sequence[WindowResult], config: Config) -> None:
        self.view = view
        self._windows = windows
        self._config = config
        self._alerts = view.sketch.alerts
        self._is_weighted = view.sketch.selection.weight is not None

    @cached_property
    def _ignored(self) -> set[bytes]:
        return set(map(self._shown, self._alerts.ignore))

    def breaches(self) -> tuple[Breach, ...]:
        alerts, view = self._alerts, self.view
        found = list(self._over_capacity()) if alerts.window else []
        if view.window != alerts.window:
            return tuple(found)
        # A gap only lowers a count, but it may raise a share, or hide what came before.
        found += self._over_limit(alerts.limit) if alerts.limit else ()
        found += self._scanners(alerts.spread) if alerts.spread else ()
        found += self._spikes(alerts.spike) if alerts.spike and is_whole(view) else ()
        # Slow producers can leave the last minute half empty while the window is whole.
        recent = view.last_minute or view
        if whole := next(filter(is_whole, (recent, view)), None):
            found += self._shares(whole)
        elif is_whole(recent, but=GapReason.LATE):
            found += filter(self._shows_in_a_whole_window, self._shares(recent))
        return tuple(found)

    def _shares(self, recent: WindowResult) -> Iterator[Breach]:
        yield from self._hot_keys(recent, self._alerts.share) if self._alerts.share else ()
        yield from self._skews(recent, self._alerts.skew) if self._alerts.skew else ()

    def _shows_in_a_whole_window(self, breach: Breach) -> bool:
        """A flood may itself delay records, and that must not be enough to hide it."""
        place = self.view.stream, self.view.sketch.name
        views = (v for v in self._windows if (v.stream, v.sketch.name) == place)
        for view in filter(is_whole, views):
            for group, item in self._items(view, _MOST_SKEWED):
                if (group.labels, item.key) == (breach.labels, breach.key):
                    scale = _keys(group) if breach.alert is Alert.PARTITION_SKEW else 1
                    if item.share_lower_bound * scale > breach.threshold:
                        return True
        return False

    def _hot_keys(self, recent: WindowResult, share: float) -> Iterator[Breach]:
        for group, item in self._items(recent, math.ceil(1 / share)):
            if (
                item.share_lower_bound > share
                and self._is_busy(recent, group, "share")
                and recent.sketch.aggregator.has_series(group.result, item)
                and ("share" in self._alerts.chosen or self._stands_out(group, item.key))
            ):
                yield Breach(Alert.HOT_KEY, group.labels, item.key, item.share_lower_bound, share)

    def _stands_out(self, group: GroupResult, key: Key) -> bool:
        """Whether it is remarkable that this key leads."""
        is_route = any(
            part.startswith("/") or " /" in part for part in key_parts(self.view.sketch, key)
        )
        is_slice = (
            set(_by_fields(self.view)) - {_TOPIC, _PARTITION} or self.view.sketch.selection.where
        )
        if is_route and is_slice:
            return False  # every service, method or status has its main route
        # Weights hide how few records there are, so there the keys must all be recent.
        return self._has_many_keys(group if self._is_weighted else self.view.group(group.labels))

    def _spikes(self, factor: float) -> Iterator[Breach]:
        may_be_few = "spike" in self._alerts.chosen or not self._is_weighted
        for group, item in self._items(self.view):
            if (
                item.baseline is not None
                and item.lower_bound >= max(factor * item.baseline, self._alerts.floor_of("spike"))
                and item.share_lower_bound >= _LEAST_SPIKE_SHARE
                and self.view.sketch.aggregator.has_series(group.result, item)
                and (may_be_few or self._has_many_keys(group))
            ):
                threshold = factor * item.baseline
                yield Breach(Alert.KEY_SPIKE, group.labels, item.key, item.lower_bound, threshold)

    def _scanners(self, partners: float) -> Iterator[Breach]:
        for group, item in self._items(self.view):
            if item.lower_bound >= partners:
                yield Breach(Alert.SCANNER, group.labels, item.key, item.lower_bound, partners)

    def _over_limit(self, limits: Limits) -> list[Breach]:
        own = {self._shown(text): limit for text, limit in limits.keys}
        top = 16
        while any(
            len(items := group.result.top or ()) >= top and items[top - 1].estimate > limits.least
            for group in self.view.results(top)
        ):
            top *= 8
        breaches = [
            Breach(Alert.OVER_LIMIT, group.labels, item.key, item.lower_bound, limit)
            for group, item in self._items(self.view, top, also=own)
            if (limit := own.get(as_bytes(item.key), limits.default)) is not None
            and item.lower_bound > limit
        ]
        breaches.sort(key=lambda breach: breach.threshold / breach.value)
        return breaches[:MOST_OVER_LIMIT]

    def _skews(self, recent: WindowResult, factor: float) -> Iterator[Breach]:
        """A fair share is taken among the partitions that get records at all."""
        keys = PartitionKeys(self.view, self._windows)
        for group, item in self._items(recent, _MOST_SKEWED):
            skew, labels = item.share_lower_bound * _keys(group), group.labels
            if (
                skew > factor
                and self._is_busy(recent, group, "skew")
                and ("skew" in self._alerts.chosen or not keys.are_few(labels, _keys(group)))
            ):
                about = {"topic": self._topic(group), "partition": label_of(item.key)}
                leader = keys.leader(labels, about["partition"])
                yield Breach(Alert.PARTITION_SKEW, labels, item.key, skew, factor, about, leader)

    def _topic(self, group: GroupResult) -> str:
        by = self.view.sketch.selection.by
        labelled = [group.labels[name] for name, field in by if field == _TOPIC]
        stream = next(each for each in self._config.streams if each.name == self.view.stream)
        return (*labelled, *stream.topics)[0]

    def _over_capacity(self) -> Iterator[Breach]:
        """At most one for each setting that would have to change."""
        groups, alerts = self.view.results(), self._alerts
        is_judged = self.view.window == alerts.window
        settings = set()
        for group in groups:
            result: Any = group.result
            if _is_other(group) and 2 * result.volume > sum(g.result.volume for g in groups):
                settings.add("max_groups")
            if getattr(result, "saturated", False) or (
                is_judged and alerts.spread and result.floor > alerts.spread
            ):
                settings.add("capacity")
            if isinstance(result, FrequencyResult) and result.error and not group.partial:
                limit = alerts.limit.least if is_judged and alerts.limit else math.inf
                if result.error > _USELESS_ERROR or result.error * result.volume > limit:
                    settings.add("epsilon")
        for setting in sorted(settings):
            yield Breach(Alert.OVER_CAPACITY, {}, None, 1, 0, {"setting": setting})

    def _items(
        self, view: WindowResult, top: int | None = None, also: Collection[bytes] = ()
    ) -> Iterator[tuple[GroupResult, Any]]:
        """The keys that can be held to account: `__none__` and `__other__` are many in one."""
        for group in view.results(top):
            for item in () if _is_other(group) else group.result.top or ():
                key = as_bytes(item.key)
                is_none = NONE.encode() in key and NONE in key_parts(view.sketch, key)
                if key not in self._ignored and (not is_none or key in also):
                    yield group, item

    def _is_busy(self, view: WindowResult, group: GroupResult, threshold: str) -> bool:
        assert view.span is not None
        minutes = (view.span.end - view.span.start) / MINUTE
        return group.result.volume >= self._alerts.floor_of(threshold) * minutes

    def _has_many_keys(self, group: GroupResult | None) -> bool:
        spec = self.view.sketch.aggregator
        assert isinstance(spec, Frequency)
        return _keys(group) >= min(MANY_KEYS, 1 / spec.epsilon)

    def _shown(self, text: str) -> bytes:
        key = stored_key(text, self.view.sketch.selection, self._config.secret)
        return as_bytes(self.view.masker.given(key))


def _keys(group: GroupResult | None) -> float:
    return (group.result.keys or 0) if group and isinstance(group.result, FrequencyResult) else 0


def _is_other(group: GroupResult) -> bool:
    return OTHER in group.labels.values()


def _by_fields(view: WindowResult) -> Sequence[Field]:
    return [field for _, field in view.sketch.selection.by]
