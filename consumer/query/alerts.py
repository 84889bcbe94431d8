"""Finds the breaches that raise alerts, and puts them into words.

`MinuteJudge` compares a stream's last minutes with what is usual. `WindowJudge` compares windows
with the thresholds that the file sets. Both go by lower bounds, so sketch error raises no alert.
"""

import json
import math
import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from consumer.config.specs import Config, Limits, SketchSpec, StreamSpec
from consumer.extract.table import stored_key
from consumer.fields import Composite, FieldPath
from consumer.keys import NONE, OTHER, Key, as_bytes, label_of
from consumer.masking import Masker
from consumer.metric import KEY_SPIKE, OVER_CAPACITY, Alert, Breach
from consumer.query.usual import (
    LEARNING_MINUTES,
    Labels,
    Reading,
    Series,
    Trail,
    Verdict,
    judge,
    newcomers,
    usual_levels,
)
from consumer.query.window import GroupResult, WindowResult
from consumer.runtime import DAY, MINUTE, SECOND
from consumer.state.checkpoint import CheckpointIndex, GapReason
from consumer.types.base import Level
from consumer.types.frequency import FrequencyResult
from consumer.windows.completeness import Completeness
from consumer.windows.layout import Segment
from consumer.windows.pane import Pane
from consumer.windows.plan import TALLY, TRAIL_STRIDE, SketchPlan, StreamPlan

MOST_OVER_LIMIT = 1000

_MOST_OF_ONE_PARTITION = 0.8
"""This share is a skew too, since with few partitions none can have four times its fair share."""
_RECORDS_PER_LARGEST_WEIGHT = 10
_BEGAN_TOGETHER = 2 * MINUTE
_MOST_DELAY = 30 * MINUTE
_LEAST_SPIKE_SHARE = 0.01
_USELESS_ERROR = 0.1
_EXPLAINED = 15 * MINUTE
_TOPIC, _PARTITION = FieldPath("topic"), FieldPath("partition")
# A virtual environment that is not activated has the program, but not on the PATH.
_IS_OFF_PATH = Path(sys.argv[0]).name == "sketchwatch" and not shutil.which("sketchwatch")
_PROGRAM = str(Path(sys.argv[0]).absolute()) if _IS_OFF_PATH else "sketchwatch"
_NO_LEVEL = Level(0, 0, 0)


class Learning(NamedTuple):
    """This names a sketch, or a stream's own records, with groups that have too short a past."""

    stream: str
    sketch: str | None
    groups: int
    minutes_left: int
    """The fewest minutes with records that one of them still needs."""


class MinuteJudge:
    """This judges one stream's trails anew whenever another minute is complete."""

    def __init__(self, stream: StreamPlan, index: CheckpointIndex, config: Config) -> None:
        self._stream, self._index, self._config = stream, index, config
        self.trails = [Trail(plan, self._read) for plan in stream.trails]
        """The first is the tally."""
        self.breaches: list[Breach] = []
        self.learning: list[Learning] = []
        self.usual_shares: dict[tuple[str, str], dict[bytes | None, float]] = {}
        """For each frequency sketch without groups, what its keys usually hold at most."""
        self._judged: object = None

    @property
    def _floor(self) -> int:
        """Returns the oldest minute from which the trails have every minute."""
        watermark = self._index.streams[self._stream.id].watermark
        return self.trails[0].plan.layout.horizon(watermark) if self.trails else watermark

    def expire(self) -> None:
        floor = self._floor
        for trail in self.trails:
            trail.expire(floor)

    def update(self, completeness: Completeness) -> None:
        """Renews `breaches` and `learning`, if the minutes or their gaps have changed."""
        state, end = self._config.state, self._index.streams[self._stream.id].watermark
        end -= 2 * state.interval if state.topic else 0  # other replicas may still hold the minute
        end -= end % MINUTE
        ranges = (self._floor, end), (end - MINUTE, end)
        gaps = [self._gaps(completeness, t.plan, *r) for t in self.trails for r in ranges]
        judged = end, gaps, sum(map(len, self.trails))
        if judged == self._judged:
            return
        self._judged, self.learning = judged, []
        firing: dict[object, Breach] = {
            each.identity: each for each in self.breaches if each.is_firing
        }
        found: list[Breach] = []
        for trail in self.trails:
            starts = range(self._floor, end, MINUTE)
            minutes = [s for s in starts if not self._gaps(completeness, trail.plan, s, s + MINUTE)]
            trail.read(minutes)
            if minutes and minutes[-1] >= end - _MOST_DELAY:
                first = self._floor - DAY
                minutes[:0] = range(first + -first % TRAIL_STRIDE, self._floor, TRAIL_STRIDE)
            else:
                minutes = []
            found += self._judge_trail(trail, minutes, firing)
        self.breaches = self._in_incidents(found, firing)

    def _gaps(
        self, completeness: Completeness, plan: SketchPlan, start: int, stop: int
    ) -> set[GapReason]:
        segments = plan.layout.split(Segment(plan.layout.rings[0].pane_name, start, stop))
        return _harmful(completeness.of(plan.id, segments).gaps, plan.spec)

    def _read(self, plan: SketchPlan, pane: Pane) -> dict[Labels, Reading]:
        """Returns each group's reading of a minute. The tally's groups are its topics, and all."""
        if plan.spec.name == TALLY:
            counts: dict[Labels, float] = {(): pane.sketch.total}
            for item in pane.sketch.top(pane.sketch.capacity):
                counts[(("topic", label_of(item.key)),)] = item.estimate
            return {labels: Reading(n, {None: Level(n, n, n)}) for labels, n in counts.items()}
        readings = {}
        for labels, volume, levels in WindowResult("", "", None, pane, self._masker).levels():
            if [alert.setting for alert in plan.spec.alerts.by_minute] == ["skew"]:
                # Partitions with about their fair share would only take up memory.
                fair = 1 / self._partitions(plan.spec, labels)
                levels = {k: v for k, v in levels.items() if k is None or v.low > 1.1 * fair}
            readings[tuple(labels.items())] = Reading(volume, levels)
        return readings

    @property
    def _masker(self) -> Masker:
        return Masker.of(self._config.secret, self._index.cluster_id)

    def _partitions(self, sketch: SketchSpec, labels: Mapping[str, str]) -> int:
        """Returns how many partitions the group's topic has, idle ones too."""
        topics = self._index.streams[self._stream.id].topics
        return topics.get(_topic(self._stream.spec, sketch, labels)) or 1

    def _judge_trail(
        self, trail: Trail, minutes: Sequence[int], firing: Mapping[object, Breach]
    ) -> Iterator[Breach]:
        """Yields the breaches of one trail, and notes whether it is still learning."""
        sketch, stream = trail.plan.spec, self._stream.spec
        topics = self._index.streams[self._stream.id].topics
        ignored = _shown(sketch.alerts.ignore, sketch, self._masker, self._config)
        lacking = [] if trail.groups and minutes else [LEARNING_MINUTES]
        for labels in trail.groups if minutes else ():
            topic = _topic(stream, sketch, dict(labels))
            is_gone = topic and not topics.get(topic)
            if is_gone or (sketch.name == TALLY and (not labels or topic.encode() in ignored)):
                continue
            readings = trail.readings(labels, minutes)
            if not readings or max(readings) != minutes[-1]:
                continue
            known = sum(each.volume > 0 for each in readings.values())
            if known < LEARNING_MINUTES and readings[minutes[-1]].volume:
                lacking.append(LEARNING_MINUTES - known)
            if known >= LEARNING_MINUTES and not labels and KEY_SPIKE in sketch.aggregator.alerts:
                self.usual_shares[stream.name, sketch.name] = usual_levels(readings)
            for alert in sketch.alerts.by_minute:
                for key, series in self._series(alert, trail, labels, readings):
                    if key not in ignored:
                        yield from self._breach(alert, sketch, dict(labels), key, series, firing)
        if lacking and any(alert.factor for alert in sketch.alerts.by_minute):
            name = sketch.name or None
            self.learning.append(Learning(stream.name, name, len(lacking), min(lacking)))

    def _series(
        self, alert: Alert, trail: Trail, labels: Labels, readings: Mapping[int, Reading]
    ) -> Iterator[tuple[bytes | None, Series]]:
        """Yields the series that an alert judges in a group: its own, or those of leading keys."""
        sketch, minutes, past = trail.plan.spec, list(readings), list(readings.values())
        times = np.array(minutes)
        if alert.setting == "missing":
            # Other groups than topics have no count of their records, so all are judged as one.
            is_by_topic = _by_fields(sketch) == [_TOPIC]
            if is_by_topic or labels == next(iter(trail.groups)):
                yield None, self._missing(trail, labels if is_by_topic else None, minutes)
            return
        if sketch.name == TALLY or not sketch.aggregator.key_result:
            levels = [each.levels.get(None, _NO_LEVEL) for each in past]
            yield None, Series(times, *np.array(levels).T)
            return
        scale = self._partitions(sketch, dict(labels)) if alert.setting == "skew" else 1
        least = alert.gain if scale == 1 else 1.1 / scale
        recent = (pair for each in past[-2:] for pair in each.levels.items())
        keys = {k for k, level in recent if level.low > least and not _is_none(sketch, k or b"")}
        if not keys:
            return
        steady, others = newcomers(past)
        volume = np.array([each.volume for each in past])
        for key in sorted(keys, key=repr):
            levels = [each.levels.get(key) or each.levels.get(None, _NO_LEVEL) for each in past]
            low, high, records = np.array(levels).T
            if key not in steady:
                high = np.maximum(high, others)
            is_of_volume = alert.setting in ("share", "spike", "skew")
            if is_of_volume and (alert.is_set or sketch.alerts.floor is not None):
                records = volume
            elif is_of_volume and sketch.selection.weight is not None:
                # A few large records can make any share, however many small ones there are.
                counted = self._records(_topic(self._stream.spec, sketch, dict(labels)), minutes)
                records = np.minimum(counted, _RECORDS_PER_LARGEST_WEIGHT * records)
            yield key, Series(times, low * scale, high, records, volume if is_of_volume else None)

    def _records(self, topic: str, minutes: Sequence[int]) -> Any:
        """Returns how many records a topic had in each minute, or with no topic the stream."""
        tally = self.trails[0].readings((("topic", topic),) if topic else (), minutes)
        return np.array([tally[start].volume if start in tally else 0 for start in minutes])

    def _missing(self, trail: Trail, labels: Labels | None, minutes: Sequence[int]) -> Series:
        """Returns the share of a topic's records, or the stream's, that a sketch has no key of."""
        sketch = trail.plan.spec
        records, taken = self._records(labels[0][1] if labels else "", minutes), Counter[int]()
        for group in [labels] if labels else trail.groups:
            for start, (volume, levels) in trail.readings(group, minutes).items():
                is_share = sketch.aggregator.result is FrequencyResult
                none = sum(
                    v.low for k, v in levels.items() if is_share and k and _is_none(sketch, k)
                )
                taken[start] += volume * (1 - none)  # type: ignore[assignment]
        counted = np.array([taken[start] for start in minutes])
        if sketch.selection.weight is not None:  # weights tell only whether any record counted
            counted = records * (counted > 0)
        if not labels:
            records = records * [not trail.is_folded.get(start) for start in minutes]
        share = np.clip(1 - counted / np.maximum(records, 1), 0, 1)
        return Series(np.array(minutes), share, share, records)

    def _breach(
        self,
        alert: Alert,
        sketch: SketchSpec,
        labels: Mapping[str, str],
        key: bytes | None,
        series: Series,
        firing: Mapping[object, Breach],
    ) -> Iterator[Breach]:
        """Yields the breach that a series shows, if any."""
        if alert.setting == "skew" and not alert.is_set:
            most = _MOST_OF_ONE_PARTITION * self._partitions(sketch, labels)
            alert = replace(alert, threshold=min(alert.threshold, max(most, 1)))
        if alert.setting == "missing" and _by_fields(sketch) != [_TOPIC]:
            labels = {}
        breach = _new_breach(alert, self._stream.spec, sketch, labels, key, 0)
        old = firing.get(breach.identity)
        before = Verdict(old.since, old.value, old.usual, True) if old else None
        if found := judge(alert, series, before):
            end = int(series.times[-1]) + MINUTE
            times = range(max(found.since, end - _EXPLAINED), end)
            # The start of what is older than the hour, or than all that is known, is not certain.
            is_dated = found.since > max(self._floor, series.times[0])
            incident = "" if is_dated else breach.incident
            yield replace(
                breach, **found._asdict(), times=times, is_by_minute=True, incident=incident
            )

    def _in_incidents(self, found: list[Breach], firing: Mapping[object, Breach]) -> list[Breach]:
        """Returns the breaches, with one incident for those that began together in one topic."""
        hot = {(b.identity[1:]): b.is_firing for b in found if b.alert.setting == "share"}
        latest: dict[str, tuple[int, str]] = {}
        breaches = []
        for each in sorted(found, key=lambda each: (each.since, each.identity not in firing)):
            if each.alert.setting == "spike" and hot.get(each.identity[1:], -1) >= each.is_firing:
                continue  # a hot key has spiked too
            topic = each.about.get("topic", "")
            began, incident = latest.get(topic, (0, ""))
            if each.identity in firing:
                incident = firing[each.identity].incident
            elif each.incident:
                incident = each.incident
            elif each.since > began + _BEGAN_TOGETHER:
                incident = f"{topic or each.stream} {_iso(each.since)}"
            if each.since > began + _BEGAN_TOGETHER and not each.incident:
                latest[topic] = each.since, incident
            breaches.append(replace(each, incident=incident))
        return breaches


class WindowJudge:
    """This compares windows with thresholds, and remembers since when each has been passed."""

    def __init__(self) -> None:
        self._since: dict[object, int] = {}

    def breaches(
        self, windows: Sequence[WindowResult], unusual: Iterable[Breach], config: Config
    ) -> tuple[Breach, ...]:
        """Returns the breaches of the windows, together with those that the trails showed."""
        streams, found, since = {each.name: each for each in config.streams}, [*unusual], {}
        for view in windows:
            if view.span and view.sketch.alerts.window:
                end = view.span.end
                times = range(view.span.start // MINUTE * MINUTE, -(-end // MINUTE) * MINUTE)
                for each in _window_breaches(view, streams[view.stream], config):
                    since[each.identity] = began = self._since.get(each.identity, end)
                    is_firing = end - began >= each.alert.minutes * MINUTE
                    found.append(replace(each, times=times, since=began, is_firing=is_firing))
        self._since = dict(since.items())
        return tuple(_with_leader(each, windows) for each in found)


def _window_breaches(view: WindowResult, stream: StreamSpec, config: Config) -> Iterator[Breach]:
    """Yields what is past a threshold in a window."""
    sketch, alerts = view.sketch, view.sketch.alerts
    if not view.window.startswith("previous_"):
        for setting in sorted(_too_small(view)):
            breach = _new_breach(OVER_CAPACITY, stream, sketch, {}, None, 1, {"setting": setting})
            yield replace(breach, window=view.window, note=f"Change its {setting}.")
    if view.window != alerts.window:
        return
    assert view.span is not None
    ignored = _shown(alerts.ignore, sketch, view.masker, config)
    minutes = (view.span.end - view.span.start) / MINUTE
    for alert in alerts.by_window:
        if alert.setting == "limit":
            assert alerts.limit is not None
            yield from _over_limit(alert, view, stream, alerts.limit, config)
        # A gap only lowers a count, but it may raise a share, or hide what came before.
        elif alert.setting == "spread" or not _harmful(view.span.gaps, sketch):
            top = math.ceil(1 / alert.threshold) if alert.setting == "share" else None
            for group, item in _items(view, top, ignored):
                result, threshold = group.result, alert.threshold
                value, is_judged = item.lower_bound, sketch.aggregator.has_series(result, item)
                if alert.setting == "spike":
                    is_judged &= item.baseline is not None and value >= alert.floor
                    is_judged &= item.share_lower_bound >= _LEAST_SPIKE_SHARE
                    threshold = (alert.factor or 1) * (item.baseline or 0)
                elif alert.setting != "spread":
                    is_judged &= result.volume >= alert.floor * minutes
                    value = item.share_lower_bound
                    if alert.setting == "skew":
                        topic = _topic(stream, sketch, group.labels)
                        value *= view.span.partitions.get(topic, 1)
                is_past = (
                    value > threshold if alert.setting in ("share", "skew") else value >= threshold
                )
                if is_judged and is_past:
                    own = replace(alert, threshold=threshold)
                    yield _new_breach(own, stream, sketch, group.labels, as_bytes(item.key), value)


def _over_limit(
    alert: Alert, view: WindowResult, stream: StreamSpec, limits: Limits, config: Config
) -> list[Breach]:
    """Returns the keys that are over their limits, or the groups if the type names no keys."""
    sketch, breaches = view.sketch, []
    values: list[tuple[GroupResult, bytes | None, float]] = []
    own: dict[bytes | None, float] = {}
    if headline := sketch.aggregator.headline:
        for group in filter(_is_named, view.results()):
            samples = [value for _, value in headline.samples(group.result)]
            if (bounds := getattr(group.result, "lower_bounds", None)) is not None:
                samples = list(bounds.values())  # of a sample's quantiles
            values += [(group, None, max(samples))] if samples else []
    else:
        for text, most in limits.keys:
            own |= dict.fromkeys(_shown([text], sketch, view.masker, config), most)
        top = 16
        while any(
            len(items := group.result.top or ()) >= top and items[top - 1].estimate > limits.least
            for group in view.results(top)
        ):
            top *= 8
        ignored = _shown(sketch.alerts.ignore, sketch, view.masker, config)
        values += [(g, as_bytes(i.key), i.lower_bound) for g, i in _items(view, top, ignored, own)]
    for group, key, value in values:
        if (limit := own.get(key, limits.default)) is not None and value > limit:
            about, passed = {"limit": f"{limit:.15g}"}, replace(alert, threshold=limit)
            breaches.append(_new_breach(passed, stream, sketch, group.labels, key, value, about))
    breaches.sort(key=lambda breach: breach.alert.threshold / breach.value)
    return breaches[:MOST_OVER_LIMIT]


def _too_small(view: WindowResult) -> set[str]:
    """Returns the settings that would have to change for the window to say much."""
    groups, alerts, settings = view.results(), view.sketch.alerts, set()
    is_judged = view.window == alerts.window
    limit = alerts.limit.least if is_judged and alerts.limit else math.inf
    spread = [a.threshold for a in alerts.by_window if is_judged and a.setting == "spread"]
    for group in groups:
        result: Any = group.result
        if not _is_named(group) and 2 * result.volume > sum(g.result.volume for g in groups):
            settings.add("max_groups")
        if getattr(result, "saturated", False) or any(result.floor > each for each in spread):
            settings.add("capacity")
        is_inexact = isinstance(result, FrequencyResult) and result.error and not group.partial
        if is_inexact and (result.error > _USELESS_ERROR or result.error * result.volume > limit):
            settings.add("epsilon")
    return settings


def _items(
    view: WindowResult, top: int | None, ignored: Collection[bytes], also: Collection[object] = ()
) -> Iterator[tuple[GroupResult, Any]]:
    """Yields the keys that can be held to account: `__none__` and `__other__` are many in one."""
    for group in filter(_is_named, view.results(top)):
        for item in group.result.top or ():
            key = as_bytes(item.key)
            if key not in ignored and (key in also or not _is_none(view.sketch, key)):
                yield group, item


def _new_breach(
    alert: Alert,
    stream: StreamSpec,
    sketch: SketchSpec,
    labels: Mapping[str, str],
    key: bytes | None,
    value: float,
    about: Mapping[str, str] | None = None,
) -> Breach:
    """Returns a breach that is an incident of its own."""
    about = dict(about or {})
    if topic := _topic(stream, sketch, labels):
        about["topic"] = topic
    if alert.setting == "skew" and key is not None:
        about["partition"] = label_of(key)
    name, window = (None, None) if sketch.name == TALLY else (sketch.name, sketch.alerts.window)
    whose = topic if alert.setting == "skew" else f"{name} {label_of(key) if key else topic}"
    incident = f"{alert.name} {whose}".strip()
    parts = _key_parts(sketch, key or b"")
    text = _joined(parts) if len(parts) > 1 else label_of(key or b"")
    breach = Breach(alert, stream.name, name, window, labels, key, text, value)
    return replace(breach, incident=incident, about=about)


def _with_leader(breach: Breach, windows: Sequence[WindowResult]) -> Breach:
    """Names a skewed partition's heaviest key, if a sketch of `[partition, key]` tells it."""
    for view in windows if "partition" in breach.about else ():
        field = view.sketch.selection.key
        if view.stream != breach.stream or view.window != view.sketch.alerts.window:
            continue
        if isinstance(field, Composite) and _PARTITION in field.parts:
            group = view.group(breach.labels, 100)
            for item in group.result.top or () if group else ():
                parts = _key_parts(view.sketch, item.key)
                if (
                    len(parts) == len(field.parts)
                    and parts.pop(field.parts.index(_PARTITION)) == breach.about["partition"]
                    and view.sketch.aggregator.has_series(group and group.result, item)
                ):
                    return replace(breach, note=f'Its leading key is "{_joined(parts)}".')
    return breach


def _harmful(gaps: Iterable[GapReason], sketch: SketchSpec) -> set[GapReason]:
    """Returns the gaps that distort values. A topic that is not there takes nothing from others."""
    is_by_topic = _TOPIC in _by_fields(sketch) or sketch.name == TALLY
    return set(gaps) - (
        {GapReason.TOPIC_MISSING, GapReason.TOPIC_DELETED} if is_by_topic else set()
    )


def _topic(stream: StreamSpec, sketch: SketchSpec, labels: Mapping[str, str]) -> str:
    """Returns the one topic that a group's records are from, or "" if they may be from several."""
    names = (
        ["topic"] if sketch.name == TALLY else [n for n, f in sketch.selection.by if f == _TOPIC]
    )
    if names and names[0] in labels:
        return labels[names[0]]
    return stream.topics[0] if len(stream.named_topics) == len(stream.topics) == 1 else ""


def _by_fields(sketch: SketchSpec) -> list[object]:
    return [field for _, field in sketch.selection.by]


def _is_named(group: GroupResult) -> bool:
    return OTHER not in group.labels.values()


def _shown(texts: Iterable[str], sketch: SketchSpec, masker: Masker, config: Config) -> set[bytes]:
    """Returns keys of the file as results show them."""
    keys = (stored_key(text, sketch.selection, config.secret) for text in texts)
    return {as_bytes(masker.given(key) if sketch.masks else key) for key in keys}


def _is_none(sketch: SketchSpec, key: bytes) -> bool:
    """Returns whether the key stands for records that lack the field, or a part of it."""
    return NONE.encode() in key and NONE in _key_parts(sketch, key)


def _key_parts(sketch: SketchSpec, key: Key) -> list[str]:
    """Returns a composite key's texts. A key that is plain, redacted or shortened is one part."""
    text = as_bytes(key).decode(errors="replace")
    if isinstance(sketch.selection.key, Composite) and text.startswith('["'):
        with suppress(ValueError):
            return list(map(str, json.loads(text)))
    return [text]


def _joined(parts: Iterable[str]) -> str:
    return label_of(", ".join(parts).encode(errors="surrogatepass"))


def summary(breach: Breach) -> str:
    """Returns a sentence with the breach's value, what is usual or allowed, and since when."""

    def text(number: float) -> str:
        if alert.unit == "share":
            return f"{number:.0%}" if number >= 0.1 else f"{number:.1%}"
        return f"{float(f'{number:.3g}'):,.0f}" if abs(number) >= 100 else f"{number:.3g}"

    alert, group = breach.alert, ", ".join(f"{name}={v}" for name, v in breach.labels.items())
    subject = f"{breach.stream}/{breach.sketch}" + (f" ({group})" if group else "")
    if breach.sketch is None:
        subject = f"Topic {breach.about['topic']}"
    elif "partition" in breach.about:
        subject = f"Partition {breach.about['partition']} of {breach.about['topic']}, in {subject},"
    elif breach.key is not None:
        subject = f'Key "{breach.key_text}" of {subject}'
    words = f"{subject} {alert.wording.format(text(breach.value))}"
    if breach.usual is not None:
        words += f", against a usual {text(breach.usual)}{' or less' * (breach.key is not None)},"
    elif alert.threshold:
        words += "" if breach.is_by_minute else f" in {breach.window}"
        words += f", over its {'limit' if 'limit' in breach.about else 'threshold'}"
        words += f" of {text(alert.threshold)},"
    return f"{words} since {_iso(breach.since)}. {breach.note}".strip()


def breach_command(breach: Breach, flags: Sequence[str]) -> str:
    label = None if breach.key is None else label_of(breach.key)
    return command(flags, breach.stream, breach.times, breach.sketch, label, breach.labels)


def command(
    flags: Sequence[str],
    stream: str,
    times: range,
    sketch: str | None,
    label: str | None,
    group: Mapping[str, str],
) -> str:
    """Returns the command that explains a key, or else scans a stream, on the service's machine."""
    period = "--since", _iso(times.start), "--until", _iso(times.stop)
    if sketch is None or label is None:
        return shlex.join([_PROGRAM, "scan", *flags, "--stream", stream, *period])
    names = "--stream", stream, "--sketch", sketch, "--key", label
    where = (text for name, value in group.items() for text in ("--where", f"{name}={value}"))
    return shlex.join([_PROGRAM, "explain", *flags, *names, *where, *period])


def _iso(time: int) -> str:
    """Returns a time in ISO 8601, with its seconds unless they are 0."""
    return f"{datetime.fromtimestamp(time // SECOND, UTC):%Y-%m-%dT%H:%M:%SZ}".replace(":00Z", "Z")
