"""Waiting for something to become true, and finding a port to wait on."""

import collections
import random
import socket
import time

TIMEOUT = 60.0

# Below the ephemeral range, so that no outgoing connection takes the port of a stopped server.
_PORTS = range(20_000, 32_000)
_reservations = collections.deque()
_MOST_RESERVATIONS = 200


def wait_for(condition, timeout=TIMEOUT, what=None, interval=0.1):
    """Return the first true value of `condition()`.

    An `OSError` (a server not up yet) or `AssertionError` counts as "not yet", so a condition may
    assert; the last one becomes the cause of the failure.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        try:
            value, error = condition(), None
        except (OSError, AssertionError) as raised:
            value, error = None, raised
        if value:
            return value
        if time.monotonic() > deadline:
            what = what or getattr(condition, "__qualname__", repr(condition))
            last = error or f"it last gave {value!r}"
            raise AssertionError(f"waited {timeout:g} s for {what}: {last}") from error
        time.sleep(interval)


def wait_until_equal(getter, expected, timeout=TIMEOUT, interval=0.1):
    """Wait until `getter() == expected`; a failure lists the last values seen."""
    __tracebackhide__ = True
    seen = collections.deque(maxlen=5)

    def equal():
        value = getter()
        if not seen or seen[-1] != value:
            seen.append(value)
        if value == expected:
            return True
        raise AssertionError("saw " + ", then ".join(map(repr, seen)))

    wait_for(equal, timeout, repr(expected), interval)


def free_port():
    """A loopback TCP port that nobody listens on and no parallel test run was just given."""
    while True:
        address = ("127.0.0.1", random.SystemRandom().choice(_PORTS))
        # Holding the UDP port of the same number is the claim that other processes see.
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(address)
            with socket.socket() as probe:
                probe.bind(address)
        except OSError:
            claim.close()
            continue
        _reservations.append(claim)
        if len(_reservations) > _MOST_RESERVATIONS:
            _reservations.popleft().close()
        return address[1]
