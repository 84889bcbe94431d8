"""Sorting rows into panes and groups, a whole column at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from consumer.model.rows import Indexes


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
