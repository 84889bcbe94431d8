"""Locks between the processes of one machine."""

import contextlib
import fcntl


@contextlib.contextmanager
def locked(path, shared=False):
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield
