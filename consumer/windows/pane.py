"""A pane holds one sketch's records of one time range, split into a bounded number of groups.

This module merges panes, and turns them into their stored bytes and back.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import zstandard

from consumer.records import DOUBT, Rows
from consumer.runtime import NEVER, SketchwatchError
from consumer.types.base import Sampling
from consumer.windows.plan import SketchPlan
from sketches.arrays import Array, renumbered
from sketches.dictionary import CodedKeys
from sketches.grouped import (
    KeyedArray,
    MergeInput,
    NewRows,
    SketchArray,
    reduce_by_group,
    weight_by_group,
)
from sketches.inputs import key_column

GroupName = tuple[bytes, ...]
Labels = tuple[CodedKeys, ...]
"""There is a column for each `by` label."""


@dataclass(frozen=True)
class Group:
    """A group is the records of a pane that have the same `by` labels."""

    sketch: Any
    volume: float
    largest_weight: float
    """This is the weight of its heaviest record, or 0 in a pane of format 1."""
    missed: float | None
    """This is the most volume that it may have lost to `other`, or None if it lost no record."""
    sampling: Sampling


@dataclass(frozen=True, eq=False)
class Pane:
    """A pane keeps its heaviest `max_groups` groups, and folds the rest into one more, `other`."""

    plan: SketchPlan
    labels: Labels
    """There is a row for each named group."""
    missed: Array
    """This has `Group.missed` for each named group, with NaN for None."""
    volumes: Array
    """`volumes`, `largest_weights` and `sketches` cover the named groups, then any `other`."""
    largest_weights: Array
    sketches: SketchArray
    folded: float | None
    """This is the most volume that any one unnamed group has in `other`, if there is one."""
    oldest: int
    newest: int
    doubts: Array | None = None
    """This has the fields of each group's `Sampling`, if a stream with `sample` counted any."""

    @classmethod
    def merged(cls, plan: SketchPlan, panes: Sequence["Pane"], rows: Rows | None = None) -> "Pane":
        """Merges panes and new records (`rows`) into one pane, which may be one of those given."""
        if len(panes) == 1 and rows is None and len(panes[0].missed) <= plan.spec.max_groups:
            return panes[0]
        members = [_Members(p.labels, p.volumes[: len(p.missed)]) for p in panes]
        moments = [(pane.oldest, pane.newest) for pane in panes]
        if rows is not None:
            labels, row_members, count = _distinct(rows.by, len(rows.keys))
            members.append(_Members(labels, weight_by_group(row_members, rows.weights, count)))
            if rows.times is not None:
                moments.append((int(rows.times.min()), int(rows.times.max())))
        groups = _Grouping(plan, panes, members)
        # Each column of an input is paired with the groups of the result that its values go into.
        inputs, largest, doubts = [], [], []
        for number, pane in enumerate(panes):
            targets = groups.targets(number, pane)
            inputs.append(MergeInput(pane.sketches, targets))
            largest.append((targets, pane.largest_weights))
            doubts.append((targets, pane.doubts))
        size, new = len(groups.volumes), None
        if rows is not None:
            targets = groups.targets(-1)
            row_groups = np.full(len(rows), targets[0]) if count == 1 else targets.take(row_members)
            new = NewRows(rows.keys, row_groups, rows.weights, rows.partners)
            doubts.append((new.groups, rows.doubts))
            if new.weights is None:
                largest.append((targets, np.ones(count)))
            else:
                unread = 0 if rows.doubts is None else rows.doubts["unread"]
                largest.append((new.groups, new.weights - unread))
        return cls(
            plan,
            groups.labels,
            groups.missed,
            groups.volumes,
            reduce_by_group(np.maximum, 0.0, size, largest),
            plan.aggregator.empty_array.merge(inputs, size, new),
            groups.folded,
            min((oldest for oldest, _ in moments), default=NEVER),
            max((newest for _, newest in moments), default=-NEVER),
            _merged_doubts([(to, own) for to, own in doubts if own is not None], size),
        )

    @property
    def nbytes(self) -> int:
        return self.sketches.nbytes

    @property
    def sketch(self) -> Any:
        """Returns the one sketch of a pane that has records and no `by` labels."""
        return self.plan.aggregator.blank.with_array(self.sketches)

    def with_sketch(self, sketch: Any) -> "Pane":
        return replace(self, sketches=sketch.as_array())

    def without_light_keys(self) -> "Pane":
        """Returns a smaller pane to store for alerts, without keys too light for any to judge."""
        if not isinstance(array := self.sketches, KeyedArray):
            return self
        array = array.without_names(array.ranks == 0, self.plan.aggregator.hasher)
        each_to_itself = MergeInput(array, np.arange(array.size))
        return replace(self, sketches=array.merge([each_to_itself], array.size))

    @property
    def names(self) -> list[GroupName]:
        """Returns each set of `by` label values that has a sketch of its own in the pane."""
        columns = [labels.column().to_pylist() for labels in self.labels]
        return [tuple(column[n] for column in columns) for n in range(len(self.missed))]

    @cached_property
    def groups(self) -> dict[GroupName, Group]:
        """Returns the sketch and totals of each set of `by` label values that is kept apart."""
        return {
            name: self._group(n, None if np.isnan(lost) else lost)
            for n, (name, lost) in enumerate(zip(self.names, self.missed.tolist(), strict=True))
        }

    @cached_property
    def other(self) -> Group | None:
        """Returns the joint sketch and totals of the `by` labels beyond `max_groups`, if any."""
        return None if self.folded is None else self._group(len(self.missed), None)

    def every_group(self) -> Iterator[Group]:
        """Yields the sketch and totals of each set of `by` labels, and last of any overflow."""
        yield from self.groups.values()
        if self.other is not None:
            yield self.other

    def missed_by(self, name: GroupName) -> float | None:
        """Returns the most volume that these `by` labels may have lost to the overflow, `other`.

        The overflow pools all labels beyond `max_groups`. None means that these lost no record.
        """
        return self.groups[name].missed if name in self.groups else self.folded

    def _group(self, number: int, missed: float | None) -> Group:
        """Returns the sketch and totals of one set of `by` labels, sharing the pane's memory."""
        sketch = self.plan.aggregator.blank.with_array(self.sketches.select(number))
        sampling = Sampling() if self.doubts is None else Sampling(*self.doubts.item(number))
        volume, largest_weight = self.volumes.item(number), self.largest_weights.item(number)
        return Group(sketch, volume, largest_weight, missed, sampling)


def _merged_doubts(inputs: Sequence[tuple[Array, Array]], size: int) -> Array | None:
    """Returns each `by` group's `Sampling` in merged panes, which gives its confidence bounds.

    The volumes that were not read, or read only in part, add up. Of the most that one sampled run
    added, or could have added, the largest is kept. The result is None if nothing was sampled.
    """
    if not inputs:
        return None
    merged = np.zeros(size, DOUBT)
    reductions = np.add, np.add, np.maximum, np.maximum
    for name, reduction in zip(Sampling._fields, reductions, strict=True):
        columns = [(groups, doubts[name]) for groups, doubts in inputs]
        merged[name] = reduce_by_group(reduction, 0.0, size, columns)
    return merged


@dataclass(frozen=True)
class _Members:
    """These are the named groups of one input of a merge."""

    labels: Labels
    volumes: Array


class _Grouping:
    """This decides which sets of `by` labels a merge of panes keeps, and where each one goes."""

    def __init__(self, plan: SketchPlan, panes: Sequence[Pane], inputs: Sequence[_Members]) -> None:
        """Picks the `max_groups` heaviest sets of `by` labels for a merge, and pools the rest.

        `inputs` has the labels and volumes of each of the `panes`, then those of any new records.
        """
        columns = range(len(plan.spec.labels))
        joined = tuple(CodedKeys.of(*(each.labels[n].column() for each in inputs)) for n in columns)
        gains = np.concatenate([np.empty(0), *(each.volumes for each in inputs)])
        labels, places, count = _distinct(joined, len(gains))
        self._places = np.split(places, np.cumsum([len(each.volumes) for each in inputs]))[:-1]
        volumes = np.bincount(places, gains, count).astype(np.float64)
        folding = [(n, pane) for n, pane in enumerate(panes) if pane.folded is not None]
        # A pane that folded groups may hold volume of any group that it does not name in `other`.
        missed = np.full(count, np.nan)
        for n, pane in folding:
            lost = np.full(count, pane.folded, np.float64)
            lost[self._places[n]] = pane.missed
            missed = np.where(np.isnan(lost), missed, np.nan_to_num(missed) + lost)

        kept = _heaviest(labels, volumes, plan.spec.max_groups)
        self._other = len(kept)
        self._numbers = np.full(count, self._other, np.min_scalar_type(self._other + 1))
        self._numbers[kept] = np.arange(len(kept))
        self.labels = tuple(column.take(kept).compact() for column in labels)
        self.missed, self.volumes = missed[kept], volumes[kept]
        self.folded: float | None = None
        if (gone := self._numbers == self._other).any() or folding:
            earlier = sum(pane.folded or 0 for _, pane in folding)
            self.folded = float((volumes + np.nan_to_num(missed))[gone].max(initial=earlier))
            other = volumes[gone].sum() + sum(pane.volumes[-1] for _, pane in folding)
            self.volumes = np.append(self.volumes, other)

    def targets(self, index: int, pane: Pane | None = None) -> Array:
        """Returns the place in the merged pane of each set of `by` labels of one input."""
        targets: Array = self._numbers[self._places[index]]
        if pane is None or pane.folded is None:
            return targets
        return np.append(targets, targets.dtype.type(self._other))


def _distinct(labels: Labels, rows: int) -> tuple[Labels, Array, int]:
    """Returns the distinct sets of `by` labels, which one each record has, and their number."""
    places, count = np.zeros(rows, np.intp), min(rows, 1)
    for column in labels:
        width = len(column.dictionary)
        used, places = renumbered(places * width + column.codes, count * width)
        count = len(used)
    examples = np.empty(count, np.intp)
    if labels:
        examples[places] = np.arange(rows)
    return tuple(column.take(examples) for column in labels), places, count


def _heaviest(labels: Labels, volumes: Array, most: int) -> Array:
    """Returns the indexes of the heaviest sets of `by` labels. In a tie, the first by name wins."""
    if len(volumes) <= most:
        return np.arange(len(volumes))
    names = [str(n) for n in range(1 + len(labels))]
    table = pa.table([-volumes, *(column.column() for column in labels)], names)
    return np.sort(pc.bottom_k_unstable(table, most, names).to_numpy().astype(np.intp))


# Format 1 has no such byte. It starts with the header of a MessagePack array, which is never this.
_FORMAT_2 = b"\x02"


class _StoredPane(msgspec.Struct, array_like=True):
    oldest: int
    newest: int
    labels: list[list[bytes]]
    missed: list[float | None]
    volumes: list[float]
    largest_weights: list[float]
    folded: float | None
    sketches: memoryview
    doubts: list[tuple[float, float, float, float]] | None = None


class _StoredGroup1(msgspec.Struct, array_like=True):
    sketch: bytes
    volume: float
    missed: float | None


class _StoredPane1(msgspec.Struct, array_like=True):
    oldest: int
    newest: int
    groups: list[tuple[GroupName, _StoredGroup1]]
    other: _StoredGroup1 | None
    folded: float | None


def dump_pane(pane: Pane) -> bytes:
    """Returns a pane as stored: a Zstandard frame of the format's number and MessagePack."""
    stored = _StoredPane(
        pane.oldest,
        pane.newest,
        [column.column().to_pylist() for column in pane.labels],
        np.where(np.isnan(pane.missed), None, pane.missed).tolist(),  # type: ignore[call-overload]
        pane.volumes.tolist(),
        pane.largest_weights.tolist(),
        pane.folded,
        memoryview(pane.sketches.to_bytes()),
        None if pane.doubts is None else pane.doubts.tolist(),
    )
    body = bytearray(_FORMAT_2)
    elements = msgspec.structs.astuple(stored)
    if pane.doubts is None:  # only the panes of a stream with `sample` have the last element
        elements = elements[:-1]
    msgspec.msgpack.Encoder().encode_into(elements, body, -1)
    frame = zstandard.compress(body, level=1)
    return bytes(memoryview(frame))  # the frame still holds a buffer as large as its input


def load_pane(plan: SketchPlan, data: bytes) -> Pane:
    """Reads a stored pane of either format."""
    try:
        body = zstandard.decompress(data)
        if not body.startswith(_FORMAT_2):
            return _load_format_1(plan, body)
        stored = msgspec.msgpack.decode(memoryview(body)[1:], type=_StoredPane)
        sketches = plan.aggregator.empty_array.from_bytes(stored.sketches, len(stored.volumes))
    except (ValueError, msgspec.DecodeError, zstandard.ZstdError) as error:
        raise SketchwatchError(
            f"A stored pane of sketch {plan.spec.name} cannot be read: {error}"
        ) from error
    return Pane(
        plan,
        _coded(stored.labels),
        np.array(stored.missed, np.float64),
        np.array(stored.volumes),
        np.array(stored.largest_weights),
        sketches,
        stored.folded,
        stored.oldest,
        stored.newest,
        None if stored.doubts is None else np.array(stored.doubts, DOUBT),
    )


def _load_format_1(plan: SketchPlan, body: bytes) -> Pane:
    """Reads a pane as release 0.2.0 stored it, with a separate sketch per set of `by` labels."""
    stored, aggregator = msgspec.msgpack.decode(body, type=_StoredPane1), plan.aggregator
    named = [group for _, group in stored.groups]
    groups = named if stored.other is None else [*named, stored.other]
    labels = ([name[n] for name, _ in stored.groups] for n in range(len(plan.spec.labels)))
    return Pane(
        plan,
        _coded(labels),
        np.array([group.missed for group in named], np.float64),
        np.array([group.volume for group in groups]),
        np.zeros(len(groups)),
        aggregator.blank.array_of([aggregator.load(group.sketch) for group in groups]),
        stored.folded,
        stored.oldest,
        stored.newest,
    )


def _coded(labels: Iterable[list[bytes]]) -> Labels:
    """Returns stored `by` label values as dictionary-encoded columns."""
    return tuple(CodedKeys.of(key_column(values)) for values in labels)
