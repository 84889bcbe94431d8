"""The `ratio` type names the keys with the highest share of records that match `when`.

Matching records and the others have a frequency summary each. So a key needs to stand out only
among the matching records to be named, however little of all traffic it has.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from consumer.keys import Key, as_bytes
from consumer.metric import RATIO_RISE, Alert, MetricSpec
from consumer.settings.parsers import Values, build, number, setting, share
from consumer.types.base import (
    ERROR,
    TOP,
    Aggregator,
    Cost,
    GroupState,
    Inputs,
    KeyResult,
    Level,
    Levels,
    Size,
    SketchResult,
    TableColumn,
    Tile,
    amount_text,
    output,
    ranked,
    watch_setting,
)
from sketches import FrequencySketch
from sketches.arrays import Array
from sketches.codec import Reader, SketchCode, Writer
from sketches.dictionary import CodedKeys
from sketches.frequent import Summaries
from sketches.grouped import BufferedSketch, MergeInput, MergeInputs, NewRows, SketchArray
from sketches.inputs import key_column, key_of

_RISK = 1e-4
"""A lower bound is too high at most this often. The highest of thousands is shown, so it is low."""
_COUNT_MIN_CONFIDENCE = 0.875  # three rows; the summaries' bounds hold with any number
_PERCENT = "{:.2%}".format


@dataclass(frozen=True, eq=False)
class _Split(SketchArray):
    """This array sums each key's weight twice: in its matching records, and in its other ones.

    Once any row has had a weight, two more summaries sum the squares of the same weights.
    """

    summaries: tuple[Summaries, ...]

    @classmethod
    def of(cls, *summaries: Summaries) -> Self:
        return cls(summaries[0].bounds, summaries)

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self.summaries)

    def merge(self, inputs: MergeInputs[Self], size: int, new: NewRows | None = None) -> Self:
        """Merges per-key counts and adds `new` records, keeping those that match `when` apart."""
        additions: list[NewRows | None] = [None, None]
        if new is not None:
            halves = [new.take(np.flatnonzero(new.partners == side)) for side in (True, False)]
            additions = [*halves]
            if new.weights is not None:
                additions += [half._replace(weights=half.amounts() ** 2) for half in halves]
        count = max([len(additions), *(len(array.summaries) for array, _ in inputs)])
        merged = []
        for n in range(count):
            # Where the squares are lacking, every weight is 1 and so is its own square.
            own = [MergeInput(a.summaries[n % len(a.summaries)], groups) for a, groups in inputs]
            merged.append(self.summaries[0].merge(own, size, additions[n % len(additions)]))
        return self.of(*merged)

    def select(self, group: int) -> Self:
        """Returns the counts of the one `by` group that has this index."""
        return self.of(*(each.select(group) for each in self.summaries))

    def write(self, writer: Writer) -> None:
        writer.uint(len(self.summaries) > 2)
        for each in self.summaries:
            each.write(writer)

    def read(self, reader: Reader, size: int) -> Self:
        count = 4 if reader.flag() else 2
        return self.of(*(self.summaries[0].read(reader, size) for _ in range(count)))


class RatioSketch(BufferedSketch[_Split]):
    """A ratio sketch is one group of a pane, and is only ever stored as part of that pane."""

    _CODE = SketchCode.SketchArray

    def __init__(self, half: FrequencySketch) -> None:
        """Starts the counts of matching and of other records, each from the empty sketch `half`."""
        self.half, self.capacity = half, half.capacity
        self._restart(_Split.of(half.as_array(), half.as_array()))

    def _merge_settings(self) -> dict[str, object]:
        return self.half._merge_settings()

    def _write(self, writer: Writer) -> None:
        self.as_array().write(writer)

    @classmethod
    def _read(cls, reader: Reader, secret: bytes | None) -> Self:
        raise ValueError("a ratio sketch is stored without its settings; read it with its pane")


@dataclass(frozen=True)
class RatioKeyResult(KeyResult):
    estimate: float = output(
        MetricSpec(
            "ratio",
            "Share of a key's records that match `when`. Never above the truth, unless sampled.",
        ),
        TableColumn("ratio", _PERCENT),
        Tile("Ratio", "percent"),
    )
    lower_bound: float = output(
        MetricSpec("ratio_lower_bound", "Lower confidence bound on a key's ratio, its rank."),
        TableColumn("at least", _PERCENT),
    )
    matching: float = output(
        MetricSpec("ratio_matching", "Count or weight of a key's matching records, at least."),
        TableColumn("matching", amount_text),
        Tile("Matching"),
    )
    total: float = output(
        MetricSpec("ratio_volume", "The count or weight that a key's ratio is a share of."),
        TableColumn("of", amount_text),
        Tile("Total"),
    )

    @property
    def rank(self) -> float:
        """Returns the value by which top keys are ordered, which is the ratio's lower bound."""
        return self.lower_bound


@dataclass(frozen=True)
class RatioResult(SketchResult):
    overall: float | None = output(
        MetricSpec(
            "ratio_overall", "Share of all records that match `when`. Exact, unless sampled."
        ),
        TableColumn("overall", _PERCENT),
        Tile("Overall ratio", "percent"),
    )
    error: float | None = output(ERROR)


@dataclass(frozen=True)
class Ratio(Aggregator[RatioSketch]):
    type = "ratio"
    question = "Which keys have the highest share of matching records?"
    subject = "{volume} that match, as a share for each {field}"
    inputs = Inputs(weight=True, when=True)
    takes_sample = True
    result = RatioResult
    key_result = RatioKeyResult
    alerts = (RATIO_RISE,)

    top: int = setting(10, TOP)
    min_count: float = setting(
        2, number(0).doc("Keys with fewer matching records are not exported.")
    )
    watch: tuple[str, ...] = watch_setting()
    epsilon: float = setting(
        0.0001, share(1e-6, 0.5).doc("Ratios are exact up to 1 / epsilon keys."), with_groups=0.001
    )
    is_weighted: bool = False

    @classmethod
    def from_values(cls, values: Values) -> Self:
        return build(cls, values, is_weighted="weight" in values)

    @property
    def merge_settings(self) -> tuple[float, ...]:
        return (self.epsilon,)

    def empty(self) -> RatioSketch:
        seed, secret = self.setup.seed, self.setup.secret
        return RatioSketch(
            FrequencySketch(self.epsilon, _COUNT_MIN_CONFIDENCE, seed=seed, secret=secret)
        )

    def report(self, state: GroupState[RatioSketch], top: int | None) -> RatioResult:
        """Returns the share of records that match `when`, overall and for top and watched keys."""
        matching, others, *_ = state.sketch.as_array().summaries
        leaders = _leaders(state, matching.keys, top or self.top, 0 if top else self.min_count)
        gap = matching.answers.error + others.answers.error + state.missed
        return RatioResult(
            volume=state.volume,
            overall=min(1, matching.totals.item() / state.volume) if state.volume else None,
            error=gap / (state.volume + state.missed) if gap else 0,
            top=ranked(
                [each.result for each in leaders],
                (self.query(state, key) for key in self.setup.watched),
            ),
        )

    def cost(self) -> Cost:
        """Returns the accuracy guarantee, and the most bytes and series for one `by` group."""
        cells, entries = self.blank.half.width * self.blank.half.depth, self.blank.capacity
        summaries = 4 if self.is_weighted else 2
        return Cost(
            guarantee=f"exact up to {entries:,} keys and never too high after that, with lower "
            f"bounds at {1 - _RISK:.2%} confidence",
            memory=Size(14 * summaries, summaries * (4 * cells + 44 * entries)),
            stored=Size(4 * summaries, summaries * (cells + 12 * entries)),
            series=3 + 4 * (self.top + len(self.watch)),
        )

    def query(self, state: GroupState[RatioSketch], key: Key) -> RatioKeyResult:
        """Returns the share of one key's records that match the `when` condition."""
        [found] = _leaders(state, CodedKeys.of(key_column([as_bytes(key)])), 1)
        return replace(found.result, key=key)

    def for_trail(self, alerts: Sequence[Alert]) -> "Ratio":
        """Returns settings for the small per-minute sketch from which alerts learn the usual."""
        return Ratio(epsilon=max(self.epsilon, 0.005), is_weighted=self.is_weighted)

    def levels(self, state: GroupState[RatioSketch]) -> Levels:
        """Returns bounds on the top keys' ratios in one minute, for alerts to check.

        The key None has the whole `by` group's ratio, which counts as usual for any unlisted key.
        """
        matching, largest = state.sketch.as_array().summaries[0], state.largest_weight

        def level(low: float, matched: float, total: float, weight: float) -> Level:
            """Returns bounds on a ratio. The upper one allows for one more match of `weight`."""
            return Level(low, (matched + weight) / (total + weight), total / weight)

        levels: Levels = {
            key.key: level(key.lower_bound, key.matching, key.total, weight)
            for key, weight in _leaders(state, matching.keys, self.top, self.min_count)
        }
        records = state.volume / max(largest, state.sampling.heaviest)
        low = _lower_bounds(matching.totals / state.volume, np.array([records]))
        of_group = level(low.item(), matching.totals.item(), state.volume, largest)
        return levels | {None: of_group._replace(visit=state.sampling.heaviest)}

    def caveats(self, results: Sequence[RatioResult]) -> Iterator[str]:
        """Yields a warning for the user if the results are inexact, so ratios may read low."""
        if any(result.error for result in results):
            yield "Small keys' ratios may read low. Lower epsilon, or raise max_groups."


class _Leader(NamedTuple):
    result: RatioKeyResult
    weight: float
    """The weight of the key's typical record."""


def _leaders(
    state: GroupState[RatioSketch], keys: CodedKeys, count: int, min_records: float = 0
) -> list[_Leader]:
    """Returns the `count` keys with the highest share of matching records, by its lower bound."""
    bounds = [each.answers.of_many(keys) for each in state.sketch.as_array().summaries]
    # The least that matched and the most that did not give a ratio that is never too high.
    (matching, _), (_, others) = bounds[:2]
    # A few heavy records say no more than a few light ones. So weights are counted in units of the
    # key's typical record: the sum of the squares over the sum, on whichever side that is more.
    units = [
        np.minimum(_divided(squares, sums), state.largest_weight)
        for (_, sums), (_, squares) in zip(bounds[:2], bounds[-2:], strict=True)
    ]
    if state.folded is not None:
        _, folded = state.folded.as_array().summaries[1].answers.of_many(keys)
        others = others + np.minimum(folded, state.missed)
    totals = matching + others
    ratios = _divided(matching, totals)
    weights = np.maximum(*units)
    unit = weights.clip(state.sampling.heaviest)  # in a sample, at least a visit
    lower = _lower_bounds(ratios, _divided(totals, unit))
    rows = np.flatnonzero(_divided(matching, units[0]) >= min_records)
    leading = [(key, rows[n]) for key, n in keys.take(rows).leading(count, lower[rows])]
    columns = (ratios, lower, matching, totals)
    return [
        _Leader(
            RatioKeyResult(key_of(key), *(column.item(row) for column in columns)),
            weights.item(row),
        )
        for key, row in leading
    ]


def _lower_bounds(ratios: Array, records: Array) -> Array:
    """Returns a lower confidence bound on each ratio, given how many records it was seen in.

    This is Chernoff's bound at `_RISK`, by bisection. Unlike a normal approximation it holds for
    the smallest counts: one record of one gives 0.01%, where Wilson's interval would give 7%.
    """
    bounds, step = np.zeros(len(ratios)), ratios
    with np.errstate(divide="ignore", invalid="ignore"):
        for _ in range(24):
            step = step / 2
            rates = bounds + step
            of_others = np.where(ratios < 1, (1 - ratios) * np.log((1 - ratios) / (1 - rates)), 0)
            divergence = ratios * np.log(ratios / rates) + of_others
            bounds = np.where(records * divergence >= -np.log(_RISK), rates, bounds)
    return bounds


def _divided(amounts: Array, by: Array) -> Any:
    """Returns the quotients, with 0 where there is nothing to divide by."""
    return np.divide(amounts, by, out=np.zeros(len(by)), where=by > 0)
