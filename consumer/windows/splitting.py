"""Sorting rows into panes and groups, a whole column at a time."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from consumer.model.keys import Key, as_bytes
from consumer.model.rows import Indexes

GroupName = tuple[bytes, ...]


def split(codes: NDArray[np.integer[Any]]) -> Iterator[tuple[int, Indexes]]:
    """Each distinct code with the ascending indexes at which it stands."""
    low = int(codes.min())
    span = int(codes.max()) - low
    if span == 0:
        yield low, np.arange(len(codes))
        return
    # NumPy sorts narrow integers by radix, in linear time.
    order = np.argsort((codes - low).astype(np.min_scalar_type(span)), kind="stable")
    for indexes in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        yield int(codes[indexes[0]]), indexes


def name_rows(columns: Sequence[Sequence[Key]]) -> tuple[list[GroupName], Indexes]:
    """The distinct groups, and for each row the index of its own."""
    single = len(columns) == 1
    spellings: Sequence[Hashable] = columns[0] if single else list(zip(*columns, strict=True))
    code_of: dict[Any, int] = dict.fromkeys(spellings, 0)
    names: dict[GroupName, int] = {}
    for spelling in code_of:
        name = (as_bytes(spelling),) if single else tuple(map(as_bytes, spelling))
        code_of[spelling] = names.setdefault(name, len(names))
    return list(names), np.fromiter(map(code_of.__getitem__, spellings), np.intp, len(spellings))
