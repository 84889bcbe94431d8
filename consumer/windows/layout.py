"""Which rings a sketch keeps, and which of their panes make up each window.

A pane holds a few seconds or minutes of records, and a ring is a sketch's panes of one length.
Times are in milliseconds since the epoch.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from typing import cast
from zoneinfo import ZoneInfo

import numpy as np

from consumer.config.specs import CalendarWindow, Period, SlidingWindow, WindowSpec
from consumer.records import Times
from consumer.runtime import DAY, HOUR, MINUTE, NEVER, SECOND

# Each length divides the next, so panes of different rings fit together without gap or overlap.
_PANE_LENGTHS = (
    *(1, 20, 100, 200),
    *(SECOND, 2 * SECOND, 10 * SECOND, 30 * SECOND),
    *(MINUTE, 2 * MINUTE, 10 * MINUTE, 30 * MINUTE),
    *(HOUR, 2 * HOUR, 6 * HOUR, 12 * HOUR, DAY),
)
_LEAST_PANES = 30
_SHORTEST_PERIOD = {"day": DAY, "week": 7 * DAY, "month": 28 * DAY}
_LONGEST_PERIOD = {"day": DAY + HOUR, "week": 7 * DAY + HOUR, "month": 31 * DAY + HOUR}


@dataclass(frozen=True)
class Ring(ABC):
    """A ring holds the records whose time is in [floor, until), in panes of one length.

    The keyword fields come from the stored state, and matter only after an edit to the windows.
    """

    pane_name: str
    """Its kind of panes as text, such as `10000ms` or `day UTC`."""
    length: int
    """The most time that one pane covers."""
    grain: int
    """Every edge of a pane is a multiple of this."""
    keep: int
    """How far back from the watermark it keeps panes."""
    floor: int = field(default=0, kw_only=True)
    until: int = field(default=NEVER, kw_only=True)
    """Only an *extension* sets this. It is a ring for the time before another's oldest pane."""
    generation: int = field(default=0, kw_only=True)
    """This tells an extension from a deleted one that ended at the same time."""
    base: str = field(default="", kw_only=True)
    """The ring is stored under this name, which gives the pane length that it was begun with."""
    widened_at: int = field(default=0, kw_only=True)
    """Records from before this time go into the shorter panes that it was begun with."""

    @property
    def name(self) -> str:
        """Returns the name under which these panes are stored, such as `10000ms`."""
        base = self.base or self.pane_name
        return base if self.until == NEVER else f"{base}<{self.until}.{self.generation}"

    @property
    def first_panes(self) -> "Ring":
        """Returns a ring with the pane length that this one had before any edit to the windows."""
        return ring_named(self.base or self.pane_name)

    def horizon(self, watermark: int) -> int:
        """Returns the start of the oldest pane that is still needed."""
        return max(self._oldest(watermark), self.floor)

    def panes_at(self, moment: int, widened_at: int) -> "Ring":
        """Returns a ring with the pane length in use at `moment`. Panes grew at `widened_at`."""
        return self.first_panes if moment < widened_at else self

    def pane_of(self, moment: int) -> int:
        """Returns the start of the pane that a record of this time is stored in.

        That is `start_of`, unless an edit made the panes longer at `widened_at`. The first long one
        starts then, so that a replica with the old windows cannot take it for an expired pane.
        """
        if moment < self.widened_at:
            return self.first_panes.start_of(moment)
        return max(self.start_of(moment), self.widened_at)

    def fits_into(self, other: "Ring", watermark: int) -> bool:
        """Returns whether these panes can be reused in `other`, each within one longer pane."""
        edge = other.horizon(watermark)
        while edge <= watermark and self.start_of(edge) == edge:
            edge = other.end_of(edge)
        return edge > watermark and self.length < other.length

    def rolls_up_into(self, other: "Ring") -> bool:
        """Returns whether the other ring's panes can always be merged from this one's."""
        is_plain = self.until == other.until == NEVER and not other.widened_at
        return is_plain and other.grain % self.length == 0

    @property
    @abstractmethod
    def pane_count(self) -> int:
        """Returns the most panes that are kept at once."""

    @abstractmethod
    def start_of(self, moment: int) -> int:
        """Returns the last edge of a pane at or before the moment."""

    @abstractmethod
    def end_of(self, moment: int) -> int:
        """Returns the first edge of a pane after the moment."""

    @abstractmethod
    def _oldest(self, watermark: int) -> int: ...


@dataclass(frozen=True)
class FixedRing(Ring):
    """A fixed ring has panes of one length, which are aligned to the epoch."""

    @classmethod
    def of(cls, length: int, keep: int = 0) -> "FixedRing":
        """Returns a ring of panes that are `length` ms long, and are kept for `keep` ms."""
        return cls(f"{length}ms", length, length, keep)

    @property
    def pane_count(self) -> int:
        return self.keep // self.length + 1

    def start_of(self, moment: int) -> int:
        return moment - moment % self.length

    def end_of(self, moment: int) -> int:
        return self.start_of(moment) + self.length

    def _oldest(self, watermark: int) -> int:
        """Returns the start of the oldest pane to keep at this watermark."""
        return self.end_of(watermark - self.keep - 1)


@dataclass(frozen=True)
class CalendarRing(Ring):
    """A calendar ring has one pane for each day, week or month of a time zone."""

    period: Period
    timezone: str

    @classmethod
    def of(cls, period: Period, timezone: str, pane_count: int = 0) -> "CalendarRing":
        length = _LONGEST_PERIOD[period]
        grain = 15 * MINUTE  # every zone's offset is a multiple
        return cls(f"{period} {timezone}", length, grain, pane_count * length, period, timezone)

    @property
    def pane_count(self) -> int:
        return self.keep // self.length

    def start_of(self, moment: int, periods_back: int = 0) -> int:
        """Returns when the moment's day, week or month began, or one `periods_back` earlier."""
        zone = ZoneInfo(self.timezone)
        today = datetime.fromtimestamp(moment // SECOND, zone).date()
        first_day = self._first_day(today, periods_back)
        return int(datetime.combine(first_day, time(), zone).timestamp()) * SECOND

    def end_of(self, moment: int) -> int:
        return self.start_of(moment, -1)

    def _oldest(self, watermark: int) -> int:
        """Returns the start of the oldest pane to keep at this watermark."""
        return self.start_of(watermark, self.pane_count - 1)

    def _first_day(self, today: date, periods_back: int) -> date:
        """Returns the first day of the day, week or month so many periods before today's."""
        if self.period == "day":
            return today - timedelta(days=periods_back)
        if self.period == "week":
            return today - timedelta(days=today.weekday(), weeks=periods_back)
        year, month = divmod(today.year * 12 + today.month - 1 - periods_back, 12)
        return date(year, month + 1, 1)


def base_name(ring: str) -> str:
    """Returns the name of the ring of panes that `ring` extends into the past, or else `ring`."""
    return ring.partition("<")[0]


def ring_named(name: str) -> Ring:
    """Parses a stored name, such as `10000ms#1`, into a ring of panes of that length."""
    period, _, timezone = name.partition("#")[0].partition(" ")
    if timezone:
        return CalendarRing.of(cast("Period", period), timezone)
    return FixedRing.of(int(period.removesuffix("ms")))


@dataclass(frozen=True)
class Segment:
    """A segment is the panes of one ring that start in [start, stop)."""

    ring: str
    start: int
    stop: int


@dataclass(frozen=True)
class WindowPanes:
    """These are the panes that make up one window at one watermark.

    Its segments name their rings by `pane_name`. `Layout.split` gives the stored names.
    """

    name: str
    panes: Segment
    past: tuple[Segment, ...]
    """The lookback, newest first. It ends exactly where the window starts."""


class Layout:
    """A layout has the rings for a sketch's windows, and says which panes each window takes.

    The *lookback* is the time before each window that the sketch's `history` or `baseline` needs.
    """

    def __init__(self, windows: Sequence[WindowSpec], lookback: int | None) -> None:
        self._windows = windows
        self._lookback = lookback
        self._sliding_windows = [window for window in windows if isinstance(window, SlidingWindow)]
        self._lengths = self._pane_lengths()
        self._fixed = {length: FixedRing.of(length, keep) for length, keep in self._keeps().items()}
        self._calendar = {
            window: CalendarRing.of(window.name, window.timezone, 2 + self._past_periods(window))
            for window in windows
            if isinstance(window, CalendarWindow)
        }
        self.rings: tuple[Ring, ...] = (*self._fixed.values(), *self._calendar.values())
        self._needed_keeps = {ring.pane_name: ring.keep for ring in self.rings}

    @property
    def grain(self) -> int:
        """Returns the finest time step, in ms, to which the sketch's pane edges are aligned."""
        return math.gcd(*(ring.grain for ring in self.rings))

    def with_rings(self, rings: Iterable[Ring]) -> "Layout":
        """Returns a copy that has the same windows, but keeps only these rings of panes."""
        twin = copy.copy(self)
        twin.rings = tuple(rings)
        return twin

    def ring_of(self, window: WindowSpec) -> Ring:
        """Returns the ring (the panes of one length) that a window is normally read from."""
        if isinstance(window, SlidingWindow):
            return self._fixed[_pane_length(window.length)]
        return self._calendar[window]

    def needed_keep(self, ring: Ring) -> int:
        """Returns how far back the windows need panes of this length, or 0 if none asks for it."""
        return self._needed_keeps.get(ring.pane_name, 0)

    def as_stand_in(self, ring: Ring) -> Ring:
        """Returns `ring` with its panes kept long enough to show any window of shorter panes."""
        keep = max((each.keep for each in self.rings if each.length < ring.length), default=0)
        return replace(ring, keep=keep + (self._lookback or 0) + 3 * ring.length)

    def split(self, segment: Segment) -> list[Segment]:
        """Returns the names and ranges under which a range of panes is stored, oldest first.

        There are several if older panes were backfilled, under their own name, for a longer window.
        """
        return [
            Segment(ring.name, max(segment.start, ring.floor), min(segment.stop, ring.until))
            for ring in reversed(self.rings)
            if ring.pane_name == segment.ring
            and ring.floor < segment.stop
            and ring.until > segment.start
        ]

    def horizon(self, watermark: int) -> int:
        """Returns the time before which records are of no use to any window."""
        return min(ring.horizon(watermark) for ring in self.rings)

    def finest_starts(self, times: Times, watermark: int) -> Times:
        """Rounds each time down without changing its pane in any ring, to batch records by pane."""
        # Each ring that reaches back to a time makes the grain finer there.
        (_, grain), *shorter = sorted((r.horizon(watermark), r.grain) for r in self.rings)
        grains: int | Times = grain
        oldest = times.min()
        for horizon, ring_grain in shorter:
            grain = math.gcd(grain, ring_grain)
            grains = grain if oldest >= horizon else np.where(times >= horizon, grain, grains)
        starts = times // grains * grains  # NumPy divides several times faster than it takes `%`
        for ring in self.rings:  # an edit to the windows has left edges of its own
            if ring.widened_at:
                edges = np.minimum(times - times % ring.first_panes.grain, ring.widened_at)
                starts = np.where(times >= ring.floor, np.maximum(starts, edges), starts)
            if ring.until != NEVER:
                starts = np.where(times >= ring.until, np.maximum(starts, ring.until), starts)
        return starts

    def windows_at(self, watermark: int) -> Iterator[WindowPanes]:
        """Yields the panes of every window. A calendar window also has its previous period."""
        for window in self._windows:
            if isinstance(window, SlidingWindow):
                yield self._sliding(window, watermark)
            else:
                yield self._period(window, window.name, watermark, 0)
                yield self._period(window, f"previous_{window.name}", watermark, 1)

    def stand_ins(
        self, window: WindowPanes, watermark: int, first_widened_at: Mapping[str, int]
    ) -> Iterator[WindowPanes]:
        """Yields the ways to show a window from longer panes while its own lack records.

        The finest come first. A sliding window then starts at the pane edge before its own start,
        so that it leaves no record out. A calendar window needs exact edges, which only the panes
        from before an edit made them longer can have.
        """
        own, start, stop = ring_named(window.panes.ring), window.panes.start, window.panes.stop
        for ring in sorted(self.rings, key=lambda ring: ring.length):
            widened_at = first_widened_at.get(ring.name, 0)
            if isinstance(own, FixedRing):
                panes = ring.panes_at(start, widened_at)
                first, is_usable = panes.start_of(start), 2 * panes.length <= stop - start
            else:
                edges = [start, stop] if stop <= watermark else [start]
                is_usable = all(ring.first_panes.start_of(e) == e <= widened_at for e in edges)
                first = start
            holds_start = ring.horizon(watermark) <= first < ring.until
            if is_usable and holds_start and ring.length > own.length:
                past = Segment(ring.pane_name, ring.start_of(first - (self._lookback or 0)), first)
                present = Segment(ring.pane_name, first, stop)
                yield WindowPanes(window.name, present, (past,) if window.past else ())

    def thinnable(self, watermark: int) -> Iterator[Segment]:
        """Yields the ranges of recent panes in which repeated keys may be dropped to save memory.

        That is safe because a window that takes one of these panes takes all the later ones. A
        `history` or `baseline` that takes one covers all the earlier ones, or takes all the later
        ones. Both hold only for as long as the watermark does not go back.
        """
        names = {ring.pane_name: ring.name for ring in self.rings if ring.until == NEVER}
        for ring in self._fixed.values():
            start, stop = ring.horizon(watermark), ring.end_of(watermark)
            if self._lookback is not None:
                # Finer rings reach up to one of the lookback's own panes into it.
                start = max(start, stop - self._lookback + _pane_length(self._lookback))
            yield Segment(names[ring.pane_name], start, stop)

    def _sliding(self, window: SlidingWindow, watermark: int) -> WindowPanes:
        """Returns a sliding window's panes, and ever coarser ones for its history or baseline."""
        chain = [self._fixed[length] for length in self._chain(window)]
        start = edge = chain[0].end_of(watermark - window.length - 1)
        past = []
        if self._lookback is not None:
            for finer, coarser in pairwise(chain):
                past.append(Segment(finer.pane_name, coarser.start_of(edge), edge))
                edge = coarser.start_of(edge)
            past.append(
                Segment(chain[-1].pane_name, chain[-1].start_of(start - self._lookback), edge)
            )
        panes = Segment(chain[0].pane_name, start, chain[0].end_of(watermark))
        return WindowPanes(window.name, panes, tuple(past))

    def _period(self, window: CalendarWindow, name: str, watermark: int, back: int) -> WindowPanes:
        """Returns the pane of the day, week or month that lies `back` periods in the past."""
        ring = self._calendar[window]
        start = ring.start_of(watermark, back)
        periods = self._past_periods(window)
        past = (Segment(ring.pane_name, ring.start_of(start, periods), start),) if periods else ()
        return WindowPanes(name, Segment(ring.pane_name, start, ring.end_of(start)), past)

    def _past_periods(self, window: CalendarWindow) -> int:
        """Returns how many earlier days, weeks or months the `history` or `baseline` needs."""
        return math.ceil((self._lookback or 0) / _SHORTEST_PERIOD[window.name])

    def _pane_lengths(self) -> list[int]:
        """Returns all pane lengths that sliding windows and their history need, shortest first."""
        lengths = {_pane_length(window.length) for window in self._sliding_windows}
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
        """Returns the window's pane length, then the longer ones for its history or baseline."""
        own = _pane_length(window.length)
        coarsest = max(own, _pane_length(self._lookback or 0))
        return [length for length in self._lengths if own <= length <= coarsest]

    def _keeps(self) -> dict[int, int]:
        """Returns, for each pane length, how far back the panes of that length have to be kept."""
        keeps = dict.fromkeys(self._lengths, 0)
        for window in self._sliding_windows:
            chain = self._chain(window)
            beyond = 0 if self._lookback is None else self._lookback + chain[-1]
            for length, extra in zip(chain, [*chain[1:], beyond], strict=True):
                keeps[length] = max(keeps[length], window.length + extra)
        return keeps


def _pane_length(window: int) -> int:
    """Returns the longest pane length that cuts a window into at least 30 panes."""
    return max((n for n in _PANE_LENGTHS if n * _LEAST_PANES <= window), default=1)
