"""`WindowResult`, the only way to read a sketch: one window of it, with its secrets masked."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from consumer.keys import OTHER, Key, as_bytes, label_of, split_shortened
from consumer.masking import CLEAR, Masker, is_masked
from consumer.metric import WindowId
from consumer.state.checkpoint import GapReason
from consumer.types.base import Answer, GroupState, KeyResult, Level, Sampling, SketchResult, ranked
from consumer.windows.pane import Group, GroupName, Pane

EVERY_KEY = 2**32
"""As `top`, this asks for all the keys that a sketch holds by name."""


class BackfillProgress(NamedTuple):
    """This says how far all of a stream's backfills have come together."""

    remaining: int
    """The number of offsets that are still to be read."""
    done: float
    """The share that has been read, from 0 to 1."""
    time_left: int | None
    """The expected milliseconds until it ends, or None until there is a rate to go by."""


@dataclass(frozen=True)
class Span:
    """A span is the time range that a window reports, with what may be missing from it."""

    start: int
    end: int
    whole_until: int
    """All records up to this time have been read. The window's lag is counted from it."""
    gaps: tuple[GapReason, ...] = ()
    known: bool = True
    """This is false if the gaps cover the entire window, which then has no value, not even 0."""
    backfill: BackfillProgress | None = None
    late_share: float = 0
    """The share of the window's records that late producers have yet to send."""
    delay: int = 0
    """The delay within which 95% of the stream's recent records arrived."""
    partitions: Mapping[str, int] = field(default_factory=dict, hash=False)
    """How many partitions each of the stream's topics has."""

    @property
    def complete(self) -> bool:
        return not self.gaps


def imbalance(skew: float, partitions: int) -> float:
    """Returns a topic's skew on a scale from 0, for even partitions, to 1, for all in one."""
    return max(skew - 1, 0) / max(partitions - 1, 1)


def topic_rank(records: float, share: float, skew: float, partitions: int) -> tuple[bool, float]:
    """Returns a sort key that puts topics with a hot key or skew first, and small ones last."""
    return records < 1000, -max(share, imbalance(skew, partitions))


@dataclass(frozen=True)
class GroupResult:
    """A group result is what a window says about the records that have the same `by` labels."""

    labels: Mapping[str, str]
    """The labels as they may be shown. A sketch without `by` has one group, with none."""
    partial: bool
    """This is true if some of the group's records may have been counted under `__other__`."""
    result: SketchResult
    sampled_ratio: float | None = None
    """The share of its volume that was read, if a stream with `sample` counted any of it."""


class _Selected(NamedTuple):
    """These are the groups of one pane that hold the records which a read asks about."""

    own: Sequence[Group]
    """These hold no other records."""
    shared: Sequence[Group] = ()
    """These may hold some more of them, among other records."""
    missed: float = 0
    """This is the most volume of them that `shared` may hold."""


_Select = Callable[[Pane], _Selected]


class WindowResult:
    """A window result reads one sketch over one window. It never changes, so any thread may ask.

    The panes hold keys and labels in clear text. Every result that leaves here is masked, unless
    the sketch turns that off, and questions may give a key or label either way.
    """

    def __init__(
        self,
        stream: str,
        name: str,
        span: Span | None,
        pane: Pane,
        masker: Masker,
        *,
        past: Sequence[Pane] = (),
        past_scale: float | None = None,
    ) -> None:
        """Wraps a window's merged `pane` for reading, with the `past` panes from before it.

        `past_scale` is the window's length over the past's, or None until the past is covered.
        """
        self.stream, self.sketch = stream, pane.plan.spec
        self.name = name
        """The window's name as in the file, or `previous_day` and so on, or `all` in a scan."""
        self.place = WindowId(stream, self.sketch.name, name)
        self.span = span
        """A scan has no span."""
        self.masker = masker if self.sketch.masks else CLEAR
        self._pane, self._past, self._past_scale = pane, past, past_scale
        self._aggregator = pane.plan.aggregator
        self._watched_masks = set(map(as_bytes, filter(is_masked, self._aggregator.setup.watched)))

    @property
    def known(self) -> bool:
        """Returns whether the window has values, which it lacks if gaps cover all of its time."""
        return self.span is None or self.span.known

    @cached_property
    def watched(self) -> frozenset[bytes]:
        """Returns the keys that the `watch` setting always exports, masked as results show them."""
        return frozenset(as_bytes(self.masker.given(key)) for key in self._aggregator.setup.watched)

    def results(self, top: int | None = None) -> tuple[GroupResult, ...]:
        """Returns each `by` group's result, with `top` keys or else the exported ones (cached)."""
        return self._exported if top is None else tuple(self.each_result(top))

    def each_result(self, top: int | None) -> Iterator[GroupResult]:
        """Yields each `by` group's result, heaviest first, or none if gaps cover the window.

        `top` asks for that many keys in each. Without it, the sketch's settings choose the keys.
        """
        if not self.known:
            return
        for name, select in self._groups():
            state, labels = self._state(select), self._labels(name, self.masker)
            result = self._masked(self._report(state, top), labels)
            is_partial = self._aggregator.is_partial(state)
            yield GroupResult(labels, is_partial, result, self._share_read(select))

    def group(self, labels: Mapping[str, str], top: int | None = None) -> GroupResult | None:
        """Returns the result for the records that have exactly these `by` labels, if any."""
        return next((group for group in self.results(top) if group.labels == labels), None)

    def query(self, key: Key, labels: Mapping[str, str]) -> Answer | None:
        """Returns what the sketch knows of one key, among the records with these `by` labels.

        It returns None if the sketch type keeps nothing about single keys. The key may be stored or
        masked, and the answer's own `key` is the one that was asked for.
        """
        clear_key = self.unmasked(key)
        answer = self._aggregator.query(self._state(self._select_labelled(labels)), clear_key)
        return replace(answer, key=key) if isinstance(answer, KeyResult) else answer

    def sampled_ratio(self, labels: Mapping[str, str]) -> float | None:
        """Returns the share read of the traffic with these `by` labels, or None if not sampled."""
        return self._share_read(self._select_labelled(labels))

    def levels(self) -> Iterator[tuple[dict[str, str], float, dict[bytes | None, Level]]]:
        """Yields each non-empty `by` group's labels, volume and the values that alerts check."""
        for name, group in self._pane.groups.items():
            if group.volume:
                levels = self._aggregator.levels(self._state(partial(_select_one, name))).items()
                shown = {k if k is None else as_bytes(self.masker(k)): v for k, v in levels}
                yield self._labels(name, self.masker), group.volume, shown

    def unmasked(self, key: Key) -> Key:
        """Returns the stored key behind a mask, to ask other sketches about it. Never show it.

        It returns the same object if the key is no mask, or if this window names no such key.
        """
        if self.sketch.masks and is_masked(key):
            return self._keys_by_mask.get(as_bytes(key), key)
        return key

    @cached_property
    def _exported(self) -> tuple[GroupResult, ...]:
        return tuple(self.each_result(None))

    @cached_property
    def _keys_by_mask(self) -> dict[bytes, Key]:
        """Returns a table from each masked key that the window can list to its real key."""
        results = (self._report(self._state(select), EVERY_KEY) for _, select in self._groups())
        keys = (item.key for result in results for item in result.top or ())
        return {as_bytes(shown): key for key in keys if (shown := self.masker(key)) is not key}

    def _groups(self) -> Iterator[tuple[GroupName | None, _Select]]:
        """Yields each `by` group's name and pane selector, heaviest first and `__other__` last."""
        groups = self._pane.groups
        names = sorted(groups, key=lambda name: (-groups[name].volume, name))
        if not self.sketch.labels:  # its one group has a result even without records
            names = [()]
        for name in names:
            yield name, partial(_select_one, name)
        if self._pane.other is not None:
            yield None, self._select_other

    def _report(self, state: GroupState[Any], top: int | None) -> SketchResult:
        """Returns the sketch type's result for one `by` group, before its keys are masked."""
        aggregator = self._aggregator
        result = aggregator.report(state, top)
        # Only the declared classes' values are shown, so any others would be lost unnoticed.
        key_classes = set(map(type, result.top or ()))
        if type(result) is not aggregator.result or key_classes - {aggregator.key_result}:
            raise TypeError(f"A {aggregator.type} sketch gave a result that it does not declare")
        return result

    def _masked(self, result: SketchResult, labels: Mapping[str, str]) -> SketchResult:
        """Masks secrets in a result's keys. One watched by its mask gets the real key's values."""
        if not (result.top and self.sketch.masks):
            return result
        items, masker = [], self.masker
        for item in result.top:
            if self._watched_masks and as_bytes(item.key) in self._watched_masks:
                item = self.query(item.key, labels) or item
            elif (shown := masker(item.key)) is not item.key:
                item = replace(item, key=shown)
            items.append(item)
        return result if tuple(items) == result.top else replace(result, top=ranked(items))

    def _share_read(self, select: _Select) -> float | None:
        """Returns the share of the selected volume that was read, or None if none was sampled."""
        groups = () if self._pane.doubts is None else select(self._pane).own
        volume = sum(group.volume for group in groups)
        return 1 - sum(group.sampling.unread for group in groups) / volume if volume else None

    def _state(self, select: _Select) -> GroupState[Any]:
        """Gathers the window's and earlier sketches of the chosen `by` groups, to report on."""
        window, past = select(self._pane), [select(pane) for pane in self._past]
        return GroupState(
            sketch=self._merged_sketch(window.own),
            volume=sum(group.volume for group in window.own),
            folded=self._merged_sketch(window.shared) if window.shared else None,
            missed=window.missed,
            past=[group.sketch for selected in past for group in selected.own],
            shared_past=[group.sketch for selected in past for group in selected.shared],
            past_scale=self._past_scale,
            largest_weight=max((group.largest_weight for group in window.own), default=0),
            sampling=Sampling.merged([group.sampling for group in window.own]),
        )

    def _merged_sketch(self, groups: Sequence[Group]) -> Any:
        sketches = [group.sketch for group in groups]
        return sketches[0] if len(sketches) == 1 else self._aggregator.merge(sketches)

    def _select_labelled(self, labels: Mapping[str, str]) -> _Select:
        """Returns a function that finds a pane's records with these `by` labels, masked or not."""
        if not labels:
            return lambda pane: _Selected(list(pane.every_group()))
        # A label that was cut may have lost its mask, but its digest is of the masked text.
        maskers = {
            label: self.masker if is_masked(text) or split_shortened(text.encode())[1] else CLEAR
            for label, text in labels.items()
        }

        def has_labels(name: GroupName | None) -> bool:
            return all(self._labels(name, maskers[each])[each] == labels[each] for each in labels)

        if has_labels(None):
            return self._select_other
        # A group may have records in the past, or in `__other__`, and no place in the window.
        known = {name for pane in (self._pane, *self._past) for name in pane.groups}
        names = sorted(filter(has_labels, known))
        if names and len(labels) == len(self.sketch.labels):
            return partial(_select_one, names[0])
        return partial(_select_several, names)

    def _select_other(self, pane: Pane) -> _Selected:
        """Finds a pane's data for `__other__`: all `by` groups that the window does not list."""
        named, other = self._pane.groups, [pane.other] if pane.other else []
        if pane is self._pane:
            return _Selected(other)
        own = [group for name, group in pane.groups.items() if name not in named]
        shared = [
            group
            for name, group in pane.groups.items()
            if name in named and named[name].missed is not None
        ]
        if any(pane.missed_by(name) is not None for name in named):
            return _Selected(own, shared + other)
        return _Selected(own + other, shared)

    def _labels(self, name: GroupName | None, masker: Masker) -> dict[str, str]:
        """Returns a `by` group's labels, masked for display. None is the overflow, `__other__`."""
        if name is None:
            return dict.fromkeys(self.sketch.labels, OTHER)
        return dict(zip(self.sketch.labels, map(label_of, map(masker, name)), strict=True))


def _select_one(name: GroupName, pane: Pane) -> _Selected:
    """Finds a `by` group in a pane, plus the overflow `__other__` if its records may be there."""
    own = [pane.groups[name]] if name in pane.groups else []
    if pane.other and (missed := pane.missed_by(name)) is not None:
        return _Selected(own, [pane.other], missed)
    return _Selected(own)


def _select_several(names: Sequence[GroupName], pane: Pane) -> _Selected:
    """Finds several `by` groups in a pane, plus the overflow `__other__`, which may hold more."""
    own = [pane.groups[name] for name in names if name in pane.groups]
    return _Selected(own, [pane.other], pane.other.volume) if pane.other else _Selected(own)
