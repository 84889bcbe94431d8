"""Gives freed memory back to the system."""

import ctypes
import mmap
from pathlib import Path

import pyarrow as pa

from consumer.model.clock import Clock
from consumer.model.timer import Timer

# Arrow's own allocator keeps tens of megabytes that `malloc_trim` cannot see.
pa.set_memory_pool(pa.system_memory_pool())
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)

_LOOK_EVERY = 200
_TOLERATED_GROWTH = 64 * 2**20


def release_free_memory() -> None:
    """glibc keeps the holes between live panes, and all that a backlog once took."""
    if _trim is not None:
        _trim(0)


class GrowthWatch:
    """Large records leave holes so fast that releasing them at each refresh is not enough."""

    def __init__(self, clock: Clock) -> None:
        self._timer = Timer(0, clock)
        self._least = 0

    def release_if_grown(self) -> None:
        if _trim is None or not self._timer.is_due:
            return
        self._timer.set(_LOOK_EVERY)
        self._least = min(self._least, resident := _resident_bytes())
        if resident > self._least + _TOLERATED_GROWTH:
            release_free_memory()
            self._least = _resident_bytes()


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE
