"""Reading one sketch over one stretch of time, group by group."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from consumer.extract.table import stored_key
from consumer.keys import CLEAR, OTHER, Key, Masker, as_bytes, is_masked, key_of, label_of
from consumer.query.snapshot import EVERY_KEY, GroupResult, Merged, Snapshot, WindowView
from consumer.types.base import Answer, GroupState, KeyResult, ranked
from consumer.windows.pane import Group, GroupName, Pane


class _Records(NamedTuple):
    """Where one pane keeps the records of the groups that were asked for."""

    own: Sequence[Group]
    shared: Sequence[Group] = ()
    """These may hold some of them, among the records of other groups."""
    missed: float = 0
    """The most volume that `shared` may hold of them."""


_Scope = Callable[[Pane], _Records]


class WindowResult:
    """The `Merged` of a pane that no longer changes."""

    def __init__(
        self, pane: Pane, past: Sequence[Pane] = (), past_scale: float | None = None
    ) -> None:
        self._pane = pane
        self._past = past
        self._past_scale = past_scale
        self._aggregator = pane.plan.aggregator

    def results(self, top: int | None = None) -> tuple[GroupResult, ...]:
        return self._exported if top is None else self._report(top)

    def query(self, key: Key, labels: Mapping[str, str]) -> Answer | None:
        return self._aggregator.query(self._state(self._scope(labels)), key)

    @cached_property
    def _exported(self) -> tuple[GroupResult, ...]:
        return self._report(None)

    def _report(self, top: int | None) -> tuple[GroupResult, ...]:
        pane = self._pane
        names = sorted(pane.groups, key=lambda name: (-pane.groups[name].volume, name))
        results = [
            self._result(name, partial(_one_group, name), top)
            for name in (names if pane.plan.spec.labels else [()])
        ]
        if pane.other is not None:
            results.append(self._result(None, self._other_groups, top))
        return tuple(results)

    def _result(self, name: GroupName | None, scope: _Scope, top: int | None) -> GroupResult:
        state, aggregator = self._state(scope), self._aggregator
        spec, result = self._pane.plan.spec.aggregator, aggregator.report(state, top)
        # Only the declared classes' figures are shown, so any others would be lost unnoticed.
        if type(result) is not spec.result or any(
            type(k) is not spec.key_result for k in result.top or ()
        ):
            raise TypeError(f"A {spec.type} sketch gave a result that it does not declare")
        return GroupResult(self._labels(name), aggregator.is_partial(state), result)

    def _state(self, scope: _Scope) -> GroupState[Any]:
        window, past = scope(self._pane), [scope(pane) for pane in self._past]
        return GroupState(
            sketch=self._sketch(window.own),
            volume=sum(group.volume for group in window.own),
            folded=self._sketch(window.shared) if window.shared else None,
            missed=window.missed,
            past=[group.sketch for records in past for group in records.own],
            shared_past=[group.sketch for records in past for group in records.shared],
            past_scale=self._past_scale,
            largest_weight=max((group.largest_weight for group in window.own), default=0),
        )

    def _sketch(self, groups: Sequence[Group]) -> Any:
        sketches = [group.sketch for group in groups]
        return sketches[0] if len(sketches) == 1 else self._aggregator.merge(sketches)

    def _scope(self, labels: Mapping[str, str]) -> _Scope:
        def chosen(name: GroupName | None) -> bool:
            return labels.items() <= self._labels(name).items()

        if not labels:
            return lambda pane: _Records(list(pane.every_group()))
        if chosen(None):
            return self._other_groups
        # A group may have records in the past, or in `other`, and no place in the window.
        known = {name for pane in (self._pane, *self._past) for name in pane.groups}
        names = sorted(filter(chosen, known))
        if names and len(labels) == len(self._pane.plan.spec.labels):
            return partial(_one_group, names[0])
        return partial(_some_groups, names)

    def _other_groups(self, pane: Pane) -> _Records:
        """`__other__` stands for the groups that the window does not name, also in the past."""
        named, other = self._pane.groups, [pane.other] if pane.other else []
        if pane is self._pane:
            return _Records(other)
        own = [group for name, group in pane.groups.items() if name not in named]
        shared = [g for n, g in pane.groups.items() if n in named and named[n].missed is not None]
        if any(pane.missed_by(name) is not None for name in named):
            return _Records(own, shared + other)
        return _Records(own + other, shared)

    def _labels(self, name: GroupName | None) -> dict[str, str]:
        labels = self._pane.plan.spec.labels
        if name is None:
            return dict.fromkeys(labels, OTHER)
        return dict(zip(labels, map(label_of, name), strict=True))


def _one_group(name: GroupName, pane: Pane) -> _Records:
    own, missed = [pane.groups[name]] if name in pane.groups else [], pane.missed_by(name)
    return (
        _Records(own, [pane.other], missed) if pane.other and missed is not None else _Records(own)
    )


def _some_groups(names: Sequence[GroupName], pane: Pane) -> _Records:
    """Any number of further groups with the same labels may be in `other`."""
    own = [pane.groups[name] for name in names if name in pane.groups]
    return _Records(own, [pane.other], pane.other.volume) if pane.other else _Records(own)


# Results as they may be shown. Past this point, no key or label holds a credential.


def masked(view: WindowView, secret: bytes | None, cluster_id: str | None) -> WindowView:
    sketch = view.sketch
    masker = Masker.of(secret, cluster_id) if sketch.masks else CLEAR
    watched = [stored_key(text, sketch.selection, secret) for text in sketch.aggregator.watched]
    return replace(
        view,
        merged=MaskedResult(view.merged, masker, watched) if sketch.masks else view.merged,
        masker=masker,
        watched=frozenset(as_bytes(masker.given(key)) for key in watched),
    )


def key_behind(key: Key, view: WindowView, snapshot: Snapshot) -> Key | None:
    """What to ask a window about, for a key that may be masked.

    A Bloom filter names no keys, so the stream's other sketches are searched for the clear text.
    None if they do not have it.
    """
    if not is_masked(key) or view.sketch.aggregator.key_result:
        return key
    others = (other.merged for other in snapshot.windows if other.stream == view.stream)
    found = (other.behind(key) for other in others if isinstance(other, MaskedResult))
    return next((clear for clear in found if clear is not key), None)


class MaskedResult:
    """A `Merged` that gives masked keys and labels, and takes them masked or in clear text."""

    def __init__(self, clear: Merged, masker: Masker, watched: Collection[Key]) -> None:
        self._clear = clear
        self._masker = masker
        self._watched_masks = {as_bytes(key) for key in watched if is_masked(key)}

    def results(self, top: int | None = None) -> tuple[GroupResult, ...]:
        return self._exported if top is None else self._report(top)

    def query(self, key: Key, labels: Mapping[str, str]) -> Answer | None:
        return self._clear.query(self.behind(key), self._clear_labels(labels))

    def behind(self, key: Key) -> Key:
        """The stored key that is shown like this. The same key, if the sketch names no such one."""
        return self._hidden_keys.get(as_bytes(key), key) if is_masked(key) else key

    @cached_property
    def _exported(self) -> tuple[GroupResult, ...]:
        return self._report(None)

    @cached_property
    def _hidden_keys(self) -> dict[bytes, Key]:
        groups = self._clear.results(EVERY_KEY)
        keys = {item.key for group in groups for item in group.result.top or ()}
        return {as_bytes(shown): key for key in keys if (shown := self._masker(key)) is not key}

    def _report(self, top: int | None) -> tuple[GroupResult, ...]:
        return tuple(map(self._group, self._clear.results(top)))

    def _group(self, group: GroupResult) -> GroupResult:
        result = group.result
        items = [self._item(item, group.labels) for item in result.top or ()]
        if tuple(items) != (result.top or ()):
            result = replace(result, top=ranked(items))
        labels = {name: self._label(value) for name, value in group.labels.items()}
        return replace(group, labels=labels, result=result)

    def _item(self, item: KeyResult, labels: Mapping[str, str]) -> KeyResult:
        if self._watched_masks and as_bytes(item.key) in self._watched_masks:
            answer: KeyResult = self._clear.query(self.behind(item.key), labels) or item
            return replace(answer, key=item.key)
        shown = self._masker(item.key)
        return item if shown is item.key else replace(item, key=shown)

    def _label(self, label: str) -> str:
        key = key_of(label)
        return label if (shown := self._masker(key)) is key else label_of(shown)

    def _clear_labels(self, labels: Mapping[str, str]) -> Mapping[str, str]:
        if not any(map(is_masked, labels.values())):
            return labels
        values = {value for group in self._clear.results() for value in group.labels.values()}
        clear = {self._label(value): value for value in values}
        return {name: clear.get(value, value) for name, value in labels.items()}
