"""Which rings a sketch keeps, and which of their panes make up each window."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np

from consumer.config.specs import CalendarWindow, Period, SlidingWindow, WindowSpec
from consumer.records import Times
from consumer.runtime import DAY, HOUR, MINUTE, NEVER, SECOND

# How time is cut into panes, and how long panes are kept.


@dataclass(frozen=True)
class _Ring(ABC):
    """It holds the panes that start in [floor, until): all, unless a longer window extended it."""

    floor: int = field(default=0, kw_only=True)
    until: int = field(default=NEVER, kw_only=True)
    generation: int = field(default=0, kw_only=True)
    """Tells an extension from a deleted one of the same reach."""

    @property
    def name(self) -> str:
        if self.until == NEVER:
            return self.pane_name
        return f"{self.pane_name}<{self.until}.{self.generation}"

    def horizon(self, watermark: int) -> int:
        """The start of the oldest pane that is still needed."""
        return max(self._oldest(watermark), self.floor)

    @property
    @abstractmethod
    def pane_name(self) -> str: ...

    @abstractmethod
    def _oldest(self, watermark: int) -> int: ...


@dataclass(frozen=True)
class FixedRing(_Ring):
    """Panes of one length, aligned to the epoch."""

    length: int
    keep: int

    @property
    def pane_name(self) -> str:
        return f"{self.length}ms"

    @property
    def grain(self) -> int:
        """Every edge of a pane is a multiple of this."""
        return self.length

    @property
    def pane_count(self) -> int:
        return self.keep // self.length + 1

    def keeping(self, keep: int) -> "FixedRing":
        return replace(self, keep=keep)

    def start_of(self, moment: int) -> int:
        return moment - moment % self.length

    def end_of(self, moment: int) -> int:
        return self.start_of(moment) + self.length

    def _oldest(self, watermark: int) -> int:
        return self.end_of(watermark - self.keep - 1)


@dataclass(frozen=True)
class CalendarRing(_Ring):
    """One pane for each day, week or month of a time zone."""

    period: Period
    timezone: str
    pane_count: int

    @property
    def pane_name(self) -> str:
        return f"{self.period} {self.timezone}"

    @property
    def grain(self) -> int:
        return 15 * MINUTE  # every zone's offset is a multiple

    @property
    def length(self) -> int:
        """At most: periods differ in length."""
        return {"day": 1, "week": 7, "month": 31}[self.period] * DAY + HOUR

    @property
    def keep(self) -> int:
        return self.pane_count * self.length

    def keeping(self, keep: int) -> "CalendarRing":
        return replace(self, pane_count=keep // self.length)

    def start_of(self, moment: int, periods_back: int = 0) -> int:
        zone = ZoneInfo(self.timezone)
        today = datetime.fromtimestamp(moment // SECOND, zone).date()
        first_day = self._first_day(today, periods_back)
        return int(datetime.combine(first_day, time(), zone).timestamp()) * SECOND

    def end_of(self, moment: int) -> int:
        return self.start_of(moment, -1)

    def _oldest(self, watermark: int) -> int:
        return self.start_of(watermark, self.pane_count - 1)

    def _first_day(self, today: date, periods_back: int) -> date:
        if self.period == "day":
            return today - timedelta(days=periods_back)
        if self.period == "week":
            return today - timedelta(days=today.weekday(), weeks=periods_back)
        year, month = divmod(today.year * 12 + today.month - 1 - periods_back, 12)
        return date(year, month + 1, 1)


Ring = FixedRing | CalendarRing


# Each length divides the next, so panes of different rings fit together without gap or overlap.
_PANE_LENGTHS = (
    *(1, 20, 100, 200),
    *(SECOND, 2 * SECOND, 10 * SECOND, 30 * SECOND),
    *(MINUTE, 2 * MINUTE, 10 * MINUTE, 30 * MINUTE),
    *(HOUR, 2 * HOUR, 6 * HOUR, 12 * HOUR, DAY),
)
_LEAST_PANES = 30
_SHORTEST_PERIOD = {"day": DAY, "week": 7 * DAY, "month": 28 * DAY}


@dataclass(frozen=True)
class Segment:
    """The panes of one ring that start in [start, stop)."""

    ring: str
    start: int
    stop: int


@dataclass(frozen=True)
class Stretch:
    """One window at one moment."""

    name: str
    panes: Segment
    past: tuple[Segment, ...]
    """The lookback, newest first. It ends exactly where the window starts."""


class Layout:
    def __init__(self, windows: Sequence[WindowSpec], lookback: int | None) -> None:
        self._windows = windows
        self._lookback = lookback
        sliding = [window for window in windows if isinstance(window, SlidingWindow)]
        self._lengths = self._pane_lengths(sliding)
        self._fixed = {
            length: FixedRing(length, keep) for length, keep in self._keeps(sliding).items()
        }
        self._calendar = {
            window: CalendarRing(window.name, window.timezone, 2 + self._past_periods(window))
            for window in windows
            if isinstance(window, CalendarWindow)
        }
        self.rings: tuple[Ring, ...] = (*self._fixed.values(), *self._calendar.values())

    @property
    def grain(self) -> int:
        return math.gcd(*(ring.grain for ring in self.rings))

    def with_rings(self, rings: Iterable[Ring]) -> "Layout":
        twin = copy.copy(self)
        twin.rings = tuple(rings)
        return twin

    def extended(self, floor_of: Callable[[str], int], watermark: int) -> "Layout":
        """For rings that were stored with a shorter reach than their windows have now.

        The panes before a stored ring's floor go to an extension, which is a ring of its own and
        so is backfilled by itself. It is of no more use once the windows have passed the floor.
        """
        return self.with_rings(
            each for ring in self.rings for each in _extended(ring, floor_of, watermark)
        )

    def split(self, segment: Segment) -> list[Segment]:
        """The segment, cut where its ring's extensions take over, oldest first."""
        return [
            Segment(ring.name, max(segment.start, ring.floor), min(segment.stop, ring.until))
            for ring in reversed(self.rings)
            if ring.pane_name == segment.ring
            and ring.floor < segment.stop
            and ring.until > segment.start
        ]

    def horizon(self, watermark: int) -> int:
        """Older records are of no use to any window."""
        return min(ring.horizon(watermark) for ring in self.rings)

    def finest_starts(self, times: Times, watermark: int) -> Times:
        """Each time rounded down as far as all the rings that still hold it allow."""
        (_, grain), *shorter = sorted((r.horizon(watermark), r.grain) for r in self.rings)
        grains: int | Times = grain
        oldest = times.min()
        for horizon, ring_grain in shorter:
            grain = math.gcd(grain, ring_grain)
            grains = grain if oldest >= horizon else np.where(times >= horizon, grain, grains)
        return times - times % grains

    def stretches(self, watermark: int) -> Iterator[Stretch]:
        for window in self._windows:
            if isinstance(window, SlidingWindow):
                yield self._sliding(window, watermark)
            else:
                yield self._period(window, window.name, watermark, 0)
                yield self._period(window, f"previous_{window.name}", watermark, 1)

    def tail(self, window: SlidingWindow, length: int, watermark: int) -> Stretch:
        """The fewest of a window's panes that cover its last stretch of this length."""
        ring = self._fixed[_pane_length(window.length)]
        panes = Segment(ring.name, ring.start_of(watermark - length), ring.end_of(watermark))
        return Stretch(window.name, panes, ())

    def runs(self, watermark: int) -> Iterator[Segment]:
        """The newest panes of each ring, so few that no stretch to come lies within them.

        A window that takes one of them takes all the later ones. A lookback that does covers
        the time of all the earlier ones, or takes all the later ones. That holds for as long as
        the watermark does not go back.
        """
        for ring in self._fixed.values():
            start, stop = ring.horizon(watermark), ring.end_of(watermark)
            if self._lookback is not None:
                # Finer rings reach up to one of the lookback's own panes into it.
                start = max(start, stop - self._lookback + _pane_length(self._lookback))
            yield Segment(ring.name, start, stop)

    def _sliding(self, window: SlidingWindow, watermark: int) -> Stretch:
        chain = [self._fixed[length] for length in self._chain(window)]
        start = edge = chain[0].end_of(watermark - window.length - 1)
        past = []
        if self._lookback is not None:
            for finer, coarser in pairwise(chain):
                past.append(Segment(finer.name, coarser.start_of(edge), edge))
                edge = coarser.start_of(edge)
            past.append(Segment(chain[-1].name, chain[-1].start_of(start - self._lookback), edge))
        panes = Segment(chain[0].name, start, chain[0].end_of(watermark))
        return Stretch(window.name, panes, tuple(past))

    def _period(self, window: CalendarWindow, name: str, watermark: int, back: int) -> Stretch:
        ring = self._calendar[window]
        start = ring.start_of(watermark, back)
        periods = self._past_periods(window)
        past = (Segment(ring.name, ring.start_of(start, periods), start),) if periods else ()
        return Stretch(name, Segment(ring.name, start, ring.end_of(start)), past)

    def _past_periods(self, window: CalendarWindow) -> int:
        return math.ceil((self._lookback or 0) / _SHORTEST_PERIOD[window.name])

    def _pane_lengths(self, sliding: Sequence[SlidingWindow]) -> list[int]:
        lengths = {_pane_length(window.length) for window in sliding}
        if self._lookback is None or not lengths:
            return sorted(lengths)
        coarsest = _pane_length(self._lookback)
        if coarsest > min(lengths):
            lengths.add(coarsest)
        # Steps between far-apart lengths, so that no ring needs many panes to bridge them.
        for finer, coarser in pairwise(sorted(lengths)):
            while coarser <= coarsest and coarser > finer * _LEAST_PANES:
                finer = max(n for n in _PANE_LENGTHS if n <= finer * _LEAST_PANES)
                lengths.add(finer)
        return sorted(lengths)

    def _chain(self, window: SlidingWindow) -> list[int]:
        """The window's pane length, then the coarser ones that its lookback uses."""
        own = _pane_length(window.length)
        coarsest = max(own, _pane_length(self._lookback or 0))
        return [length for length in self._lengths if own <= length <= coarsest]

    def _keeps(self, sliding: Sequence[SlidingWindow]) -> dict[int, int]:
        keeps = dict.fromkeys(self._lengths, 0)
        for window in sliding:
            chain = self._chain(window)
            beyond = 0 if self._lookback is None else self._lookback + chain[-1]
            for length, extra in zip(chain, [*chain[1:], beyond], strict=True):
                keeps[length] = max(keeps[length], window.length + extra)
        return keeps


def _extended(ring: Ring, floor_of: Callable[[str], int], watermark: int) -> list[Ring]:
    """The ring and its extensions, newest first."""
    if floor_of(ring.name) <= ring.horizon(watermark):
        return [ring]
    floor = ring.end_of(floor_of(ring.name) - 1)
    if floor >= ring.until:  # this extension was deleted, so its name is spent
        return _extended(replace(ring, generation=ring.generation + 1), floor_of, watermark)
    return [replace(ring, floor=floor), *_extended(replace(ring, until=floor), floor_of, watermark)]


def _pane_length(stretch: int) -> int:
    return max((n for n in _PANE_LENGTHS if n * _LEAST_PANES <= stretch), default=1)
