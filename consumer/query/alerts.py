"""Compares windows with the thresholds that the file sets, and puts any breach into words.

Values go by their lower bounds, so sketch error raises no alert. `trails.py` finds the breaches
that need no threshold.
"""

import json
import math
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from consumer.config.specs import Config, Limits, SketchSpec, StreamSpec
from consumer.extract.stored import stored_key
from consumer.fields import Composite, FieldPath
from consumer.keys import NONE, OTHER, Key, as_bytes, label_of
from consumer.masking import Masker
from consumer.metric import OVER_CAPACITY, Alert, Breach, Measure, WindowId
from consumer.query.window import GroupResult, Span, WindowResult
from consumer.runtime import MINUTE, SECOND
from consumer.state.checkpoint import GapReason
from consumer.types.frequency import FrequencyResult
from consumer.windows.plan import TALLY

MOST_OVER_LIMIT = 1000

_MOST_OF_ONE_PARTITION = 0.8
"""This share is a skew too, since with few partitions none can have four times its fair share."""
_LEAST_SPIKE_SHARE = 0.01
_USELESS_ERROR = 0.1
_TOPIC, _PARTITION = FieldPath("topic"), FieldPath("partition")
# A virtual environment that is not activated has the program, but not on the PATH.
_IS_OFF_PATH = Path(sys.argv[0]).name == "sketchwatch" and not shutil.which("sketchwatch")
_PROGRAM = str(Path(sys.argv[0]).absolute()) if _IS_OFF_PATH else "sketchwatch"


@dataclass(frozen=True)
class AlertSource:
    """A source is a sketch in its stream. It answers what alerts ask about groups and keys."""

    stream: StreamSpec
    sketch: SketchSpec
    topics: Mapping[str, int]
    """How many partitions each of the stream's topics has."""
    masker: Masker
    secret: bytes | None

    @cached_property
    def topic_label(self) -> str | None:
        """Returns the name of the label that holds the topic, if the sketch is split by topic."""
        if self.sketch.name == TALLY:
            return "topic"
        return next((name for name, field in self.sketch.selection.by if field == _TOPIC), None)

    @cached_property
    def ignored(self) -> set[bytes]:
        """Returns the keys that are configured to raise no alert, as results show them."""
        return set(map(self.shown, self.sketch.alerts.ignore))

    def shown(self, text: str) -> bytes:
        """Converts a key from the YAML file to the form that results show, so the two compare."""
        key = stored_key(text, self.sketch.selection, self.secret)
        return as_bytes(self.masker.given(key) if self.sketch.masks else key)

    def topic(self, group: Mapping[str, str]) -> str:
        """Returns the one topic that records with these `by` labels come from, or else ""."""
        if self.topic_label and self.topic_label in group:
            return group[self.topic_label]
        topics = self.stream.topics
        return topics[0] if len(self.stream.named_topics) == len(topics) == 1 else ""

    def partitions(self, group: Mapping[str, str]) -> int:
        """Returns the partition count of the topic of these `by` labels, or 1 if it is unknown."""
        return self.topics.get(self.topic(group)) or 1

    def is_watched(self, group: Mapping[str, str]) -> bool:
        """Returns whether alerts check these `by` labels: not if their topic is gone or ignored."""
        topic = self.topic(group)
        if self.sketch.name == TALLY and (not group or topic in self.sketch.alerts.ignore):
            return False  # the tally's group without labels is only the sum of its topics
        return not topic or bool(self.topics.get(topic))

    def is_none(self, key: bytes) -> bool:
        """Returns whether the key is or contains `__none__`, which stands for a missing field."""
        return NONE.encode() in key and NONE in _key_parts(self.sketch, key)

    def harmful(self, gaps: Iterable[GapReason]) -> set[GapReason]:
        """Returns the reasons for missing records that could mislead this sketch's alerts.

        In a sketch that is split by topic, an absent topic takes nothing from the others.
        """
        of_one_topic = {GapReason.TOPIC_MISSING, GapReason.TOPIC_DELETED}
        return set(gaps) - of_one_topic if self.topic_label else set(gaps)

    def for_group(self, alert: Alert, group: Mapping[str, str]) -> Alert:
        """Returns the alert, with a default skew threshold lowered for a topic of few partitions.

        Skew cannot exceed the partition count, so a small topic could never pass the usual default.
        """
        if alert.measure != Measure.SKEW or alert.is_set:
            return alert
        most = max(_MOST_OF_ONE_PARTITION * self.partitions(group), 1)
        return replace(alert, threshold=min(alert.threshold, most))

    def breach(
        self, alert: Alert, group: Mapping[str, str], key: bytes | None, value: float, **about: str
    ) -> Breach:
        """Builds the record that a key or `by` group set off an alert, with its own incident."""
        place = WindowId(self.stream.name, self.sketch.name, self.sketch.alerts.window)
        if self.sketch.name == TALLY:
            place = WindowId(self.stream.name, None, None)
        if topic := self.topic(group):
            about["topic"] = topic
        if alert.measure == Measure.SKEW and key is not None:
            about["partition"], whose = label_of(key), topic
        else:
            whose = f"{self.sketch.name} {label_of(key) if key else topic}".strip()
        parts = _key_parts(self.sketch, key or b"")
        text = _joined(parts) if len(parts) > 1 else label_of(key or b"")
        incident = f"{alert.name} {whose}"
        return Breach(alert, place, group, key, text, value, incident=incident, about=about)


class WindowJudge:
    """The window judge compares windows with thresholds, and remembers when each was passed."""

    def __init__(self) -> None:
        self._since: dict[object, int] = {}

    def breaches(
        self, windows: Sequence[WindowResult], unusual: Iterable[Breach], config: Config
    ) -> tuple[Breach, ...]:
        """Returns all pending and firing alerts: `unusual`, plus window values past a threshold."""
        streams = {each.name: each for each in config.streams}
        found = []
        for window in windows:
            if not (span := window.span) or not window.sketch.alerts.window:
                continue
            stream = streams[window.stream]
            source = AlertSource(
                stream, window.sketch, span.partitions, window.masker, config.secret
            )
            times = range(span.start - span.start % MINUTE, math.ceil(span.end / MINUTE) * MINUTE)
            for each in _window_breaches(source, window, span):
                since = self._since.get(each.identity, span.end)
                is_firing = span.end - since >= each.alert.minutes * MINUTE
                found.append(replace(each, times=times, since=since, is_firing=is_firing))
        self._since = {each.identity: each.since for each in found}
        return tuple(_with_leader(each, windows) for each in [*unusual, *found])


def _window_breaches(source: AlertSource, window: WindowResult, span: Span) -> Iterator[Breach]:
    """Yields a window's alerts: values past their thresholds, and a sketch that is too small."""
    alerts = window.sketch.alerts
    if not window.name.startswith("previous_"):
        for setting in sorted(_too_small(window)):
            breach = source.breach(OVER_CAPACITY, {}, None, 1, setting=setting)
            yield replace(breach, place=window.place, note=f"Change its {setting}.")
    if window.name != alerts.window:
        return
    for alert in alerts.by_window:
        if alert.measure == Measure.LIMIT and alerts.limit:
            yield from _over_limit(alert, source, window, alerts.limit)
        # A gap only lowers a count, but it may raise a share, or hide what came before.
        elif alert.measure == Measure.LEVEL or not source.harmful(span.gaps):
            yield from _over_threshold(alert, source, window, (span.end - span.start) / MINUTE)


def _over_threshold(
    alert: Alert, source: AlertSource, window: WindowResult, minutes: float
) -> Iterator[Breach]:
    """Yields a breach for each key past the alert's threshold in a window `minutes` long."""
    top = getattr(window.sketch.aggregator, "top", 0) + len(source.ignored)
    if alert.measure in (Measure.SHARE, Measure.GROWTH):  # no more keys can each have the share
        top = math.ceil(1 / (alert.threshold or _LEAST_SPIKE_SHARE))
    for group, key, item in _keys(source, window, top):
        if source.is_none(key) or not window.sketch.aggregator.has_series(group.result, item):
            continue
        value, threshold = item.lower_bound, alert.threshold
        if alert.measure == Measure.LEVEL:
            is_past = value >= threshold
        elif alert.measure == Measure.GROWTH:
            threshold = (alert.factor or 1) * (item.baseline or 0)
            is_judged = item.baseline is not None and item.share_lower_bound >= _LEAST_SPIKE_SHARE
            is_past = is_judged and value >= max(threshold, alert.floor)
        else:
            scale = source.partitions(group.labels) if alert.measure == Measure.SKEW else 1
            value = item.share_lower_bound * scale
            is_past = value > threshold and group.result.volume >= alert.floor * minutes
        if is_past:
            yield source.breach(replace(alert, threshold=threshold), group.labels, key, value)


def _over_limit(
    alert: Alert, source: AlertSource, window: WindowResult, limits: Limits
) -> list[Breach]:
    """Returns breaches for the keys or `by` groups furthest over their configured `limit`."""
    own: dict[bytes | None, float] = {source.shown(text): most for text, most in limits.keys}
    breaches = []
    for group, key, value in _limited_values(source, window, limits.least):
        default = None if key is not None and source.is_none(key) else limits.default
        if (limit := own.get(key, default)) is not None and value > limit:
            passed = replace(alert, threshold=limit)
            breaches.append(source.breach(passed, group.labels, key, value, limit=f"{limit:.15g}"))
    breaches.sort(key=lambda breach: breach.alert.threshold / breach.value)
    return breaches[:MOST_OVER_LIMIT]


def _limited_values(
    source: AlertSource, window: WindowResult, least: float
) -> Iterator[tuple[GroupResult, bytes | None, float]]:
    """Yields what to check against a `limit`: keys that may pass `least`, or else `by` groups."""
    if headline := window.sketch.aggregator.headline:
        for group in filter(_is_named, window.results()):
            values = [value for _, value in headline.samples(group.result)]
            if (bounds := getattr(group.result, "lower_bounds", None)) is not None:
                values = list(bounds.values())  # of a sample's quantiles
            if values:
                yield group, None, max(values)
        return
    top = 16  # it grows until no group's list ends with a key that may be over
    while any(
        len(items := group.result.top or ()) >= top and items[top - 1].estimate > least
        for group in window.results(top)
    ):
        top *= 8
    yield from ((group, key, item.lower_bound) for group, key, item in _keys(source, window, top))


def _keys(
    source: AlertSource, window: WindowResult, top: int
) -> Iterator[tuple[GroupResult, bytes, Any]]:
    """Yields each `by` group's top keys for alerts to check, less ignored keys and `__other__`."""
    for group in filter(_is_named, window.results(top)):
        for item in group.result.top or ():
            if (key := as_bytes(item.key)) not in source.ignored:
                yield group, key, item


def _too_small(window: WindowResult) -> set[str]:
    """Returns the names of the settings that leave a sketch too small for the window's traffic."""
    groups, alerts, settings = window.results(), window.sketch.alerts, set()
    volume = sum(group.result.volume for group in groups)
    is_judged = window.name == alerts.window
    limit = alerts.limit.least if is_judged and alerts.limit else math.inf
    levels = [a.threshold for a in alerts.by_window if is_judged and a.measure == Measure.LEVEL]
    for group in groups:
        result: Any = group.result
        if not _is_named(group) and result.volume > volume / 2:
            settings.add("max_groups")
        # A Bloom filter is full, or a spread sketch cannot see keys at its alert's threshold.
        if getattr(result, "saturated", False) or any(result.floor > each for each in levels):
            settings.add("capacity")
        # Frequency bounds are far apart, or a key could pass its limit between them.
        is_inexact = isinstance(result, FrequencyResult) and result.error and not group.partial
        if is_inexact and (result.error > _USELESS_ERROR or result.error * result.volume > limit):
            settings.add("epsilon")
    return settings


def _is_named(group: GroupResult) -> bool:
    """Returns False for `__other__`, which mixes all `by` groups past the cap and never alerts."""
    return OTHER not in group.labels.values()


def _with_leader(breach: Breach, windows: Sequence[WindowResult]) -> Breach:
    """Adds the partition's heaviest key to a skew alert, if a `[partition, key]` sketch has it."""
    if "partition" not in breach.about:
        return breach
    for window in windows:
        sketch, field = window.sketch, window.sketch.selection.key
        if window.stream != breach.place.stream or window.name != sketch.alerts.window:
            continue
        if not isinstance(field, Composite) or _PARTITION not in field.parts:
            continue
        if (group := window.group(breach.labels, 100)) is None:
            continue
        for item in group.result.top or ():
            parts = _key_parts(sketch, item.key)
            if len(parts) == len(field.parts) and sketch.aggregator.has_series(group.result, item):
                partition = parts.pop(field.parts.index(_PARTITION))
                if partition == breach.about["partition"]:
                    return replace(breach, note=f'Its leading key is "{_joined(parts)}".')
    return breach


def _key_parts(sketch: SketchSpec, key: Key) -> list[str]:
    """Returns a composite key's texts. A key that is plain, redacted or shortened is one part."""
    text = as_bytes(key).decode(errors="replace")
    if isinstance(sketch.selection.key, Composite) and text.startswith('["'):
        with suppress(ValueError):
            return list(map(str, json.loads(text)))
    return [text]


def _joined(parts: Iterable[str]) -> str:
    """Returns the parts of a composite key as one printable text."""
    return label_of(", ".join(parts).encode(errors="surrogatepass"))


def summary(breach: Breach) -> str:
    """Returns an alert's sentence for people: its value, what is usual or allowed, since when."""
    alert = breach.alert

    def text(number: float) -> str:
        if alert.unit == "share":
            return f"{number:.0%}" if number >= 0.1 else f"{number:.1%}"
        return f"{float(f'{number:.3g}'):,.0f}" if abs(number) >= 100 else f"{number:.3g}"

    words = f"{_subject(breach)} {alert.wording.format(text(breach.value))}"
    if breach.usual is not None:
        bound = "" if breach.key is None else " or less"
        words += f", against a usual {text(breach.usual)}{bound},"
    elif alert.is_set or alert.threshold:
        window = "" if breach.is_by_minute else f" in {breach.place.window}"
        kind = "limit" if alert.measure == Measure.LIMIT else "threshold"
        words += f"{window}, over its {kind} of {text(alert.threshold)},"
    return f"{words} since {_iso(breach.since)}. {breach.note}".strip()


def _subject(breach: Breach) -> str:
    """Returns the opening words of an alert's summary: its topic, partition, key or sketch."""
    if breach.place.sketch is None:
        return f"Topic {breach.about['topic']}"
    place = f"{breach.place.stream}/{breach.place.sketch}"
    if breach.labels:
        place += f" ({', '.join(f'{name}={value}' for name, value in breach.labels.items())})"
    if "partition" in breach.about:
        return f"Partition {breach.about['partition']} of {breach.about['topic']}, in {place},"
    return place if breach.key is None else f'Key "{breach.key_text}" of {place}'


def breach_command(breach: Breach, flags: Sequence[str]) -> str:
    """Returns the shell command with which an operator can inspect the records behind an alert."""
    label = None if breach.key is None else label_of(breach.key)
    return command(flags, breach.place, breach.times, label, breach.labels)


def command(
    flags: Sequence[str], place: WindowId, times: range, label: str | None, group: Mapping[str, str]
) -> str:
    """Returns a `sketchwatch explain` command line for a key, or with no key a stream's `scan`."""
    period = "--since", _iso(times.start), "--until", _iso(times.stop)
    if place.sketch is None or label is None:
        return shlex.join([_PROGRAM, "scan", *flags, "--stream", place.stream, *period])
    names = "--stream", place.stream, "--sketch", place.sketch, "--key", label
    where = (text for name, value in group.items() for text in ("--where", f"{name}={value}"))
    return shlex.join([_PROGRAM, "explain", *flags, *names, *where, *period])


def _iso(time: int) -> str:
    """Returns a time in ISO 8601, with its seconds unless they are 0."""
    return f"{datetime.fromtimestamp(time // SECOND, UTC):%Y-%m-%dT%H:%M:%SZ}".replace(":00Z", "Z")
