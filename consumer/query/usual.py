"""Decides whether the end of a series is abnormal, given what is usual in the rest of it.

Everything here is a pure function of one series, so a restart or another replica comes to the same
verdict. A series has each minute of the last hour, and one minute in seven of the day before.
"""

import math
from typing import NamedTuple

import numpy as np

from consumer.metric import Alert
from consumer.runtime import DAY, HOUR, MINUTE
from consumer.types.base import confidence_bounds
from consumer.windows.plan import TRAIL_STRIDE
from sketches.arrays import Array

LEARNING_MINUTES = 20
"""Nothing is unusual until this many minutes with records came before it."""

_STEP = 3 * MINUTE
"""A change is sudden if it takes no longer than this."""
_SOMEWHAT = 1.3
"""A value that has changed by less than this factor counts as the same."""
_JOB_PERIODS = (2, 3, 4, 5, 6, 10, 12, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720)
_SAME_HOUR = 30 * MINUTE
_STRIDE_MINUTES = TRAIL_STRIDE // MINUTE


class Series(NamedTuple):
    """A series bounds one key's or group's value in each known minute, oldest first."""

    times: Array
    low: Array
    high: Array
    records: Array
    volume: Array | None = None
    """The group's volume, if the value is a key's share of that."""
    visits: Array | None = None
    """Each share rests on this many sampled runs, or on records. It is None if all are exact."""


class Verdict(NamedTuple):
    """A verdict says since when a series has been abnormal, and how far."""

    since: int
    value: float
    usual: float | None
    is_firing: bool


def judge(alert: Alert, series: Series, before: Verdict | None = None) -> Verdict | None:
    """Decides whether an alert is pending or firing, from its value in each minute, or else None.

    It is pending if the last minute is abnormal, and fires once enough are, usually five of six.
    The bound that is nearer to the past is compared with the past's bound that is nearer to it, so
    that no sketch error raises an alert. `before` is the last verdict, if that was firing.
    """
    # `is_out` marks the minutes that are abnormal, and each test below unmarks some.
    if alert.falls:  # an empty minute is a fall like any other
        values, past = series.high, series.low
        is_out = np.ones(len(values), np.bool_)
    else:  # an empty minute does not tell what the values usually are
        values, past = series.low, np.where(series.records > 0, series.high, np.nan)
        is_out = (series.records >= alert.floor) & (values > alert.threshold)
    usual = None
    if alert.factor is not None and is_out[-2:].any():
        usual = _usual(alert, series.times, values, past, before)
        is_out &= _is_beyond(alert, values, usual)
        if series.volume is not None:
            # A key whose share grew only because the others went quiet has done nothing.
            usual_amount = _median((past * series.volume)[: _run_start(is_out)][-60:])
            is_out &= values * series.volume > _SOMEWHAT * usual_amount

    flags = is_out.tolist()
    fired_after = _fired_after(alert, flags)
    is_firing = fired_after is not None or (before is not None and _keeps_firing(alert, flags))
    if not is_firing and not flags[-1]:
        return None
    start, value = _run_start(is_out[:fired_after]), float(values[is_out][-1])

    is_known = ~np.isnan(past)
    if usual is not None:
        is_learning = lengths(series.times)[:start][is_known[:start]].sum() < LEARNING_MINUTES
        if is_learning or _may_be_chance(alert, series, past, values, start):
            return None
        is_alike = is_out & ~_is_beyond(alert, value, past)
        if _is_job(series.times, is_alike[:start]):
            return None
    elif not alert.is_set:  # a default threshold excuses a job, but not what is always so
        is_steady = median_over_time(series.times, np.where(is_known, is_out, np.nan)) > 0
        if not is_steady and _is_job(series.times, is_out[:start]):
            return None
    return Verdict(before.since if before else int(series.times[start]), value, usual, is_firing)


def lengths(times: Array) -> Array:
    """Returns how many minutes each data point stands for, as only some older minutes are kept."""
    return np.diff(times // MINUTE, append=times[-1] // MINUTE + 1).clip(max=_STRIDE_MINUTES)


def median_over_time(times: Array, values: Array) -> float:
    """Returns the time-weighted median, which an incident of under half the time does not skew."""
    return _median(np.repeat(values, lengths(times)))


def _median(values: Array) -> float:
    """Returns the median of the values that are not NaN, or else NaN."""
    known = np.sort(values[~np.isnan(values)])
    return float(known[len(known) // 2]) if len(known) else math.nan


def _usual(alert: Alert, times: Array, values: Array, past: Array, before: Verdict | None) -> float:
    """Returns the normal value that an alert compares recent minutes with, or NaN for no alert."""
    median = median_over_time(times, past)
    if not alert.is_sudden:
        return median
    # A count follows the day's wave, so only a step tells. The step must lead away from this hour
    # yesterday, or without that from the median, or the end of an incident would be another.
    yesterday = _median(past[abs(times - (times[-1] - DAY)) <= _SAME_HOUR])
    expected = median if math.isnan(yesterday) else yesterday
    is_away = values * _SOMEWHAT < expected if alert.falls else values > _SOMEWHAT * expected
    if is_away[-2:].any():
        if before and before.usual is not None:
            return before.usual
        if (usual := _before_step(alert, times, values, past, _run_start(is_away))) is not None:
            return usual
    return median if alert.is_set else math.nan  # a factor that the file sets needs no step


def _may_be_chance(alert: Alert, series: Series, past: Array, values: Array, start: int) -> bool:
    """Returns whether sampling noise could explain a share's rise from index `start` on.

    It pools all earlier samples, since a key that comes in bursts has a median of 0 if the samples
    of most minutes missed it.
    """
    if series.visits is None:
        return False
    visits = series.visits[:start]
    hits, count = float(np.nansum(past[:start] * visits)), float(visits.sum())
    most_hits = max(confidence_bounds(hits, count, errors=2)[1], hits + alert.gain * count)
    return _median(values[start:]) <= most_hits / count


def _before_step(
    alert: Alert, times: Array, values: Array, past: Array, first: int
) -> float | None:
    """Returns the normal value from before a sudden jump or drop that still lasts, or else None.

    The change is sought from index `first` on, and the value is the median of the hour before it.
    """
    earlier = np.maximum(np.searchsorted(times, times - _STEP, "right") - 1, 0)
    # Between minutes that are further apart, a ramp could have gone further too.
    steps = np.clip((times - times[earlier]) / _STEP, 1, 3)
    is_step = _is_beyond(alert, values, past[earlier], steps)
    if not alert.falls:  # the start of a ramp is as steep as a step, but a ramp goes on rising
        is_step &= past * _SOMEWHAT >= values[-1]
    for index in first + np.flatnonzero(is_step[first:]):
        usual = _median(past[: earlier[index] + 1][-60:])
        if _run_start(_is_beyond(alert, values, usual)) <= index:
            return usual
    return None


def _is_beyond(
    alert: Alert, value: Array | float, usual: Array | float, steps: Array | float = 1
) -> Array:
    """Returns whether values are far enough from usual to alert: by the factor, `steps` times."""
    factor = (alert.factor or 1) ** steps
    if alert.falls:
        return np.logical_and(value * factor < usual, usual >= alert.floor)
    if alert.unit == "share":
        has_odds = value * (1 - usual) >= factor * usual * (1 - value)
        return np.logical_and(has_odds, value >= usual + alert.gain)
    return np.logical_and(value > factor * usual, usual > 0)


def _fired_after(alert: Alert, is_out: list[bool]) -> int | None:
    """Returns how many minutes into `is_out` the alert began to fire, or None if it is off."""
    fired_after = None
    for end in range(len(is_out), 0, -1):
        recent = is_out[max(end - alert.minutes - 1, 0) : end]
        if not _keeps_firing(alert, recent):
            break
        if recent.count(True) >= alert.minutes:
            fired_after = end
    return fired_after


def _keeps_firing(alert: Alert, is_out: list[bool]) -> bool:
    """Returns whether a firing alert stays on, given which recent minutes were abnormal.

    Staying on takes half as many as starting does, or noise would end the alert and restart it.
    """
    return any(is_out[-2:]) and is_out[-alert.minutes - 1 :].count(True) >= alert.minutes / 2


def _run_start(is_out: Array) -> int:
    """Returns the index where the latest abnormal stretch began, allowing 1 normal minute in 6."""
    flags, start = is_out.tolist(), len(is_out)
    for index in reversed(range(len(flags))):
        if flags[index]:
            start = index
        elif start < len(flags) and not all(flags[index + 1 : index + 6]):
            break
    return start


def _is_job(times: Array, was_alike: Array) -> bool:
    """Returns whether an anomaly looks scheduled: it came this hour yesterday, or periodically."""
    ages = times[-1] - times[np.flatnonzero(was_alike)]

    def came(ago: int, slack: int) -> bool:
        """Returns whether a similar anomaly came `ago` milliseconds back, give or take `slack`."""
        return bool((abs(ages - ago) <= slack).any())

    def came_twice(period: int) -> bool:
        """Returns whether a similar anomaly came one and two periods ago, with a pause between."""
        slack = MINUTE if 2 * period < HOUR else TRAIL_STRIDE
        if not (came(period, slack) and came(2 * period, slack)):
            return False
        # One long episode covers both times too, but has no pause between them.
        between = ages[(ages >= period - slack) & (ages <= 2 * period + slack)]
        return bool((abs(np.diff(between)) > slack).any())

    return came(DAY, _SAME_HOUR) or any(came_twice(each * MINUTE) for each in _JOB_PERIODS)
