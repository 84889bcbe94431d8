"""Applies the conditions under a sketch's `where` or `when` to a table.

A test has three outcomes: it passes, it fails, or it cannot tell, as the value is unusable. They
are 0, _FAILS and the value's skip code between, so that "and" is the maximum and "any" the minimum.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import reduce
from operator import ge, gt, le, lt
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from consumer.columns.column import CODES, Column, Faults, Mask, faults_at, first_faults, mask_of
from consumer.columns.patterns import Utf8Column, holds
from consumer.columns.steps import networks_of
from consumer.config.specs import Condition
from consumer.extract.table import Table, step_faults
from consumer.fields import Scope, encloses, outer_scope, scope_of
from consumer.records import Skip

_FAILS = np.uint8(255)
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {"gt": gt, "gte": ge, "lt": lt, "lte": le}
_FLOATS_EXACT_BELOW = 2**53
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")


class Where:
    """Judges records, or the elements of the list `rows`, by a sketch's `where` or `when`.

    On a list that the sketch walks, a condition picks elements. On another list, one element has to
    meet all its conditions, and it is looked for within the element that encloses both lists. If
    that list has only negative conditions, every element has to meet them.

    A ratio also counts what fails its `when`. So `when` is `strict`: a test of a value that is
    absent or of the wrong kind cannot tell, where it would otherwise pass or fail.
    """

    def __init__(self, conditions: Sequence[Condition], rows: Scope, strict: bool = False) -> None:
        self._rows = rows
        self._tests = [_Test(condition, strict) for condition in conditions]
        self._searched = [test.scope for test in self._tests if not test.negative]

    def faults(self, table: Table) -> Faults:
        """Tests each record, or each list element that the sketch counts, against the conditions.

        Each gets a skip code: 0 if all pass, `filtered` if any fails, or why it cannot be judged.
        """
        outcomes: dict[Scope, list[Faults]] = defaultdict(list)
        for test in self._tests:
            outcomes[test.scope].append(test.outcomes(table.column(test.field)))
        # Each list that the sketch does not walk gives one outcome to the scope around it.
        while others := [each for each in outcomes if each and not encloses(each, self._rows)]:
            inner = max(others, key=lambda each: len(each.steps))
            outer, met = outer_scope(inner), reduce(np.maximum, outcomes.pop(inner))
            owners = table.owners(inner, outer)
            assert owners is not None
            starts = np.flatnonzero(np.diff(owners, prepend=-1))
            one_is_enough = any(encloses(inner, searched) for searched in self._searched)
            combine = np.minimum if one_is_enough else np.maximum
            outcomes[outer].append(combine.reduceat(met, starts))
        by_row = [
            table.spread(reduce(np.maximum, some), scope, self._rows)
            for scope, some in outcomes.items()
        ]
        result = reduce(np.maximum, by_row)
        return np.where(result == _FAILS, CODES[Skip.FILTERED], result)


class _Test:
    """This is one condition, with its operand made ready for Arrow."""

    def __init__(self, condition: Condition, strict: bool) -> None:
        self._strict = strict
        self.field = condition.field
        self.scope = scope_of([condition.field])
        self._operator, self._operand = condition.operator, cast(Any, condition.operand)
        self.negative = self._operator == "not_in" or self._operand is False
        """This is true for `ne`, `not_in` and `exists: false`, which an absent value passes."""
        self._numbers = set(map(Decimal, condition.numbers))
        if self._operator in ("in", "not_in"):
            self._texts = pa.array(self._operand, pa.binary())
            self._quoted = pa.array([f'"{text}"' for text in self._operand], pa.binary())
            addresses = networks_of(Column.of(self._texts), None, None)
            self._may_be_packed = bool(self._numbers) or not addresses.absent.all()
            """This is true if a number or an address is listed, which may come as raw bytes."""

    def outcomes(self, column: Column) -> Faults:
        """Tests each value, giving 0 for a pass, _FAILS, or a skip code if it cannot be judged."""
        if self._operator == "exists":
            hits, faults = ~column.absent, self._faults_of_existence(column)
        elif self._operator in _COMPARISONS:
            hits, faults = self._compared(column), column.faults
            if self._strict:
                faults = first_faults(faults, number_faults(column))
        elif self._operator == "matches":
            hits, faults = holds(Utf8Column(column).texts, self._operand), column.keyed.faults
        else:
            hits, faults = self._listed(column), column.keyed.faults
            if self.negative or self._strict:
                odd = faults_at(self._of_another_shape(column) & ~hits, Skip.WRONG_SHAPE)
                faults = first_faults(faults, odd)
        if self._strict and self._operator != "exists":
            faults = first_faults(faults, faults_at(column.absent, Skip.MISSING))
        fails = hits if self.negative else ~hits
        return first_faults(faults, fails.view(np.uint8) * _FAILS)

    def _faults_of_existence(self, column: Column) -> Faults:
        """Returns skip codes where `exists` has no answer, as for a malformed record, or else 0.

        A value that a step rejects is just absent, and so is a tombstone's for `exists: false`.
        """
        absent = [CODES[Skip.TOMBSTONE]] if self.negative else []
        return column.faults * ~np.isin(column.faults, absent + step_faults(self.field))

    def _compared(self, column: Column) -> Mask:
        """Returns which values meet the condition's `gt`, `gte`, `lt` or `lte`."""
        compare, bound = _COMPARISONS[self._operator], self._operand
        hits: Mask = compare(column.numbers, float(bound))
        if abs(bound) >= _FLOATS_EXACT_BELOW:  # long ids that differ can be one float
            for at in np.flatnonzero(column.numbers == float(bound)).tolist():
                hits[at] = compare(column.exact_number(at), Decimal(str(bound)))
        return hits

    def _listed(self, column: Column) -> Mask:
        """Returns which values are in the condition's `in` or `not_in` list, as text or number."""
        hits = mask_of(pc.is_in(column.keys, self._texts))
        if self._numbers:  # floats only find candidates, since long ids that differ can be one
            near = np.isin(column.numbers, list(map(float, self._numbers))) & ~hits
            for at in np.flatnonzero(near).tolist():
                hits[at] = column.exact_number(at) in self._numbers
        return hits

    def _of_another_shape(self, column: Column) -> Mask:
        """Returns which values cannot be compared fairly with the `in` or `not_in` list.

        An object, a list, a quoted text or binary data may hold a listed value and not equal it.
        """
        odd = mask_of(pc.is_in(column.keys, self._quoted))
        if column.is_text:
            return odd
        kinds = set(map(type, column.objects))
        for kind, start in ((dict, "{"), (list, "[")):
            if kind in kinds and not any(text.startswith(start) for text in self._operand):
                odd = odd | mask_of(type(value) is kind for value in column.objects)
        if dict in kinds and self._numbers:  # MongoDB writes a number as an object
            odd = odd & np.isnan(column.numbers)
        if bytes in kinds and not any(map(_CONTROL_BYTE.search, self._texts.tolist())):
            packed = {
                each for each in column.keys.unique().tolist() if self._is_packed(each or b"")
            }
            if packed:
                odd = odd | mask_of(
                    type(each) is bytes and each in packed for each in column.objects
                )
        return odd

    def _is_packed(self, value: bytes) -> bool:
        """Returns whether bytes look like binary data rather than text."""
        if _CONTROL_BYTE.search(value):
            return True
        return self._may_be_packed and value.decode(errors="ignore").encode() != value


def number_faults(column: Column) -> Faults:
    """Returns skip codes for a numeric field: `missing`, `bad_number` if not finite, or else 0."""
    unusable = ~np.isfinite(column.numbers)
    faults = faults_at(unusable, Skip.MISSING)
    if unusable.any():
        present = np.flatnonzero(unusable & ~column.absent)
        # Access logs write a dash, or nothing, where they have no value.
        is_bad = [each not in ("", "-", b"", b"-") for each in column.take(present).objects]
        faults[np.compress(is_bad, present)] = CODES[Skip.BAD_NUMBER]
    return faults
