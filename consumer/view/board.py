"""Where the loop leaves what the HTTP threads read."""

from dataclasses import dataclass, field

from consumer.config.specs import Config
from consumer.view.health import Health
from consumer.view.history import History
from consumer.view.snapshot import Snapshot


@dataclass
class Board:
    """Each attribute is replaced whole and never edited, so readers need no lock."""

    config: Config
    snapshot: Snapshot = field(default=Snapshot())
    health: Health | None = None
    """None in a process that does not ingest."""
    ready: bool = False
    history: History = field(default=History())

    def publish(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.history = self.history.after(snapshot, self.config.state.interval)
