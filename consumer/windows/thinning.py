"""When a ring is thinned: once it has grown enough, so that the work follows what came in."""

_GROWTH = 1.2
LEAST_GROWTH_BYTES = 2**21


def bytes_when_due(bytes_when_thinned: float) -> float:
    return bytes_when_thinned * _GROWTH + LEAST_GROWTH_BYTES
