"""Where the loop leaves what the HTTP threads read."""

from collections.abc import Callable
from dataclasses import dataclass, field

from consumer.config.specs import Config
from consumer.view.health import Health
from consumer.view.history import History
from consumer.view.snapshot import Snapshot


@dataclass
class Board:
    """What they read is replaced whole and never edited, so they need no lock."""

    config: Config
    snapshot: Snapshot = field(default=Snapshot())
    health: Health | None = None
    """None in a process that does not ingest."""
    ready: bool = False
    history: History = field(default=History())
    preparers: list[Callable[[Snapshot], None]] = field(default_factory=list)
    """The loop calls each with a snapshot that no other thread has seen yet."""

    def publish(self, snapshot: Snapshot) -> None:
        for prepare in self.preparers:
            prepare(snapshot)
        self.snapshot = snapshot
        self.history = self.history.after(snapshot, self.config.state.interval)
