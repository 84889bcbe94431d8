"""What the service asks of a sketch type."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

from consumer.keys import Key, as_bytes
from consumer.metric import Declared
from consumer.settings.shapes import (
    ANY_TEXT,
    Shape,
    Values,
    distinct_texts,
    duration,
    many,
    number,
    whole,
)
from sketches.grouped import GroupableSketch, SketchArray
from sketches.hashing import Hasher

# How a sketch type declares its figures. Metrics, the API, `scan` and the page follow from it.
#
# A result is a dataclass whose every figure is an `output`. The field's name is the API's.


class TableColumn(NamedTuple):
    """How `scan` shows a figure."""

    heading: str
    text: Callable[[float], str]


class Tile(NamedTuple):
    """How the page shows a figure. A result's first tile is its headline, which is charted."""

    title: str
    unit: Literal["count", "percent"] = "count"


class Output(NamedTuple):
    name: str
    gauge: Declared
    column: TableColumn | None
    tile: Tile | None

    @property
    def label(self) -> str | None:
        """A label that splits the figure, which is then a mapping from the label's values."""
        return next((label for label in self.gauge.labels if label != "key"), None)

    def samples(self, result: object) -> Iterator[tuple[dict[str, str], float]]:
        """The figure's values in this result, each with its own label. None gives no sample."""
        value = getattr(result, self.name)
        if value is None:
            return
        if (label := self.label) is None:
            yield {}, value
        else:
            yield from (({label: text}, number) for text, number in value.items())


def output(
    gauge: Declared,
    column: TableColumn | None = None,
    tile: Tile | None = None,
    *,
    default: Any = None,
) -> Any:
    """Pass `default=MISSING` for a figure that is never absent."""
    return field(default=default, metadata={Output: (gauge, column, tile)})


def outputs_of(kind: type) -> tuple[Output, ...]:
    """Raises TypeError for a field that is not declared, as nothing would show it."""
    figures = [each for each in fields(kind) if each.name not in ("key", "top")]
    if undeclared := [each.name for each in figures if Output not in each.metadata]:
        raise TypeError(f"{kind.__name__} must declare {', '.join(undeclared)} with output()")
    return tuple(Output(each.name, *each.metadata[Output]) for each in figures)


def figure_text(number: float) -> str:
    """Weights have fractions, and a bound that is rounded to a whole number may be none."""
    return f"{number:,.3f}".rstrip("0").rstrip(".") if abs(number) >= 1000 else f"{number:g}"


KEY = ("key",)
VOLUME = Declared("volume", "Exact count or weight of all that the sketch took in.")
ERROR = Declared(
    "error",
    "The sketch's present error as a share: of the volume for frequency and duplicates, of "
    "the estimate for distinct counts, of the true number for quantiles. 0 while it is exact.",
)


@dataclass(frozen=True)
class KeyResult:
    """One key's figures. A type that names keys declares these two again, as outputs."""

    key: Key
    estimate: float
    lower_bound: float


@dataclass(frozen=True)
class SketchResult:
    """What a sketch says about one group in one window. A figure that is None is absent."""

    volume: float = output(VOLUME, TableColumn("volume", figure_text), default=MISSING)
    top: tuple[KeyResult, ...] | None = field(default=None, kw_only=True)
    """The top and watched keys, heaviest first, if the type names keys."""


Answer = Any
"""A dataclass of numbers and flags about one key. The API gives every field but `key`."""

Figures = Mapping[str, float]
"""The value of an output that has a label of its own, such as {"0.99": 12.5} for `quantile`."""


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


# How a sketch type declares what it takes: its inputs and its settings.

T = TypeVar("T")


class Inputs(NamedTuple):
    """What a type takes from a record."""

    numbers: bool = False
    """Its `field` is a finite number and not a key. `Rows.keys` is then an array of floats."""
    weight: bool = False
    """It may have a `weight`."""
    partner: bool = False
    """It must have an `of`."""


class _Setting(NamedTuple):
    shape: Shape[Any]
    convert: Callable[[Any], Any]
    with_groups: Any


def setting(
    default: T,
    shape: Shape[Any],
    *,
    convert: Callable[[Any], T] = lambda value: value,
    with_groups: T | None = None,
    secret: bool = False,
) -> T:
    """A spec's field that the YAML file sets. `with_groups` is its default under `by`."""
    metadata = {_Setting: _Setting(shape, convert, with_groups)}
    return field(default=default, repr=not secret, metadata=metadata)


TOP = whole(1, 10_000).doc("How many keys to export for each group and window.")
MIN_COUNT = number(0).doc("Keys below this figure are not exported.")
STRETCH = duration("1s", "400d")


def watch_setting() -> tuple[str, ...]:
    """The keys are in clear text, also under `redact`."""
    shape = many(ANY_TEXT, may_be_empty=True).doc("Keys that are always exported, also at 0.")
    return setting((), shape, convert=distinct_texts, secret=True)


@dataclass(frozen=True)
class AggregatorSpec(ABC):
    """A subclass declares a sketch type, and an instance holds one sketch's settings."""

    type: ClassVar[str]
    question: ClassVar[str]
    """What it answers, as the page's subtitle."""
    subject: ClassVar[str] = "{field}"
    """What it counts. The page fills in {field}, {of}, and {volume}: records or their weight."""
    inputs: ClassVar[Inputs] = Inputs()
    result: ClassVar["ResultClass"]
    key_result: ClassVar["KeyResultClass | None"] = None
    """What `top` holds, if the type names keys."""
    answers_keys: ClassVar[bool] = False
    """Whether its aggregator has a `query`."""

    outputs: ClassVar[tuple[Output, ...]]
    key_outputs: ClassVar[tuple[Output, ...]]
    headline: ClassVar[Output | None]
    """The figure whose course is kept. A type that names keys shows those instead."""

    def __init_subclass__(cls) -> None:
        """Reads the outputs off the result classes, so that a mistake stops the import."""
        cls.outputs = outputs_of(cls.result)
        cls.key_outputs = outputs_of(cls.key_result) if cls.key_result else ()
        cls.headline = None if cls.key_result else next((o for o in cls.outputs if o.tile), None)

    @abstractmethod
    def build(self, setup: Setup) -> Aggregator[Any]: ...

    @property
    def watched(self) -> tuple[str, ...]:
        return ()

    @property
    def stretches(self) -> Mapping[str, int]:
        """Durations that the status document gives as NAME_seconds."""
        return {}

    def has_series(self, result: Any, item: Any) -> bool:
        """Whether a key of `top` that is not watched goes to Prometheus."""
        return True

    def caveats(self, results: Sequence[Any]) -> Iterable[str]:
        """What `scan` says under the table of these results."""
        return ()

    @classmethod
    def settings(cls) -> dict[str, Shape[Any]]:
        return {each.name: each.metadata[_Setting].shape for each in fields(cls)}

    @classmethod
    def from_values(cls, values: Values) -> Self:
        given = {}
        for each in fields(cls):
            declared = each.metadata[_Setting]
            if each.name in values:
                given[each.name] = declared.convert(values[each.name])
            elif values.get("by") and declared.with_groups is not None:
                given[each.name] = declared.with_groups
        return cls(**given)


# Inside the class, `type` is the type's name.
ResultClass = type[SketchResult]
KeyResultClass = type[KeyResult]


# The order in which keys are shown.


def ranked(*readings: Iterable[KeyResult]) -> tuple[KeyResult, ...]:
    """Each key once, heaviest first, and ties always the same way."""
    by_key = {as_bytes(reading.key): reading for some in readings for reading in some}
    order = sorted(by_key, key=lambda key: (-by_key[key].estimate, key))
    return tuple(by_key[key] for key in order)
