"""What is shown: the stored state, merged for each window. Any thread may read it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from consumer.config.specs import SketchSpec
from consumer.keys import CLEAR, Key, Masker
from consumer.metric import Breach
from consumer.state.checkpoint import GapReason
from consumer.types.base import Answer, SketchResult

EVERY_KEY = 2**32
"""As `top`: all the keys that a sketch holds by name."""


@dataclass(frozen=True)
class GroupResult:
    labels: Mapping[str, str]
    """The `by` labels, ready to show. Empty without `by`."""
    partial: bool
    """Whether the group may have lost records to `__other__`."""
    result: SketchResult


class Merged(Protocol):
    """One sketch's content over one stretch of time."""

    def results(self, top: int | None = None) -> tuple[GroupResult, ...]:
        """One for each group, heaviest first; exactly one without `by`.

        With no argument the spec chooses the keys, and it costs nothing after the first call.
        `top` asks for that many keys, whatever `min_share` and `min_count` say.
        """

    def query(self, key: Key, labels: Mapping[str, str]) -> Answer | None:
        """The answer for a key in its stored form, over all groups that have these labels.

        None if the type keeps no answer for single keys.
        """


class BackfillProgress(NamedTuple):
    remaining: int
    """Offsets."""
    done: float
    """From 0 to 1."""
    time_left: int | None
    """None until there is a rate to go by."""


@dataclass(frozen=True)
class Span:
    """The stretch of time that a window reports."""

    start: int
    end: int
    whole_until: int
    """The window's lag is the present time less this."""
    gaps: tuple[GapReason, ...] = ()
    known: bool = True
    """False if the gaps cover all of it, so that it has no figure, not even 0."""
    backfill: BackfillProgress | None = None
    late_share: float = 0
    """The share of the window's records that late producers have yet to send."""
    delay: int = 0
    """The delay within which 95% of the stream's recent records arrived."""

    @property
    def complete(self) -> bool:
        return not self.gaps


@dataclass(frozen=True)
class WindowView:
    stream: str
    sketch: SketchSpec
    window: str
    """As written in the file, or `previous_day` and so on, or `all` in a scan."""
    span: Span | None
    """None in a scan."""
    merged: Merged
    masker: Masker = CLEAR
    """What has been done to the keys that `merged` gives."""
    watched: frozenset[bytes] = frozenset()
    """As they are shown."""
    find_breaches: Callable[[], tuple[Breach, ...]] = tuple

    @property
    def breaches(self) -> tuple[Breach, ...]:
        return self.find_breaches()

    @property
    def known(self) -> bool:
        return self.span is None or self.span.known

    def results(self, top: int | None = None) -> tuple[GroupResult, ...]:
        return self.merged.results(top) if self.known else ()

    def group(self, labels: Mapping[str, str], top: int | None = None) -> GroupResult | None:
        return next((group for group in self.results(top) if group.labels == labels), None)


@dataclass(frozen=True, eq=False)
class Snapshot:
    windows: tuple[WindowView, ...] = ()
    memory: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """Bytes of panes, by stream and sketch."""
    cluster_id: str | None = field(default=None, repr=False)
    """Of the records. It is never shown, because masks may depend on it."""
    last_minutes: tuple[WindowView, ...] = ()
    """The ends of some windows, for alerts alone."""

    def recent(self, view: WindowView) -> WindowView:
        """The last minute of that window's sketch if it is kept, or else the window itself."""
        place = view.stream, view.sketch.name
        return next((v for v in self.last_minutes if (v.stream, v.sketch.name) == place), view)
