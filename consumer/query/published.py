"""Where the loop leaves what the HTTP threads read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from consumer.config.specs import Config
from consumer.query.alerts import judged
from consumer.query.snapshot import Snapshot, WindowView
from consumer.query.window import masked
from consumer.runtime import MINUTE, SECOND, Clock, steady_clock
from consumer.types.base import Output

# The recent course of headline figures, for the page. It lives in memory only.

MAX_POINTS = 120
MAX_GROUPS = 12
LEAST_STEP = 2 * SECOND

Labels = tuple[tuple[str, str], ...]
Points = tuple[tuple[int, float], ...]
"""The window's end and the figure then, oldest first."""
Trails = Mapping[Labels, Points]


@dataclass(frozen=True)
class History:
    _trails: Mapping[tuple[object, ...], Trails] = field(default_factory=dict)

    def of(self, view: WindowView) -> Trails:
        return self._trails.get(_identity(view), {})

    def after(self, snapshot: Snapshot, interval: int) -> "History":
        """With a point more for the heaviest groups, and without what the snapshot lacks."""
        return History(
            {
                _identity(view): _extended(self.of(view), view, figure, view.span.end, interval)
                for view in snapshot.windows
                if view.span and (figure := view.sketch.aggregator.headline)
            }
        )


def _identity(view: WindowView) -> tuple[object, ...]:
    """Holds the whole spec, so that an edited sketch starts afresh."""
    return view.stream, view.sketch, view.window


def _extended(trails: Trails, view: WindowView, figure: Output, time: int, interval: int) -> Trails:
    step = time - max((points[-1][0] for points in trails.values()), default=0)
    if trails and step < LEAST_STEP:
        return trails
    if step > 3 * interval + 30 * SECOND:
        trails = {}  # The window leapt over a backlog or an outage: a line across would be made up.
    extended = {}
    for group in view.results()[:MAX_GROUPS]:
        for own, value in figure.samples(group.result):
            labels = (*group.labels.items(), *own.items())
            extended[labels] = (*trails.get(labels, ()), (time, value))[-MAX_POINTS:]
    return extended


# The service's own figures.


@dataclass(frozen=True)
class IngestMetrics:
    """One ingesting process since it started. Record counts hold only what is checkpointed."""

    records: Mapping[str, int] = field(default_factory=dict)
    """By stream."""
    skipped: Mapping[tuple[str, str, str], int] = field(default_factory=dict)
    """By stream, sketch and reason."""
    timestamps_replaced: Mapping[str, int] = field(default_factory=dict)
    """By stream: records counted at arrival time, their own being missing or in the future."""
    lag: Mapping[tuple[str, int], int] = field(default_factory=dict)
    """By topic and partition: offsets between the checkpoint and the end."""
    offsets_lost: Mapping[tuple[str, int], int] = field(default_factory=dict)
    """By topic and partition: offsets that Kafka dropped before they were read."""
    offsets_outdated: Mapping[tuple[str, int], int] = field(default_factory=dict)
    """By topic and partition: offsets passed over after an outage, too old for any window."""
    missing_topics: tuple[tuple[str, str], ...] = ()
    """Stream and topic: named in the configuration, and absent or not permitted."""
    checkpoints: int = 0
    checkpoint_failures: int = 0
    written_bytes: int = 0
    stored_bytes: int = 0
    checkpoint_time: int | None = None
    """When the last checkpoint was stored, or until then when the process started."""
    checkpoint_duration: int = 0


STALLED_AFTER = 2 * MINUTE


@dataclass
class PublishedState:
    """What they read is replaced whole and never edited, so they need no lock."""

    config: Config
    snapshot: Snapshot = field(default=Snapshot())
    health: IngestMetrics | None = None
    """None in a process that does not ingest."""
    ready: bool = False
    last_reload_successful: bool = True
    history: History = field(default=History())
    steady_clock: Clock = steady_clock
    _last_beat: int = field(init=False)

    def __post_init__(self) -> None:
        self.beat()

    def beat(self) -> None:
        """The loop calls this at every turn, also while it restores or waits for Kafka."""
        self._last_beat = self.steady_clock()

    @property
    def is_stalled(self) -> bool:
        return self.steady_clock() - self._last_beat >= STALLED_AFTER

    def publish(self, snapshot: Snapshot) -> None:
        def shown(views: tuple[WindowView, ...]) -> tuple[WindowView, ...]:
            return tuple(masked(view, self.config.secret, snapshot.cluster_id) for view in views)

        safe = replace(
            snapshot, windows=shown(snapshot.windows), last_minutes=shown(snapshot.last_minutes)
        )
        self.snapshot = judged(safe, self.config)
        self.history = self.history.after(self.snapshot, self.config.state.interval)
