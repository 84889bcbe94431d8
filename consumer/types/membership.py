"""The `membership` type says whether a key was seen before, and how many keys are new."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from consumer.keys import Key
from consumer.metric import Alert, MetricSpec
from consumer.runtime import MINUTE
from consumer.settings.parsers import integer, setting, share
from consumer.types.base import (
    ERROR,
    LOOKBACK,
    Aggregator,
    Cost,
    GroupState,
    Size,
    SketchResult,
    Tile,
    output,
)
from consumer.types.cardinality import DISTINCT, DISTINCT_COLUMN, ERROR_COLUMN, Cardinality
from sketches import BloomFilter

_LARGEST_ERROR = 0.1


@dataclass(frozen=True)
class MembershipResult(SketchResult):
    new_keys: float | None = output(
        MetricSpec(
            "new_keys",
            "Estimated distinct keys in the window that the history before it did not hold. Absent "
            "until that history is covered.",
        ),
        tile=Tile("New keys"),
    )
    new_keys_error: float | None = output(
        MetricSpec(
            "new_keys_error",
            "The standard error of new keys, in keys, plus those that folded groups leave in "
            "doubt. Both are absent when this is too large; the group then reads saturated or "
            "partial.",
        )
    )
    estimate: float | None = output(DISTINCT, DISTINCT_COLUMN, Tile("Distinct keys"))
    error: float | None = output(ERROR, ERROR_COLUMN)
    saturated: bool | None = output(
        MetricSpec(
            "saturated",
            "1 if a membership sketch is too far past its capacity to give its distinct or new "
            "keys, else 0.",
        )
    )
    false_positive_rate: float | None = output(
        MetricSpec(
            "false_positive_rate",
            "How often a membership sketch takes an unseen key for a seen one, at its present "
            "fill.",
        )
    )


@dataclass(frozen=True)
class Seen:
    """This is the answer to whether one key was seen."""

    seen: bool
    """The key is in the window, or in the history before it."""
    in_window: bool
    history_complete: bool
    """Without a complete history, a key that came during it may read as not seen."""
    false_positive_rate: float
    partial: bool = False
    """The key was found only among the records of `__other__`, so perhaps in another group."""


class _Count(NamedTuple):
    """A count is an estimated number of keys, with its error in keys."""

    keys: float
    error: float

    @staticmethod
    def of_new_keys(known: BloomFilter, sketch: BloomFilter) -> "_Count":
        """Returns the count of the keys in `sketch` that `known` does not hold."""
        return _Count(*known.estimate_new_with_error(sketch))

    @property
    def is_precise(self) -> bool:
        """Returns whether the error is within 10%, or within the noise of a small count."""
        return self.error <= max(_LARGEST_ERROR * self.keys, math.sqrt(self.keys + 1))


@dataclass(frozen=True)
class Membership(Aggregator[BloomFilter]):
    type = "membership"
    question = "How many keys are new?"
    subject = "New and distinct {field}"
    result = MembershipResult
    needs_names = False
    alerts = Cardinality.alerts
    merges_in_any_order = True
    beyond = staticmethod(BloomFilter.beyond)
    thinned = BloomFilter.thinned

    history: int = setting(
        60 * MINUTE, LOOKBACK.doc("How long before the window a key still counts as seen.")
    )
    capacity: int = setting(
        1_000_000, integer(1, 10**9).doc("The distinct keys expected in history and window.")
    )
    false_positive_rate: float = setting(
        0.01, share(1e-9, 0.5).doc("How often an unseen key may read as seen.")
    )

    @property
    def merge_settings(self) -> tuple[float, ...]:
        return (self.capacity, self.false_positive_rate)

    def empty(self) -> BloomFilter:
        setup = self.setup
        return BloomFilter(
            self.capacity, self.false_positive_rate, seed=setup.seed, secret=setup.secret
        )

    def report(self, state: GroupState[BloomFilter], top: int | None) -> MembershipResult:
        """Returns a window's distinct and new key counts, omitting any too uncertain to show."""
        window, own = state.sketch, self.merge(state.past)
        history = self.merge([own, *state.shared_past]) if state.shared_past else own
        rate = self.merge([history, window]).current_false_positive_rate

        def is_unusable(count: _Count) -> bool:
            # Within its capacity a filter is as precise as the user asked for.
            """Returns whether the Bloom filter is too full for the count to be shown."""
            overfull = rate > self.false_positive_rate or math.isinf(count.error)
            return overfull and not count.is_precise

        result = MembershipResult(state.volume, saturated=False, false_positive_rate=rate)
        distinct = _Count.of_new_keys(self.empty(), window)
        if is_unusable(distinct):
            return replace(result, saturated=True)
        estimate = min(round(distinct.keys), state.volume)
        result = replace(result, estimate=estimate, error=distinct.error / max(distinct.keys, 1))
        if state.past_scale is None:
            return result
        new = _Count.of_new_keys(own, window)
        if is_unusable(new):
            return replace(result, saturated=True)
        bound = self._upper_bound(state, own, history, new._replace(keys=min(new.keys, estimate)))
        if not bound.is_precise:
            return result
        return replace(result, new_keys=round(bound.keys), new_keys_error=new.error + bound.error)

    def cost(self) -> Cost:
        """Returns the accuracy guarantee, and the most bytes and series for one `by` group."""
        size = math.ceil(-self.capacity * math.log(self.false_positive_rate) / math.log(2) ** 2 / 8)
        return Cost(
            guarantee=f"a seen key always reads as seen; {self.false_positive_rate * 100:g}% of "
            f"unseen ones do too, at {self.capacity:,} keys in history and window",
            memory=Size(8, size),
            stored=Size(7, size),
            series=7,
        )

    @property
    def durations(self) -> Mapping[str, int]:
        """Returns how many milliseconds before the window a key still counts as seen."""
        return {"history": self.history}

    def for_trail(self, alerts: Sequence[Alert]) -> Cardinality:
        """Returns settings for the per-minute distinct count from which alerts learn the usual."""
        return Cardinality().for_trail(alerts)

    def query(self, state: GroupState[BloomFilter], key: Key) -> Seen:
        """Returns whether the key was seen in the window or in the history before it.

        Keys in the overflow group `__other__` count too, if it may hold this group's records.
        """
        folded = [] if state.folded is None else [state.folded]
        own = self.merge([state.sketch, *state.past])
        everything = self.merge([own, *folded, *state.shared_past])
        return Seen(
            seen=key in everything,
            in_window=any(key in sketch for sketch in (state.sketch, *folded)),
            history_complete=state.past_scale is not None,
            false_positive_rate=everything.current_false_positive_rate,
            partial=key in everything and key not in own,
        )

    def is_partial(self, state: GroupState[BloomFilter]) -> bool:
        """Returns whether the window or history may lack records that overflowed to `__other__`."""
        return state.folded is not None or bool(state.shared_past)

    def caveats(self, results: Sequence[MembershipResult]) -> Iterator[str]:
        """Yields a warning for the user if a Bloom filter is too full to count its keys."""
        if any(result.saturated for result in results):
            yield "There are far more keys than capacity, too many to count. Raise capacity."

    def thinned_bytes(self, size: Size, count: float, each: float) -> float:
        """Estimates the panes' size if each key stays only in the first and last that saw it."""
        return min(count * each, 2 * self.capacity * size.per_record)

    def _upper_bound(
        self, state: GroupState[BloomFilter], own: BloomFilter, history: BloomFilter, new: _Count
    ) -> _Count:
        """Returns the most keys that can be new in a `by` group, and how far that may overshoot.

        Keys in the overflow group `__other__`, of the window or the history, may be this group's.
        """
        most = least = new.keys
        if state.folded is not None:
            hidden = _Count.of_new_keys(own, state.folded)
            most += min(state.missed, hidden.keys + hidden.error)
        if state.shared_past:
            surely = _Count.of_new_keys(history, state.sketch)
            least = min(least, max(0, surely.keys - max(0, surely.error - new.error)))
        return _Count(most, most - least)
