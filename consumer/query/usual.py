"""What is usual for a key, a group or a topic, and whether its last minutes are out of order.

A `Trail` holds a reading of each group for each minute of the last hour, and for one minute in
seven of the day before. `judge` compares the end of one value's `Series` with the rest of it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from consumer.metric import Alert
from consumer.runtime import DAY, HOUR, MINUTE
from consumer.state.checkpoint import Part, PartKind
from consumer.types.base import Level
from consumer.windows.pane import Pane, load_pane
from consumer.windows.plan import TRAIL_STRIDE, SketchPlan, outlives_floor
from sketches.arrays import Array

LEARNING_MINUTES = 20
"""Nothing is unusual until this many minutes with records came before it."""

_STEP_MINUTES = 3
_SOMEWHAT = 1.3
"""A value that has changed by less than this factor counts as the same."""
_JOB_PERIODS = (2, 3, 4, 5, 6, 10, 12, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720)
_SAME_HOUR = 30 * MINUTE

Labels = tuple[tuple[str, str], ...]


class Reading(NamedTuple):
    """A reading is what one minute says of one group. Its keys are as they are shown."""

    volume: float
    levels: dict[bytes | None, Level]


_NO_RECORDS = Reading(0, {})
_decode = msgspec.msgpack.Decoder(Reading).decode


class Trail:
    """A trail holds one sketch's minutes. It keeps their parts only while more may come."""

    def __init__(
        self, plan: SketchPlan, read: Callable[[SketchPlan, Pane], Mapping[Labels, Reading]]
    ) -> None:
        self.plan, self._read = plan, read
        self._parts: dict[int, defaultdict[str, list[bytes]]] = {}
        """For each minute, the open parts of each writer, and the sealed ones under no name."""
        self._unread: set[int] = set()
        self.is_folded: dict[int, bool] = {}
        """For each minute that was read, whether some groups are hidden in `__other__`."""
        self.groups: dict[Labels, dict[int, bytes]] = {}
        """Each group's readings by minute, packed, which takes a tenth of the memory."""

    def __len__(self) -> int:
        """Returns how many minutes of the last hour have records."""
        return len(self._parts)

    def put(self, part: Part) -> None:
        """Adds a stored part. Unless it is a delta, it replaces its writer's open parts."""
        start, writer = part.key.start, part.key.writer
        if start in self._parts or start not in self.is_folded:
            parts = self._parts.setdefault(start, defaultdict(list))
            if part.kind != PartKind.DELTA:
                parts.pop(writer, None)
            parts["" if part.kind == PartKind.SEALED else writer].append(part.data)
            self._unread.add(start)

    def expire(self, floor: int) -> None:
        """Keeps only the readings of minutes before the floor, and only those that outlive it."""
        if expired := [start for start in self._parts if start < floor]:
            self.read([start for start in expired if outlives_floor(start, floor)])
            for start in expired:
                del self._parts[start]
                self._unread.discard(start)
        for start in [s for s in self.is_folded if s < floor and not outlives_floor(s, floor)]:
            self._forget(start)

    def read(self, minutes: Sequence[int]) -> None:
        """Brings the readings of these minutes up to date with their parts."""
        for start in self._unread.intersection(minutes):
            self._unread.remove(start)
            self._forget(start)
            stored = (data for _, parts in sorted(self._parts[start].items()) for data in parts)
            pane = Pane.merged(self.plan, [load_pane(self.plan, data) for data in stored])
            self.is_folded[start] = pane.folded is not None
            for labels, reading in self._read(self.plan, pane).items():
                self.groups.setdefault(labels, {})[start] = msgspec.msgpack.encode(reading)

    def readings(self, labels: Labels, minutes: Sequence[int]) -> dict[int, Reading]:
        """Returns a group's readings from its first on, for those minutes that can tell."""
        own = self.groups.get(labels, {})
        first = min(own.keys() & minutes, default=None)
        return {
            start: _decode(own[start]) if start in own else _NO_RECORDS
            for start in minutes
            if first is not None and start >= first
            if start in own or not self.is_folded.get(start)
        }

    def _forget(self, start: int) -> None:
        if self.is_folded.pop(start, None) is not None:
            for own in self.groups.values():
                own.pop(start, None)
            self.groups = {labels: own for labels, own in self.groups.items() if own}


def newcomers(past: Sequence[Reading]) -> tuple[set[bytes | None], list[float]]:
    """Returns the keys that most minutes list, and each minute's highest level of any other key.

    Where heavy keys come and go, as sessions do, that is what is usual for a new one.
    """
    listed = Counter(key for each in past for key in each.levels)
    steady = {key for key, count in listed.items() if 2 * count > listed[None]}
    others = ((v.high for k, v in each.levels.items() if k not in steady) for each in past)
    return steady, [max(highs, default=0) for highs in others]


def usual_levels(readings: Mapping[int, Reading]) -> dict[bytes | None, float]:
    """Returns the median level of each key that most minutes list, and under None of any other."""
    past = {start: each for start, each in readings.items() if each.levels}
    steady, _ = newcomers(list(past.values()))

    def usual(key: bytes | None) -> float:
        highs = [each.levels.get(key, each.levels[None]).high for each in past.values()]
        return _median(np.array(list(past)), np.array(highs))

    return {key: usual(key) for key in steady}


class Series(NamedTuple):
    """A series is the `Level` of one key or group in each known minute, oldest first."""

    times: Array
    low: Array
    high: Array
    records: Array
    volume: Array | None = None
    """The group's volume, if the value is a key's share of that."""


class Verdict(NamedTuple):
    """A verdict says since when a series has been out of order, and how far."""

    since: int
    value: float
    usual: float | None
    is_firing: bool


def judge(alert: Alert, series: Series, before: Verdict | None = None) -> Verdict | None:
    """Returns a verdict if the series' last minute is out of order, or five of its last six are.

    The bound that is nearer to the past is compared with the past's bound that is nearer to it, so
    that no sketch error raises an alert. `before` is the last verdict, if that was firing.
    """
    values, past = (series.high, series.low) if alert.falls else (series.low, series.high)
    is_out = alert.falls | ((series.records >= alert.floor) & (values > alert.threshold))
    if not is_out[-2:].any():
        return None
    # An empty minute says that the traffic has fallen, but not what its values usually are.
    is_known = alert.falls | (series.records > 0)
    usual, is_alike = None, is_out
    if alert.factor is not None:
        past = np.where(is_known, past, np.nan)
        usual = _median(series.times, past)
        if alert.is_sudden:
            usual = _usual_before_step(alert, series.times, values, past, usual, before)
        is_out = is_out & _is_beyond(alert, values, usual)
        if series.volume is not None and is_out[-2:].any():
            # A key whose share grew only because the others went quiet has done nothing.
            amounts = (past * series.volume)[: _run_start(is_out)][-60:]
            is_out &= values * series.volume > _SOMEWHAT * _median(None, amounts)
    count = is_out[-alert.minutes - 1 :].sum()
    # Once it fires, half as much keeps it firing, or noise would end it and begin it again.
    is_firing = bool(count >= alert.minutes or (before and count >= alert.minutes / 2))
    if not is_out[-2 if is_firing else -1 :].any():
        return None
    start, value = _run_start(is_out), values[is_out][-1]
    if usual is not None:
        if is_known[:start].sum() < LEARNING_MINUTES:
            return None
        is_alike = is_out & ~_is_beyond(alert, value, past)
    is_steady = usual is None and (
        alert.is_set or _median(series.times, np.where(is_known, is_out, np.nan)) > 0
    )
    if not is_steady and _is_scheduled(series.times[:start][is_alike[:start]], series.times[-1]):
        return None
    return Verdict(before.since if before else int(series.times[start]), value, usual, is_firing)


def _is_beyond(
    alert: Alert, value: Array | float, usual: Array | float, factor: Array | float | None = None
) -> Array:
    """Returns whether values differ from the usual by the alert's factor, or by the given one."""
    factor = (alert.factor or 1) if factor is None else factor
    if alert.falls:
        return np.logical_and(value * factor < usual, usual >= alert.floor)
    if alert.unit == "share":
        has_odds = value * (1 - usual) >= factor * usual * (1 - value)
        return np.logical_and(has_odds, value >= usual + alert.gain)
    return np.logical_and(value > factor * usual, usual > 0)


def _median(times: Array | None, values: Array) -> float:
    """Returns the median of the known values, or NaN. With times, it is the median over time.

    So an incident leaves it alone for as long as that is the lesser part of the past.
    """
    if times is not None:
        lengths = np.minimum(np.diff(times, append=times[-1] + MINUTE), TRAIL_STRIDE)
        values = np.repeat(values, lengths // MINUTE)
    values = np.sort(values[~np.isnan(values)])
    return float(values[len(values) // 2]) if len(values) else np.nan


def _run_start(is_out: Array) -> int:
    """Returns the index from which five of every six minutes up to the last are out of order."""
    flags, start = is_out.tolist(), len(is_out)
    for index in reversed(range(len(flags))):
        if flags[index]:
            start = index
        elif not all(flags[index + 1 : index + 6]) and start < len(flags):
            break
    return start


def _usual_before_step(
    alert: Alert, times: Array, values: Array, past: Array, median: float, before: Verdict | None
) -> float:
    """Returns the median of the hour before a step that the value has not undone, or else NaN.

    A count follows the day's wave, so only a sudden change tells. It must also lead away from this
    hour yesterday, or without that from the median, or the end of an incident would be another.
    """
    yesterday = _median(None, past[abs(times - (times[-1] - DAY)) <= _SAME_HOUR])
    expected = median if np.isnan(yesterday) else yesterday
    away = values * _SOMEWHAT < expected if alert.falls else values > _SOMEWHAT * expected
    if not away[-2:].any():
        return np.nan
    if before and before.usual is not None:
        return before.usual
    earlier = np.maximum(np.searchsorted(times, times - _STEP_MINUTES * MINUTE, "right") - 1, 0)
    steps = np.clip((times - times[earlier]) / (_STEP_MINUTES * MINUTE), 1, 3)
    is_step = _is_beyond(alert, values, past[earlier], (alert.factor or 1) ** steps)
    # The start of a ramp is as steep as a step, but a ramp goes on rising.
    is_step &= alert.falls | (past * _SOMEWHAT >= values[-1])
    first = _run_start(away)
    for index in first + np.flatnonzero(is_step[first:]):
        usual = _median(None, past[: earlier[index] + 1][-60:])
        if _run_start(_is_beyond(alert, values, usual)) <= index:
            return usual
    return np.nan


def _is_scheduled(earlier: Array, now: int) -> bool:
    """Returns whether the same came at this hour yesterday, or twice on a job's schedule."""

    def came(ago: int, slack: int) -> bool:
        return bool((abs(earlier - (now - ago)) <= slack).any())

    def came_twice(period: int) -> bool:
        slack = MINUTE if 2 * period < HOUR else TRAIL_STRIDE
        # One long episode covers both times too, but has no pause between them.
        between = earlier[(earlier >= now - 2 * period - slack) & (earlier <= now - period + slack)]
        has_pause = (np.diff(between) > slack).any()
        return bool(has_pause) and came(period, slack) and came(2 * period, slack)

    return came(DAY, _SAME_HOUR) or any(came_twice(each * MINUTE) for each in _JOB_PERIODS)
