"""What the service asks of a sketch type."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from consumer.aggregators.outputs import Answer, SketchResult
from consumer.model.keys import Key
from sketches.grouped import GroupableSketch, SketchArray
from sketches.hashing import Hasher

S = TypeVar("S", bound=GroupableSketch[Any])


@dataclass(frozen=True)
class Setup:
    """What an aggregator needs beside its spec."""

    seed: int
    secret: bytes | None = None
    watched: tuple[Key, ...] = ()


@dataclass(frozen=True)
class GroupState(Generic[S]):
    """One group's records in one window."""

    sketch: S
    volume: float
    folded: S | None = None
    """The sketch of `__other__`, if some of this group's records may be there."""
    missed: float = 0
    """The most volume that may be there."""
    past: Sequence[S] = ()
    """Sketches of the stretch before the window that hold only this group's records."""
    shared_past: Sequence[S] = ()
    """Sketches that hold any further records of it from that stretch, among other groups'."""
    past_scale: float | None = None
    """The window's length over that stretch's. None while the stretch is not covered."""
    largest_weight: float = 0
    """Of any one record. Those in panes that format 1 stored count as 0 here."""


@dataclass(frozen=True)
class Size:
    """Bytes of one pane, with keys of ordinary length."""

    per_record: int
    full: int


@dataclass(frozen=True)
class Cost:
    """The worst case for one group."""

    guarantee: str
    memory: Size
    stored: Size
    series: int
    """For one window."""


def sampled_bytes(size: Size, total: float) -> float:
    """Thinned samples: once one is full, the nth keeps only its nth share of it."""
    return total if total <= size.full else size.full * (1 + math.log(total / size.full))


class Aggregator(ABC, Generic[S]):
    """One sketch type, sized by its spec. Holds no records itself."""

    merges_in_any_order = False
    """Whether a merge depends only on the records, and not on how they were split."""
    beyond: Callable[[S, S], S] | None = None
    """Gives what the first sketch adds to the second, if that can be less than all of it."""
    thinned: Callable[[Sequence[S]], Sequence[S]] | None = None
    """Gives the sketches of a `Layout.runs` segment, oldest first, in less memory.

    No window or lookback reads differently for it. The results are only ever merged.
    """

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.hasher = Hasher(setup.seed, setup.secret)

    @cached_property
    def blank(self) -> S:
        """An empty sketch that nobody adds to."""
        return self.empty()

    @cached_property
    def no_sketches(self) -> SketchArray:
        """It counts, merges and loads all the groups of a pane at once."""
        array: SketchArray = self.blank.as_array()
        return array

    @property
    def lookback(self) -> int | None:
        """How long a stretch before the window `report` needs."""
        return None

    @property
    @abstractmethod
    def shape(self) -> tuple[float, ...]:
        """The settings that two states must share to merge. Part of the stored fingerprint."""

    @abstractmethod
    def empty(self) -> S: ...

    @abstractmethod
    def report(self, state: GroupState[S], top: int | None) -> SketchResult:
        """Changes nothing. `top` overrides the spec's choice of keys."""

    @abstractmethod
    def cost(self) -> Cost: ...

    def is_partial(self, state: GroupState[S]) -> bool:
        """Whether records that went to `__other__` bear on the figures."""
        return state.folded is not None

    def thinned_bytes(self, size: Size, count: float, each: float) -> float:
        """What `count` sketches of steady traffic, of `each` bytes, take once they are thinned."""
        return count * each

    def query(self, state: GroupState[S], key: Key) -> Answer | None:
        """Changes nothing. None if the type keeps no answer for single keys."""
        return None

    def merge(self, sketches: Iterable[S]) -> S:
        """A new sketch. The given ones stay as they are."""
        merged = self.empty()
        merged.merge_many(sketches)
        return merged

    def load(self, data: bytes) -> S:
        return self.blank.from_bytes(data, secret=self.setup.secret)
