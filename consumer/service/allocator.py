"""Keeps the memory that the process holds close to the memory that it uses."""

import ctypes
import mmap
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from consumer.runtime import Clock, Timer

# Arrow's own allocator keeps tens of megabytes that `malloc_trim` cannot see.
pa.set_memory_pool(pa.system_memory_pool())
_libc = ctypes.CDLL(None)
_trim = getattr(_libc, "malloc_trim", None)
if _trim is not None:
    # Left to itself, glibc gives back each merge's arrays, and the next must get the pages anew.
    _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
    _libc.mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
    _libc.mallopt(_M_MMAP_THRESHOLD, 16 * 2**20)

_MEASURE_EVERY = 200
_TOLERATED_GROWTH = 64 * 2**20
_SMALL_PROCESS = 256 * 2**20  # below this, taking the memory anew costs more than keeping it


def release_free_memory() -> None:
    """Gives freed memory back to the system. glibc would keep all that a backlog once took."""
    if _trim is not None:
        _trim(0)


def _resident_bytes() -> int:
    """Returns the memory that the process holds, or 0 where it cannot be released anyway."""
    if _trim is None:
        return 0
    return int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE


class GrowthWatch:
    """This releases memory between snapshots too, since large records fragment the heap fast."""

    def __init__(
        self,
        clock: Clock,
        measure: Callable[[], int] = _resident_bytes,
        release: Callable[[], None] = release_free_memory,
    ) -> None:
        self._timer = Timer(0, clock)
        self._measure, self._release = measure, release
        self._least = 0

    def release_if_grown(self) -> None:
        """Releases freed memory if the process has grown much since it was smallest."""
        if not self._timer.is_due:
            return
        self._timer.set(_MEASURE_EVERY)
        resident = self._measure()
        self._least = min(self._least, resident)
        if resident > max(self._least + _TOLERATED_GROWTH, _SMALL_PROCESS):
            self._release()
            self._least = self._measure()
