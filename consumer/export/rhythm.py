"""When the next scrape is likely to come."""

from itertools import pairwise

_REMEMBERED = 5


class Rhythm:
    """Scrapers keep a fixed period. Several of them make gaps that differ, but repeat."""

    def __init__(self) -> None:
        self._times: tuple[int, ...] = ()

    def note(self, now: int) -> None:
        self._times = (*self._times, now)[-_REMEMBERED:]

    def expects(self, now: int, within: int) -> bool:
        times = self._times
        gaps = [later - earlier for earlier, later in pairwise(times)]
        return bool(gaps) and min(gaps) - within <= now - times[-1] <= 2 * max(gaps)
