"""What the service asks of a store."""

from collections.abc import Callable
from typing import Protocol

from consumer.model.checkpoint import Checkpoint


class Store(Protocol):
    @property
    def seed(self) -> int:
        """The same for everyone who uses this state, for as long as it exists."""

    @property
    def intact_since(self) -> int:
        """Panes that start earlier may have been dropped before the store was opened."""

    @property
    def needs_offsets(self) -> bool:
        """Whether a checkpoint without cursors is refused."""

    @property
    def is_compact(self) -> bool:
        """Whether `changes` never gives a part that had been replaced before opening."""

    @property
    def is_current(self) -> bool:
        """Whether `changes` has given all that was stored up to opening or the last `catch_up`.

        That includes commits that were under way then, or whose outcome was not known.
        """

    def restore(self, sketches: frozenset[str], reads: Callable[[str], bool]) -> None:
        """Call once, before `changes`, with the fingerprints in use and a test for topics in use.

        The state of other sketches may be dropped.
        """

    def changes(self, timeout: float) -> list[Checkpoint]:
        """What has been stored since the last call, by anyone, each ring's parts in order.

        Once the store has first been current, no commit is ever given in part. Raises
        StartOverError if what was read no longer describes the store.
        """

    def catch_up(self) -> None:
        """Makes `is_current` false until it holds again. Does not block."""

    def commit(self, checkpoint: Checkpoint) -> None:
        """Stores all of it or none of it.

        After an UnavailableError either may be so, and only catching up tells which.
        """

    def close(self) -> None: ...
