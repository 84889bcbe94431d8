"""Gives freed memory back to the system."""

import ctypes

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def release_free_memory() -> None:
    """glibc keeps the holes between live panes, and all that a backlog once took."""
    if _trim is not None:
        _trim(0)
