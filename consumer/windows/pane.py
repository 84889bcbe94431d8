"""One sketch's records over some stretch of time, split into a bounded number of groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from consumer.model.clock import NEVER
from consumer.windows.plan import SketchPlan
from consumer.windows.runs import CodedRows
from sketches.arrays import Array, renumbered
from sketches.coded import CodedKeys
from sketches.grouped import Part, SketchArray, gathered
from sketches.runs import Run

GroupName = tuple[bytes, ...]
Labels = tuple[CodedKeys, ...]
"""A column for each `by` label."""


@dataclass(frozen=True)
class Group:
    sketch: Any
    volume: float
    largest_weight: float
    """Of any one record. Panes of layout 1 did not note it, and give 0."""
    missed: float | None
    """The most volume that it may have lost to `other`. None if it lost no record."""


@dataclass(frozen=True, eq=False)
class Pane:
    """Keeps the heaviest `max_groups` groups, and folds the rest into one more, `other`."""

    plan: SketchPlan
    labels: Labels
    """A row for each named group."""
    missed: Array
    """`Group.missed` of each named group, with NaN for None."""
    volumes: Array
    """Of the named groups, and then of `other` if any group was folded. So are the next two."""
    largest_weights: Array
    sketches: SketchArray
    folded: float | None
    """The most volume that any one group without a name has in `other`."""
    oldest: int
    newest: int

    @classmethod
    def merged(
        cls, plan: SketchPlan, panes: Sequence["Pane"], rows: CodedRows | None = None
    ) -> "Pane":
        """The records of the panes and the rows. The result may be one of the panes."""
        if len(panes) == 1 and rows is None:
            return panes[0]
        members = [_Members(p.labels, p.volumes[: len(p.missed)]) for p in panes]
        moments = [(pane.oldest, pane.newest) for pane in panes]
        if rows is not None:
            labels, row_members, count = _distinct(rows.by, len(rows.keys))
            members.append(_Members(labels, np.bincount(row_members, rows.weights, count)))
            if rows.times is not None:
                moments.append((int(rows.times.min()), int(rows.times.max())))
        groups = _Grouping(plan, panes, members)
        parts = [Part(p.sketches, groups.targets(n, p)) for n, p in enumerate(panes)]
        largest = [(part.groups, p.largest_weights) for part, p in zip(parts, panes, strict=True)]
        size, run = len(groups.volumes), None
        if rows is not None:
            run = Run(rows.keys, groups.targets(-1).take(row_members), rows.weights, rows.partners)
            if run.weights is None:
                largest.append((groups.targets(-1), np.ones(count)))
            else:
                largest.append((run.groups, run.weights))
        return cls(
            plan,
            groups.labels,
            groups.missed,
            groups.volumes,
            gathered(np.maximum, 0.0, size, largest),
            plan.aggregator.no_sketches.merge(parts, size, run),
            groups.folded,
            min((oldest for oldest, _ in moments), default=NEVER),
            max((newest for _, newest in moments), default=-NEVER),
        )

    @property
    def nbytes(self) -> int:
        return self.sketches.nbytes

    @property
    def sketch(self) -> Any:
        """Of a pane that has records, and whose sketch is not split by labels."""
        return self.plan.aggregator.blank.with_array(self.sketches)

    def with_sketch(self, sketch: Any) -> "Pane":
        return replace(self, sketches=sketch.as_array())

    @cached_property
    def groups(self) -> dict[GroupName, Group]:
        """The named groups one by one, for reading."""
        columns = [labels.column().to_pylist() for labels in self.labels]
        return {
            tuple(column[n] for column in columns): self._group(n, None if np.isnan(lost) else lost)
            for n, lost in enumerate(self.missed.tolist())
        }

    @cached_property
    def other(self) -> Group | None:
        return None if self.folded is None else self._group(len(self.missed), None)

    def every_group(self) -> Iterator[Group]:
        yield from self.groups.values()
        if self.other is not None:
            yield self.other

    def missed_by(self, name: GroupName) -> float | None:
        return self.groups[name].missed if name in self.groups else self.folded

    def _group(self, number: int, missed: float | None) -> Group:
        sketch = self.plan.aggregator.blank.with_array(self.sketches.select(number))
        return Group(sketch, self.volumes.item(number), self.largest_weights.item(number), missed)


@dataclass(frozen=True)
class _Members:
    """The named groups of one input of a merge."""

    labels: Labels
    volumes: Array


class _Grouping:
    """Which groups a merge keeps, and where each group of its inputs goes."""

    def __init__(self, plan: SketchPlan, panes: Sequence[Pane], inputs: Sequence[_Members]) -> None:
        """The first inputs are those of the panes."""
        columns = range(len(plan.spec.labels))
        joined = tuple(CodedKeys.of(*(each.labels[n].column() for each in inputs)) for n in columns)
        gains = np.concatenate([np.empty(0), *(each.volumes for each in inputs)])
        labels, places, count = _distinct(joined, len(gains))
        self._places = np.split(places, np.cumsum([len(each.volumes) for each in inputs]))[:-1]
        volumes = np.bincount(places, gains, count).astype(np.float64)
        folding = [(n, pane) for n, pane in enumerate(panes) if pane.folded is not None]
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
        """For each group of that input, its number in the result."""
        targets: Array = self._numbers[self._places[index]]
        if pane is None or pane.folded is None:
            return targets
        return np.append(targets, targets.dtype.type(self._other))


def _distinct(labels: Labels, rows: int) -> tuple[Labels, Array, int]:
    """The distinct rows, the place of each row among them, and their number."""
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
    """Of groups that tie, the first by name."""
    if len(volumes) <= most:
        return np.arange(len(volumes))
    names = [str(n) for n in range(1 + len(labels))]
    table = pa.table([-volumes, *(column.column() for column in labels)], names)
    return np.sort(pc.bottom_k_unstable(table, most, names).to_numpy().astype(np.intp))
