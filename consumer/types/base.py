"""This module holds `Aggregator`, the base of every sketch type, and what a type is declared with.

A type is one subclass. Its dataclass fields are its settings in the YAML file, and its `report`
returns a result whose fields are declared with `output`. The configuration schema, the gauges,
the API, `scan` and the page all follow from those. `cardinality.py` is a short example.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

from consumer.keys import Key, as_bytes
from consumer.metric import Alert, MetricSpec
from consumer.settings.parsers import (
    ANY_TEXT,
    Values,
    build,
    distinct_texts,
    duration,
    integer,
    many,
    number,
    setting,
)
from sketches.grouped import GroupableSketch, SketchArray
from sketches.hashing import Hasher

S = TypeVar("S", bound=GroupableSketch[Any])

Answer = Any
"""An answer is a dataclass about one key. The API gives every field of it but `key`."""

ValuesByLabel = Mapping[str, float]
"""An output with a label of its own holds such a mapping, like {"0.99": 12.5} for `quantile`."""


class TableColumn(NamedTuple):
    """A table column shows one output in `scan`."""

    heading: str
    text: Callable[[float], str]


class Tile(NamedTuple):
    """A tile shows one output on the page. The page also charts a result's first tile."""

    title: str
    unit: Literal["count", "percent"] = "count"


class Output(NamedTuple):
    """An output is one field of a result, with the ways in which it is shown."""

    name: str
    """The field's name, which the API uses too."""
    gauge: MetricSpec
    column: TableColumn | None
    tile: Tile | None

    @property
    def label(self) -> str | None:
        """Returns the name of the gauge's extra label, such as `quantile`, or None without one."""
        return next((label for label in self.gauge.labels if label != "key"), None)

    def samples(self, result: object) -> Iterator[tuple[dict[str, str], float]]:
        """Yields the labels and value of each Prometheus series for this field of a result."""
        value = getattr(result, self.name)
        if value is None:
            return
        if (label := self.label) is None:
            yield {}, value
        else:
            yield from (({label: text}, number) for text, number in value.items())


def output(gauge: MetricSpec, column: TableColumn | None = None, tile: Tile | None = None) -> Any:
    """Declares a result's field, with its gauge, `scan` column and page tile. Default: None."""
    return field(default=None, metadata={Output: (gauge, column, tile)})


def _outputs_of(result_class: type, *labels: str) -> Iterator[Output]:
    """Yields how each field of a result class is shown, with `labels` added to its gauge."""
    for each in fields(result_class):
        if Output in each.metadata:
            gauge, column, tile = each.metadata[Output]
            yield Output(each.name, replace(gauge, labels=labels + gauge.labels), column, tile)
        elif each.name not in ("key", "top"):  # nothing would show it
            raise TypeError(f"{result_class.__name__} must declare {each.name} with output()")


def amount_text(number: float) -> str:
    """Formats a count or weight. It keeps fractions, since a rounded bound may no longer hold."""
    return f"{number:,.3f}".rstrip("0").rstrip(".") if abs(number) >= 1000 else f"{number:g}"


VOLUME = MetricSpec(
    "volume", "Count or weight of all that the sketch took in. Exact, unless sampled."
)
ERROR = MetricSpec(
    "error",
    "The sketch's present error as a share: of the volume for frequency and duplicates, of "
    "the estimate for distinct counts, of the true number for quantiles. 0 while it is exact.",
)


@dataclass(frozen=True)
class KeyResult:
    """A key result holds one key's values. A subclass declares both numbers again, as outputs."""

    key: Key
    estimate: float
    lower_bound: float

    @property
    def rank(self) -> float:
        """Returns the value by which keys are listed, highest first."""
        return self.estimate


@dataclass(frozen=True)
class SketchResult:
    """A result is what a sketch says about one group in one window. None means no value."""

    volume: float = output(VOLUME, TableColumn("volume", amount_text))
    top: tuple[KeyResult, ...] | None = field(default=None, kw_only=True)
    """The top and watched keys, heaviest first, if the type names keys."""


# Inside `Aggregator`, `type` is the name of the sketch type.
_ResultClass = type[SketchResult]
_KeyResultClass = type[KeyResult]


def ranked(*results: Iterable[KeyResult]) -> tuple[KeyResult, ...]:
    """Merges lists of per-key results into one top list, without repeats. Ties sort by key."""
    by_key = {as_bytes(result.key): result for some in results for result in some}
    order = sorted(by_key, key=lambda key: (-by_key[key].rank, key))
    return tuple(by_key[key] for key in order)


class Inputs(NamedTuple):
    """The inputs say what a sketch type takes from each record."""

    numbers: bool = False
    """Its `field` is a finite number and not a key. `Rows.keys` is then an array of floats."""
    weight: bool = False
    """It may have a `weight`."""
    partner: bool = False
    """It must have an `of`."""
    when: bool = False
    """It must have a `when`. `Rows.partners` then has a flag for each row that matches it."""


class Conflict(NamedTuple):
    """A conflict names a setting, the values of it that could work, and what to do about it."""

    setting: str
    expected: str
    remedy: str


@dataclass(frozen=True)
class Setup:
    """A setup holds what an aggregator takes from the deployment, beside its own settings."""

    seed: int = 0
    secret: bytes | None = None
    watched: tuple[Key, ...] = ()
    """The watched keys as they are stored, which under `redact` is as digests."""


STANDARD_ERRORS = 2.8
"""Bounds this many standard errors from an estimate hold more than 99 times in 100."""


def confidence_bounds(
    hits: float, visits: float = math.inf, errors: float = STANDARD_ERRORS
) -> tuple[float, float]:
    """Returns confidence bounds on the expected hits, if `visits` random draws gave `hits`.

    This is Wilson's interval, `errors` standard errors wide on each side. It is widened by up to
    one hit, so that it also holds when there are few.
    """

    def bound(seen: float, sign: int) -> float:
        seen = min(max(seen + sign * errors / STANDARD_ERRORS, 0), visits)
        spread = errors * math.sqrt(seen * (1 - seen / visits) + errors**2 / 4)
        return (seen + errors**2 / 2 + sign * spread) / (1 + errors**2 / visits)

    return max(bound(hits, -1), 0), min(bound(hits, 1), visits)


class Sampling(NamedTuple):
    """A sampling says how uncertain a group's counts are in a stream with `sample`.

    A *visit* reads a short run of offsets, whose records stand for a longer range. They may all be
    alike, so bounds count in visits and not in records. Every field is an amount of volume.
    """

    unread: float = 0
    """This much was not read, but inferred from what was."""
    doubted: float = 0
    """This much comes from ranges that were read only in part. With 0, all is exact."""
    heaviest: float = 0
    """This is the most that one visit added."""
    possible: float = 0
    """This is the most that one visit could have added, had all its records counted."""

    @classmethod
    def merged(cls, parts: Sequence["Sampling"]) -> "Sampling":
        """Returns the sampling uncertainty of several sets of records taken together."""
        unread, doubted, heaviest, possible = zip(cls(), *parts, strict=True)
        return cls(sum(unread), sum(doubted), max(heaviest), max(possible))

    def least(self, count: float) -> float:
        """Returns the lower confidence bound on a count or weight scaled up from a sample."""
        if not (doubted := min(count, self.doubted)):
            return count
        return count - doubted + self.heaviest * confidence_bounds(doubted / self.heaviest)[0]

    def most(self, count: float) -> float:
        """Returns the upper confidence bound on a count or weight scaled up from a sample."""
        if not self.doubted:
            return count
        doubted = min(count, self.doubted)
        return count - doubted + self.possible * confidence_bounds(doubted / self.possible)[1]

    def least_share(self, share: float, volume: float, errors: float = STANDARD_ERRORS) -> float:
        """Returns the lower confidence bound on a share of `volume` measured in a sample."""
        if not self.doubted:
            return share
        visits = volume / self.heaviest
        return confidence_bounds(share * visits, visits, errors)[0] / visits


@dataclass(frozen=True)
class GroupState(Generic[S]):
    """A group state holds the sketches of one group's records in one window, and before it."""

    sketch: S
    volume: float
    folded: S | None = None
    """This is the sketch of the overflow group `__other__`, if it may hold this group's records."""
    missed: float = 0
    """The most volume of this group that may be in `__other__`."""
    past: Sequence[S] = ()
    """The sketches of the lookback before the window that hold only this group's records."""
    shared_past: Sequence[S] = ()
    """The sketches of the lookback that may hold more of them, among other groups' records."""
    past_scale: float | None = None
    """The window's length divided by the lookback's, or None until the lookback is covered."""
    largest_weight: float = 0
    """The largest weight of one record. Panes of format 1 did not store it, and count as 0."""
    sampling: Sampling = field(default=Sampling())


class Level(NamedTuple):
    """A level holds the bounds on a value that alerts check, for one key or group in one minute."""

    low: float
    high: float
    records: float
    """How many records the value rests on, or for a distinct count how many keys."""
    visit: float = 0
    """One sampled run of records stood for this volume. Only a whole group's level has it."""


Levels = dict[Key | None, Level]
"""None stands for the entire group or, if the type names keys, for any key that is not listed."""


@dataclass(frozen=True)
class Size:
    """A size says how many bytes one group takes in one pane, with keys of ordinary length."""

    per_record: float
    full: float

    def of_thinned_samples(self, total: float) -> float:
        """Estimates the bytes left of `total` once panes drop the hashes that no window needs.

        The nth full sample keeps only an nth of its hashes, so the sum grows by the logarithm.
        """
        return total if total <= self.full else self.full * (1 + math.log(total / self.full))


@dataclass(frozen=True)
class Cost:
    """A cost is the worst case for one group in one window, which `check` builds on."""

    guarantee: str
    memory: Size
    stored: Size
    series: int


TOP = integer(1, 10_000).doc("How many keys to export for each group and window.")
MIN_COUNT = number(0).doc("Keys below this value are not exported.")
LOOKBACK = duration("1s", "400d")


def watch_setting() -> tuple[str, ...]:
    """Declares the `watch` setting, whose keys are in clear text even under `redact`."""
    parser = many(ANY_TEXT, may_be_empty=True).doc("Keys that are always exported, also at 0.")
    return setting((), parser, convert=distinct_texts, secret=True)


@dataclass(frozen=True)
class Aggregator(ABC, Generic[S]):
    """A subclass is a sketch type, and an instance is that type with one sketch's settings.

    An aggregator holds no records. It makes sketches of the library's class `S`, and reads
    results off them. It never changes a sketch that it is given.
    """

    type: ClassVar[str]
    """The type's name in the YAML file."""
    question: ClassVar[str]
    """The question that the type answers, which is the page's subtitle."""
    subject: ClassVar[str] = "{field}"
    """What it counts. The page fills in {field}, {of}, and {volume}: records or their weight."""
    inputs: ClassVar[Inputs] = Inputs()
    needs_names: ClassVar[bool] = True
    """A type that never shows a key sets this to False, and is given only the keys' hashes."""
    result: ClassVar[_ResultClass]
    key_result: ClassVar[_KeyResultClass | None] = None
    """The class of the items in a result's `top`, if the type names keys."""
    alerts: ClassVar[tuple[Alert, ...]] = ()
    """The type can raise these alerts, from the per-minute values that `levels` returns."""
    takes_sample: ClassVar[bool] = False
    """Whether it can answer from a sample, by weighted rows and the state's `sampling`."""
    merges_in_any_order: ClassVar[bool] = False
    """Whether a merge depends only on the records, and not on how they were split."""
    beyond: ClassVar[Callable[..., Any] | None] = None
    """`beyond(sketch, known)` leaves out what `known` holds, so that checkpoints store less."""
    thinned: ClassVar[Callable[..., Any] | None] = None
    """`thinned(sketches)` takes neighbouring panes, oldest first, and drops what they repeat.

    Every window and lookback reads the same afterwards. The results are only ever merged.
    """

    # `__init_subclass__` derives the next four from the type's `query` and result classes.
    answers_keys: ClassVar[bool]
    outputs: ClassVar[tuple[Output, ...]]
    key_outputs: ClassVar[tuple[Output, ...]]
    headline: ClassVar[Output | None]
    """The output that the page charts. A type that names keys has none, and shows its keys."""

    setup: Setup = field(default=Setup(), kw_only=True, repr=False)

    def __init_subclass__(cls) -> None:
        """Reads the outputs off the result classes, so that a mistake stops the import."""
        cls.answers_keys = cls.query is not Aggregator.query
        cls.outputs = tuple(_outputs_of(cls.result))
        cls.key_outputs = tuple(_outputs_of(cls.key_result, "key")) if cls.key_result else ()
        cls.headline = None if cls.key_result else next((o for o in cls.outputs if o.tile), None)

    # Every type defines these four.

    @property
    @abstractmethod
    def merge_settings(self) -> tuple[float, ...]:
        """Returns the settings that two sketches must share to merge.

        They go into the digest that identifies stored state, so they must never change.
        """

    @abstractmethod
    def empty(self) -> S:
        """Returns a new sketch without records."""

    @abstractmethod
    def report(self, state: GroupState[S], top: int | None) -> SketchResult:
        """Returns the values to show for one `by` group's records in one window.

        It lists the `top` leading keys, or with None those that the sketch's settings export.
        """

    @abstractmethod
    def cost(self) -> Cost:
        """Returns the accuracy guarantee, and the most bytes and series for one `by` group."""

    # A type may override these.

    @property
    def durations(self) -> Mapping[str, int]:
        """Returns how far `history` or `baseline` looks before the window, in ms by setting."""
        return {}

    def for_trail(self, alerts: Sequence[Alert]) -> "Aggregator[Any]":
        """Returns settings for the small per-minute sketch from which alerts learn the usual."""
        return self

    def levels(self, state: GroupState[S]) -> Levels:
        """Returns bounds on the values that alerts check, from one minute of one `by` group.

        It is called only on the aggregator that `for_trail` returned.
        """
        return {}

    def conflicts(self) -> Iterable[Conflict]:
        """Returns the settings that contradict others, to report as configuration errors."""
        return ()

    def query(self, state: GroupState[S], key: Key) -> Answer | None:
        """Returns what the sketch knows of one key, or None if it keeps nothing about keys."""
        return None

    def has_series(self, result: Any, item: Any) -> bool:
        """Returns whether an unwatched key in the result's top list is exported to Prometheus."""
        return True

    def is_partial(self, state: GroupState[S]) -> bool:
        """Returns whether the result may lack records put in the overflow group `__other__`."""
        return state.folded is not None

    def caveats(self, results: Sequence[Any]) -> Iterable[str]:
        """Returns warnings about the accuracy of these results, for `scan` and the API to show."""
        return ()

    def thinned_bytes(self, size: Size, count: float, each: float) -> float:
        """Estimates the size of `count` panes of `each` bytes once their repeats are dropped."""
        return count * each

    # The rest is the same for every type.

    @property
    def watched(self) -> tuple[str, ...]:
        """Returns the keys that the `watch` setting always exports, as the YAML file has them."""
        return getattr(self, "watch", ())

    @property
    def lookback(self) -> int | None:
        """Returns how many milliseconds before the window `report` needs, if any."""
        return max(self.durations.values(), default=None)

    @cached_property
    def hasher(self) -> Hasher:
        return Hasher(self.setup.seed, self.setup.secret)

    @cached_property
    def blank(self) -> S:
        """Returns a shared empty sketch, which nobody may add to."""
        return self.empty()

    @cached_property
    def empty_array(self) -> SketchArray:
        """Returns an empty array of sketches, which counts, merges and loads a pane's groups."""
        array: SketchArray = self.blank.as_array()
        return array

    def build(self, setup: Setup) -> Self:
        """Returns this aggregator with the seed and secret of a deployment."""
        return replace(self, setup=setup)

    def merge(self, sketches: Iterable[S]) -> S:
        """Returns a new sketch with the records of all the given ones."""
        merged = self.empty()
        merged.merge_many(sketches)
        return merged

    def load(self, data: bytes) -> S:
        """Returns the sketch that `to_bytes` stored."""
        return self.blank.from_bytes(data, secret=self.setup.secret)

    @classmethod
    def from_values(cls, values: Values) -> Self:
        """Returns the aggregator for the settings of one sketch in the YAML file."""
        return build(cls, values)
