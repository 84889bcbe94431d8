"""Selects the rows that one sketch takes from a table, and says why it leaves the others out."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from consumer.columns.column import CODES, Faults, Numbers, faults_at, first_faults
from consumer.config.specs import Selection, StreamSpec
from consumer.extract.stored import KeyTransform
from consumer.extract.table import Table
from consumer.extract.where import Where, number_faults
from consumer.fields import Field, FieldPath, paths_of, scope_of
from consumer.records import Indexes, Rows, Skip

MAX_WEIGHT = 2.0**53
"""Past this whole weights are no longer exact, and one record would drown all others for good."""
_AS_IT_IS = KeyTransform()


class Selector:
    """A selector turns a table's entries into one sketch's rows.

    An entry is a record, or an element of the innermost list that the sketch's fields walk.
    """

    def __init__(self, selection: Selection, secret: bytes | None) -> None:
        self._selection = selection
        self._transform = KeyTransform.of(selection, secret)
        self._fields = _row_fields(selection)
        self.scope = scope_of(self._fields)
        self._where = Where(selection.where, self.scope) if selection.where else None
        self._when = Where(selection.when, self.scope, strict=True) if selection.when else None
        self._key_fields: list[tuple[Field, KeyTransform, bool]] = []
        """The fields that are read as keys, each with whether an entry needs it to give a row."""
        if not selection.numeric:
            self._key_fields.append((selection.key, self._transform, not selection.count_missing))
        if selection.partner is not None:
            self._key_fields.append((selection.partner, _AS_IT_IS, not selection.count_missing))
        self._key_fields += [(field, _AS_IT_IS, False) for _, field in selection.by]

    def faults(self, table: Table, refused: Faults | None = None) -> Faults:
        """Returns for each entry the first reason to leave it out, or 0.

        `refused` has a reason or 0 for each record, and goes before all others.
        """
        reasons = [] if refused is None else [table.spread(refused, None, self.scope)]
        if self._where:
            reasons.append(self._where.faults(table))
        reasons += [self._by_entry(table, *found) for found in self._field_faults(table)]
        if self._when:  # an entry that fails it still counts, but not one that it cannot judge
            outcomes = self._when.faults(table)
            reasons.append(outcomes * (outcomes != CODES[Skip.FILTERED]))
        return first_faults(*reasons)

    def _field_faults(self, table: Table) -> Iterator[tuple[Field, Faults]]:
        """Yields why fields cannot be read, and then why they make no key, number or weight."""
        selection = self._selection
        for field in self._fields:
            yield field, table.column(field).faults
        for field, transform, is_required in self._key_fields:
            if is_required and (keyed := table.column(field).keyed).keys.null_count:
                yield field, first_faults(keyed.faults, faults_at(keyed.absent, Skip.MISSING))
            yield field, table.stored(field, transform).faults
        if selection.numeric:
            yield selection.key, number_faults(table.column(selection.key))
        if selection.weight is not None:
            weights = table.column(selection.weight).numbers
            usable = (weights >= 0) & (weights <= MAX_WEIGHT)
            yield selection.weight, faults_at(~usable, Skip.BAD_WEIGHT)

    def rows(self, table: Table, faults: Faults) -> tuple[Rows, Indexes | None]:
        """Returns the faultless entries, and each one's record, or None if row i is record i."""
        selection, origins = self._selection, table.owners(self.scope)
        keep = flags = None
        if np.count_nonzero(faults):
            keep = faults == 0
            flags = keep.tobytes()
            origins = np.flatnonzero(keep) if origins is None else origins[keep]

        def keys(field: Field, transform: KeyTransform = _AS_IT_IS) -> Any:
            return table.rows(field, transform, self.scope, flags)

        def numbers(field: Field) -> Numbers:
            every = self._by_entry(table, field, table.column(field).numbers)
            return every if keep is None else every[keep]

        rows = Rows(
            numbers(selection.key) if selection.numeric else keys(selection.key, self._transform),
            None if selection.weight is None else numbers(selection.weight),
            None if selection.partner is None else keys(selection.partner),
            tuple(keys(field) for _, field in selection.by),
        )
        if self._when:
            matches = self._when.faults(table) == 0
            rows.partners = matches if keep is None else matches[keep]
        return rows, origins

    def record_faults(self, table: Table, faults: Faults) -> Faults:
        """Returns for each record 0 if it gives a row, or else its one reason."""
        records = table.owners(self.scope)
        if records is None:
            return faults
        starts = np.searchsorted(records, np.arange(len(table.batch)))
        gives_none = np.minimum.reduceat(faults, starts) != 0
        reasons: Faults = np.maximum.reduceat(faults, starts) * gives_none
        return reasons

    def skips(self, table: Table, faults: Faults) -> Counter[Skip]:
        """Returns how many records, and elements of the other records, each reason left out."""
        reasons = self.record_faults(table, faults)
        skips = Counter(dict(zip(CODES, np.bincount(reasons).tolist()[1:], strict=False)))
        if (records := table.owners(self.scope)) is not None:
            left_out = (reasons == 0)[records] & (faults > CODES[Skip.FILTERED])
            skips[Skip.BAD_ELEMENT] = int(left_out.sum())
        return +skips

    def _by_entry(self, table: Table, field: Field, own: NDArray[Any]) -> NDArray[Any]:
        """Returns a field's values by entry: one outside the list is repeated for each element."""
        return own if self.scope is None else table.spread(own, scope_of([field]), self.scope)


def _row_fields(selection: Selection) -> list[Field]:
    """Returns the fields that give a sketch's rows their columns."""
    fields = (selection.key, selection.weight, selection.partner, *dict(selection.by).values())
    return [field for field in fields if field is not None]


def selection_paths(selection: Selection) -> list[FieldPath]:
    """Returns every path that a sketch reads, for its rows or for its conditions."""
    fields = _row_fields(selection) + [test.field for test in (*selection.where, *selection.when)]
    return [path for field in fields for path in paths_of(field)]


def stream_paths(stream: StreamSpec) -> list[FieldPath]:
    """Returns every path that a stream reads, each once."""
    paths = [path for sketch in stream.sketches for path in selection_paths(sketch.selection)]
    if not isinstance(stream.time, str):
        paths += paths_of(stream.time)
    return list(dict.fromkeys(paths))
