"""Keeps a few numbers of each minute of each sketch, and finds what is unusual in them.

A `Trail` turns stored panes into readings. The `MinuteJudge` makes a series of those for each thing
that an alert is about, has `judge` decide on it, and sorts the breaches into incidents.
"""

import struct
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

import msgspec
import numpy as np

from consumer.config.specs import Config, SketchSpec
from consumer.keys import label_of
from consumer.masking import Masker
from consumer.metric import KEY_SPIKE, Alert, Breach, Measure
from consumer.query.alerts import AlertSource
from consumer.query.usual import LEARNING_MINUTES, Series, Verdict, judge, lengths, median_over_time
from consumer.query.window import WindowResult
from consumer.runtime import DAY, MINUTE
from consumer.state.checkpoint import CheckpointIndex, GapReason, Part, PartKind
from consumer.types.base import Level
from consumer.types.frequency import Frequency
from consumer.windows.completeness import Completeness
from consumer.windows.layout import Segment
from consumer.windows.pane import Pane, load_pane
from consumer.windows.plan import TALLY, TRAIL_STRIDE, SketchPlan, StreamPlan, outlives_floor
from sketches.arrays import Array

_RECORDS_PER_LARGEST_WEIGHT = 10
_ENOUGH_VISITS = 10
_BEGAN_TOGETHER = 2 * MINUTE
_MOST_DELAY = 30 * MINUTE
"""A trail whose last complete minute is older than this is not judged."""
_EXPLAINED = 15 * MINUTE

Labels = tuple[tuple[str, str], ...]

_NUMBERS = struct.Struct("6d")
_decode_keys = msgspec.msgpack.Decoder(dict[bytes, Level]).decode


def _reading(volume: float, with_field: float, level: Level, keys: Mapping[bytes, Level]) -> bytes:
    """Packs a `by` group's alert values for one minute, in a tenth of the memory of objects."""
    return _NUMBERS.pack(volume, with_field, *level) + msgspec.msgpack.encode(keys)


_NO_LEVEL = Level(0, 0, 0)
_NO_RECORDS = _reading(0, 0, _NO_LEVEL, {})


class Readings:
    """Readings are what some minutes say of one group. Keys are unpacked only when needed."""

    def __init__(self, minutes: Sequence[int], packed: Sequence[bytes]) -> None:
        """Unpacks a `by` group's per-minute alert values into arrays, one element a minute."""
        self._packed, self.times = packed, np.array(minutes)
        numbers = np.frombuffer(b"".join([each[: _NUMBERS.size] for each in packed]))
        volume, with_field, low, high, records, visit = numbers.reshape(len(packed), -1).T
        self.volume: Array = volume
        self.with_field: Array = with_field
        """This is the volume of the records that had the sketch's field."""
        self.visit: Array = visit
        """One sampled run of records stood for this volume. It is 0 if all records were read."""
        self.of_group = Series(self.times, low, high, records)
        """This is the group's own value. In a sketch of keys, it bounds every unlisted key."""

    def leaders(self, least: float) -> list[bytes]:
        """Returns the keys whose value was surely above `least` in one of the last two minutes."""
        recent = (_decode_keys(each[_NUMBERS.size :]) for each in self._packed[-2:])
        return sorted({key for keys in recent for key, level in keys.items() if level.low > least})

    def of_keys(
        self, wanted: Iterable[bytes], least_records: float = 0
    ) -> Iterator[tuple[bytes, Series]]:
        """Yields each wanted key's value minute by minute, for alerts to compare with its past.

        A minute that does not list the key gives only an upper bound. Where heavy keys come and go,
        a new one is nothing unusual. So a key that most minutes lack is bounded by each minute's
        highest short-lived key, among those with `least_records`.
        """
        of_newcomers: list[float] = []
        for key in wanted:
            highs, counts = self._less_chance(self.of_group.high), self.of_group.records.tolist()
            unlisted = zip(repeat(0), highs, counts, repeat(0))
            levels = [
                keys.get(key, other) for keys, other in zip(self._keys, unlisted, strict=True)
            ]
            low, high, records, _ = np.array(levels).T
            if key not in self._steady_keys:
                of_newcomers = of_newcomers or self._highest_newcomers(least_records)
                high = np.maximum(high, of_newcomers)
            yield key, Series(self.times, low, high, records)

    def usual_level(self, key: bytes) -> float:
        """Returns an upper bound on a key's usual value. A short-lived key counts as unlisted."""
        series = dict(self.of_keys({key} & self._steady_keys)).get(key, self.of_group)
        return median_over_time(self.times, np.where(self.volume > 0, series.high, np.nan))

    def _highest_newcomers(self, least_records: float) -> list[float]:
        """Returns each minute's highest value among the keys that come and go from the top list."""
        newcomers = ([keys[key] for key in keys.keys() - self._steady_keys] for keys in self._keys)
        highs = [
            max((level.high for level in levels if level.records >= least_records), default=0)
            for levels in newcomers
        ]
        return self._less_chance(np.array(highs))

    def _less_chance(self, highs: Array) -> list[float]:
        """Caps the values of thinly sampled minutes at that of the first well-sampled minute.

        Whichever key a few sampled runs happened to meet would seem to hold much of their minute.
        """
        has_few = self.volume < _ENOUGH_VISITS * self.visit
        most = next(iter(highs[~has_few & (self.volume > 0)]), np.inf)
        return list(np.where(has_few, highs.clip(max=most), highs).tolist())

    @cached_property
    def _keys(self) -> list[dict[bytes, Level]]:
        return [_decode_keys(each[_NUMBERS.size :]) for each in self._packed]

    @cached_property
    def _steady_keys(self) -> set[bytes]:
        """Returns the keys that were among the top keys in most of the minutes that had records."""
        listed = Counter(key for keys in self._keys for key in keys)
        half = np.count_nonzero(self.volume) / 2
        return {key for key, count in listed.items() if count > half}


class Trail:
    """A trail holds one sketch's minutes. It keeps their parts only while more may come."""

    def __init__(
        self, plan: SketchPlan, read: Callable[[Pane], Iterator[tuple[Labels, bytes]]]
    ) -> None:
        """Starts the per-minute history that a sketch's alerts use. `read` summarises a pane."""
        self.plan, self._read = plan, read
        self._parts: dict[int, defaultdict[str, list[bytes]]] = {}
        """For each minute, the open parts of each writer, and the sealed ones under no name."""
        self._unread: set[int] = set()
        self.is_folded: dict[int, bool] = {}
        """For each minute that was read, whether some groups are hidden in `__other__`."""
        self.groups: dict[Labels, dict[int, bytes]] = {}
        """Each group's readings, by minute."""

    def __len__(self) -> int:
        """Returns how many minutes of the last hour have records."""
        return len(self._parts)

    def put(self, part: Part) -> None:
        """Adds a stored piece of a minute. Unless a delta, it replaces its writer's open ones."""
        start, writer = part.key.start, part.key.writer
        if start in self._parts or start not in self.is_folded:
            parts = self._parts.setdefault(start, defaultdict(list))
            if part.kind != PartKind.DELTA:
                parts.pop(writer, None)
            parts["" if part.kind == PartKind.SEALED else writer].append(part.data)
            self._unread.add(start)

    def expire(self, floor: int) -> None:
        """Drops the minutes before `floor`, but keeps a summary of every seventh for a day."""
        expired = [start for start in self._parts if start < floor]
        self.read([start for start in expired if outlives_floor(start, floor)])
        for start in expired:
            del self._parts[start]
            self._unread.discard(start)
        for start in [s for s in self.is_folded if s < floor and not outlives_floor(s, floor)]:
            self._forget(start)

    def read(self, minutes: Sequence[int]) -> None:
        """Recomputes the alert values of those of these minutes that have new stored data."""
        for start in self._unread.intersection(minutes):
            self._unread.remove(start)
            self._forget(start)
            stored = (data for _, parts in sorted(self._parts[start].items()) for data in parts)
            pane = Pane.merged(self.plan, [load_pane(self.plan, data) for data in stored])
            self.is_folded[start] = pane.folded is not None
            for labels, reading in self._read(pane):
                self.groups.setdefault(labels, {})[start] = reading

    def known(self, labels: Labels, minutes: Sequence[int]) -> list[int]:
        """Returns the minutes in which a `by` group's values are known, from its first on.

        A minute without the group is left out if the overflow group `__other__` may hide it.
        """
        own = self.groups[labels]
        first = next((index for index, start in enumerate(minutes) if start in own), len(minutes))
        return [start for start in minutes[first:] if start in own or not self.is_folded.get(start)]

    def readings(self, labels: Labels, minutes: Sequence[int]) -> Readings:
        """Returns a `by` group's alert values in these minutes, with zeros where it is absent."""
        own = self.groups.get(labels, {})
        return Readings(minutes, [own.get(start, _NO_RECORDS) for start in minutes])

    def _forget(self, start: int) -> None:
        """Drops the alert values of the minute at `start`, and any `by` group left with none."""
        if self.is_folded.pop(start, None) is not None:
            for own in self.groups.values():
                own.pop(start, None)
            self.groups = {labels: own for labels, own in self.groups.items() if own}


class Learning(NamedTuple):
    """This names a sketch, or a stream's own records, with groups that have too short a past."""

    stream: str
    sketch: str | None
    groups: int
    minutes_left: int
    """The fewest minutes with records that one of them still needs."""


class MinuteJudge:
    """The minute judge judges one stream's trails anew whenever another minute is complete."""

    def __init__(self, stream: StreamPlan, index: CheckpointIndex, config: Config) -> None:
        self._stream, self._index, self._config = stream, index, config
        self.trails = [Trail(plan, self._read) for plan in stream.trails]
        """The first is the *tally*, which counts the stream's records by topic."""
        self.breaches: list[Breach] = []
        self.learning: list[Learning] = []
        self.shares: dict[tuple[str, str], Readings] = {}
        """The past of each frequency sketch without groups, by stream and sketch."""
        self._firing: dict[object, Breach] = {}
        self._last_input: object = None

    def expire(self) -> None:
        """Drops the per-minute alert history that is too old, now that the watermark has moved."""
        for trail in self.trails:
            trail.expire(self._floor)

    def update(self, completeness: Completeness) -> None:
        """Re-evaluates the stream's per-minute alerts, if its minutes or their gaps changed."""

        def gaps(trail: Trail, start: int, stop: int) -> set[GapReason]:
            """Returns the reasons why missing records in this range may mislead an alert."""
            layout = trail.plan.layout
            segments = layout.split(Segment(layout.rings[0].pane_name, start, stop))
            return sources[trail].harmful(completeness.gaps(trail.plan.id, segments))

        if not self.trails:
            return
        sources = {trail: self._source(trail.plan.spec) for trail in self.trails}
        floor, end = self._floor, self._index.streams[self._stream.id].watermark
        if self._config.state.topic:  # other replicas may still hold the last minute
            end -= 2 * self._config.state.interval
        end -= end % MINUTE
        states = [(len(t), gaps(t, floor, end), gaps(t, end - MINUTE, end)) for t in self.trails]
        if (end, states) == self._last_input:
            return
        self._last_input, self.learning = (end, states), []

        day = range(_stride_from(floor - DAY), floor, TRAIL_STRIDE)
        found: list[Breach] = []
        for trail, source in sources.items():
            hour = [s for s in range(floor, end, MINUTE) if not gaps(trail, s, s + MINUTE)]
            trail.read(hour)
            if trail.groups and hour and hour[-1] >= end - _MOST_DELAY:
                found += self._judge_groups(trail, source, [*day, *hour])
                found += self._judge_missing(trail, source, [*day, *hour])
            else:
                self._note_learning(source.sketch, [LEARNING_MINUTES])
        self.breaches = self._in_incidents(_without_lesser(found))
        self._firing = {each.identity: each for each in self.breaches if each.is_firing}

    @property
    def _floor(self) -> int:
        """Returns the start of the last hour, for which the alert history keeps every minute."""
        return self.trails[0].plan.layout.horizon(self._index.streams[self._stream.id].watermark)

    def _source(self, sketch: SketchSpec) -> AlertSource:
        """Returns the helper that tells alerts about a sketch's topics, partitions and keys."""
        secret, topics = self._config.secret, self._index.streams[self._stream.id].topics
        masker = Masker.of(secret, self._index.cluster_id)
        return AlertSource(self._stream.spec, sketch, topics, masker, secret)

    def _read(self, pane: Pane) -> Iterator[tuple[Labels, bytes]]:
        """Reduces a one-minute pane to the packed values that alerts check, for each `by` group.

        The stream's own record count gives one result for each topic, and one for their total.
        """
        sketch, source = pane.plan.spec, self._source(pane.plan.spec)
        if sketch.name == TALLY:
            topics = pane.sketch.top(pane.sketch.capacity)
            counts = [((("topic", label_of(each.key)),), each.estimate) for each in topics]
            for labels, count in [((), pane.sketch.total), *counts]:
                yield labels, _reading(count, count, Level(count, count, count), {})
            return
        for group, volume, levels in WindowResult("", "", None, pane, source.masker).levels():
            listed = {key: level for key, level in levels.items() if key is not None}
            keys = {key: level for key, level in listed.items() if not source.is_none(key)}
            with_field = volume
            if isinstance(sketch.aggregator, Frequency):
                with_field *= 1 - sum(listed[key].low for key in listed.keys() - keys.keys())
            if [alert.measure for alert in sketch.alerts.by_minute] == [Measure.SKEW]:
                # Partitions with no more than their fair share would only take up memory.
                skew = source.for_group(sketch.alerts.by_minute[0], group).threshold
                least = skew / source.partitions(group)
                keys = {key: level for key, level in keys.items() if level.low > least}
            level = levels.get(None, _NO_LEVEL)
            yield tuple(group.items()), _reading(volume, with_field, level, keys)

    def _judge_groups(
        self, trail: Trail, source: AlertSource, minutes: Sequence[int]
    ) -> Iterator[Breach]:
        """Yields the alerts of each `by` group and its keys, and notes those too new to judge."""
        sketch, minutes_left = source.sketch, []
        alerts = [each for each in sketch.alerts.by_minute if each.measure != Measure.MISSING]
        for labels in trail.groups:
            group, known = dict(labels), trail.known(labels, minutes)
            if minutes[-1] not in known or not source.is_watched(group):
                continue
            readings = trail.readings(labels, known)
            learnt = int(lengths(readings.times)[readings.volume > 0].sum())
            if learnt < LEARNING_MINUTES and readings.volume[-1]:
                minutes_left.append(LEARNING_MINUTES - learnt)
            if learnt >= LEARNING_MINUTES and not group and KEY_SPIKE in sketch.aggregator.alerts:
                # They are made anew, since judging may unpack the keys, which would stay in memory.
                self.shares[source.stream.name, sketch.name] = trail.readings(labels, known)
            for alert in (source.for_group(each, group) for each in alerts):
                for key, series in self._series(alert, source, group, readings):
                    yield from self._judge(alert, source, group, key, series)
        self._note_learning(sketch, minutes_left)

    def _series(
        self, alert: Alert, source: AlertSource, group: Mapping[str, str], readings: Readings
    ) -> Iterator[tuple[bytes | None, Series]]:
        """Yields the per-minute values to check: each top key's, and for LEVEL the group's too."""
        scale = source.partitions(group) if alert.measure == Measure.SKEW else 1
        leaders = readings.leaders(max(alert.threshold, alert.gain) / scale)
        keys = [key for key in leaders if key not in source.ignored]
        if alert.measure == Measure.LEVEL:
            yield None, readings.of_group
            yield from readings.of_keys(keys, alert.floor)
            return
        for key, (times, low, high, records, *_) in readings.of_keys(keys):
            visits = _visits(records, readings.volume, readings.visit)
            if alert.is_set or source.sketch.alerts.floor is not None:
                records = readings.volume
            elif source.sketch.selection.weight is not None:
                # A few large records can make any share, however many small ones there are.
                counted = self._records(source.topic(group), times.tolist())
                records = np.minimum(counted, _RECORDS_PER_LARGEST_WEIGHT * records)
            yield key, Series(times, low * scale, high * scale, records, readings.volume, visits)

    def _judge_missing(
        self, trail: Trail, source: AlertSource, minutes: Sequence[int]
    ) -> Iterator[Breach]:
        """Yields an alert for each topic, or the stream, where unusually many records lack a field.

        Only topics have a count of all their records, so a topic's `by` groups are judged together.
        """
        by_minute = source.sketch.alerts.by_minute
        alert = next((each for each in by_minute if each.measure == Measure.MISSING), None)
        if alert is None:
            return
        by_topic = defaultdict(list)
        for labels in trail.groups:
            by_topic[tuple(pair for pair in labels if pair[0] == source.topic_label)].append(labels)
        unfolded = [start for start in minutes if not trail.is_folded.get(start)]
        for labels, groups in by_topic.items():
            oldest = min(groups, key=lambda each: min(trail.groups[each]))
            known = trail.known(oldest, minutes if groups == [labels] else unfolded)
            if minutes[-1] not in known or not source.is_watched(dict(labels)):
                continue
            records = self._records(source.topic(dict(labels)), known)
            readings = [trail.readings(each, known) for each in groups]
            taken = np.sum([each.with_field for each in readings], axis=0)
            visit = np.max([each.visit for each in readings], axis=0)
            visits = _visits(records, records, np.where(taken > 0, visit, visit.max()))
            if source.sketch.selection.weight is not None:  # weights tell only whether any counted
                taken = np.where(taken > 0, records, 0)
            share = np.clip(1 - taken / np.maximum(records, 1), 0, 1)
            series = Series(np.array(known), share, share, records, visits=visits)
            yield from self._judge(alert, source, dict(labels), None, series)

    def _records(self, topic: str, minutes: Sequence[int]) -> Array:
        """Returns how many records a topic had in each minute, or with no topic the stream."""
        return self.trails[0].readings((("topic", topic),) if topic else (), minutes).volume

    def _judge(
        self,
        alert: Alert,
        source: AlertSource,
        group: Mapping[str, str],
        key: bytes | None,
        series: Series,
    ) -> Iterator[Breach]:
        """Yields a breach if one key's or `by` group's per-minute values set off the alert.

        If the values show when it began, its incident name is left for `_in_incidents` to fill in.
        """
        breach = source.breach(alert, group, key, 0)
        old = self._firing.get(breach.identity)
        before = Verdict(old.since, old.value, old.usual, is_firing=True) if old else None
        if verdict := judge(alert, series, before):
            first, end = int(series.times[0]), int(series.times[-1]) + MINUTE
            has_start = _stride_from(verdict.since) > _stride_from(first)
            yield replace(
                breach,
                **verdict._asdict(),
                times=range(max(verdict.since, end - _EXPLAINED), end),
                is_by_minute=True,
                incident="" if has_start else breach.incident,
            )

    def _note_learning(self, sketch: SketchSpec, minutes_left: Sequence[int]) -> None:
        """Records that some of a sketch's `by` groups need more history before they can alert."""
        if minutes_left and any(alert.factor for alert in sketch.alerts.by_minute):
            names = self._stream.spec.name, None if sketch.name == TALLY else sketch.name
            self.learning.append(Learning(*names, len(minutes_left), min(minutes_left)))

    def _in_incidents(self, found: Sequence[Breach]) -> list[Breach]:
        """Gives alerts that began together in one topic one incident name, so they notify once.

        A new name would be a new notification. So an incident is numbered by its first minute that
        the alert history keeps for a day, which a restart finds again hours later.
        """
        latest: dict[str, tuple[int, str]] = {}
        breaches = []
        for each in sorted(found, key=lambda each: (each.since, each.identity not in self._firing)):
            incident = self._firing.get(each.identity, each).incident
            if not each.incident:
                topic = each.about.get("topic", each.place.stream)
                began, name = latest.get(topic, (0, ""))
                slack = _BEGAN_TOGETHER if each.since > self._floor else TRAIL_STRIDE
                if each.since > began + slack:
                    name = f"{topic} #{_stride_from(each.since) // TRAIL_STRIDE}"
                    if _stride_from(each.since) == _stride_from(began):  # that number is taken
                        name += f".{each.since % TRAIL_STRIDE // MINUTE}"
                    latest[topic] = each.since, incident or name
                incident = incident or name
            breaches.append(replace(each, incident=incident))
        return breaches


def _visits(records: Array, volume: Array, visit: Array) -> Array | None:
    """Returns each minute's sample size, in sampled runs or else records. None if unsampled."""
    return np.divide(volume, visit, out=records.copy(), where=visit > 0) if visit.any() else None


def _without_lesser(found: Sequence[Breach]) -> list[Breach]:
    """Drops alerts that a graver one on the same key repeats, unless only the lesser is firing."""
    by_identity = {each.identity: each for each in found}

    def is_said(breach: Breach) -> bool:
        """Returns whether a graver alert on the same key makes this one redundant."""
        if breach.alert.yields_to is None:
            return False
        graver = by_identity.get(replace(breach, alert=breach.alert.yields_to).identity)
        return graver is not None and (graver.is_firing or not breach.is_firing)

    return [each for each in found if not is_said(each)]


def _stride_from(time: int) -> int:
    """Rounds a time up to the next of the one-in-seven minutes that alerts remember for a day."""
    return time + -time % TRAIL_STRIDE
