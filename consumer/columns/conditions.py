"""The tests of `where`."""

from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from itertools import compress
from typing import Any

import numpy as np
import re2

from consumer.columns.paths import Scope, encloses, scope_of
from consumer.columns.table import Table, either
from consumer.columns.texts import valid_bytes
from consumer.config.specs import Condition
from consumer.formats.decoder import Faults, Mask, mask_of
from consumer.model.skips import Skip

_COMPARISONS = {"gt": np.greater, "gte": np.greater_equal, "lt": np.less, "lte": np.less_equal}


class Filter:
    """One condition, for the rows of one sketch.

    On the list that the sketch walks it tests each element. On another list it asks whether any
    element passes, and `not_in` and `exists: false` whether none is or does.
    """

    def __init__(self, condition: Condition, rows: Scope) -> None:
        self._field = condition.field
        self._rows = rows
        own = scope_of([condition.field])
        self._scope = rows if encloses(own, rows) else own
        self._wants_absence = condition.operator == "exists" and not condition.operand
        self._negated = self._wants_absence or condition.operator == "not_in"
        self._numbers = set(map(Decimal, condition.numbers))
        self._test = self._test_for(condition.operator, condition.operand)

    def faults(self, table: Table) -> Faults:
        """The records of which the condition can say nothing."""
        faults = table.column(self._field, self._scope).faults
        if self._wants_absence:
            return {at: why for at, why in faults.items() if why is not Skip.TOMBSTONE}
        return faults

    def refused(self, table: Table, records: int) -> Mask:
        hits = self._test(table)
        if self._scope != self._rows:
            by_record = np.zeros(records, np.bool_)
            owners = table.owners(self._scope)
            by_record[hits if owners is None else owners[hits]] = True
            owners = table.owners(self._rows)
            hits = by_record if owners is None else by_record[owners]
        return hits if self._negated else ~hits

    def _test_for(self, operator: str, operand: Any) -> Callable[[Table], Mask]:
        field, scope = self._field, self._scope
        if operator in _COMPARISONS:
            return lambda table: _COMPARISONS[operator](table.numbers(field, scope), operand)
        if operator == "exists":
            return lambda table: mask_of(v is not None for v in table.column(field, scope).values)
        if operator == "matches":
            search = re2.compile(operand.encode()).search
            return lambda table: self._among(
                table,
                {key for key in set(table.texts(field, scope).keys) if search(valid_bytes(key))},
            )
        texts = {*operand, *map(valid_bytes, operand)}
        if not self._numbers:
            return lambda table: self._among(table, texts)
        return lambda table: self._among(table, texts | self._same_numbers(table))

    def _same_numbers(self, table: Table) -> set[Any]:
        """Floats only find the candidates, since long ids that differ can be one float."""
        keys = table.texts(self._field, self._scope).keys
        near = np.isin(table.numbers(self._field, self._scope), list(map(float, self._numbers)))
        same = set()
        for key in set(compress(keys, near.tobytes())):
            with suppress(InvalidOperation):
                if Decimal(valid_bytes(key).decode()) in self._numbers:
                    same.add(key)
        return same

    def _among(self, table: Table, wanted: set[Any]) -> Mask:
        keys, absent, too_deep = table.texts(self._field, self._scope)
        hits = mask_of(map(wanted.__contains__, keys))
        blank = either([absent, too_deep])
        return hits if blank is None else hits & ~blank
