"""Some parts of one pane, put together."""

from consumer.windows.pane import Pane
from consumer.windows.pane_bytes import load_pane
from consumer.windows.plan import SketchPlan


class Fold:
    """Merges parts one by one in stored order, so that every reader gets the same pane.

    They stay compressed until needed: most of an uncompacted log is replaced or expires unread.
    """

    __slots__ = ("_pane", "_unread", "nbytes")

    def __init__(self) -> None:
        self._pane: Pane | None = None
        self._unread: list[bytes] = []
        self.nbytes = 0

    def add(self, data: bytes) -> None:
        self._unread.append(data)
        self.nbytes += len(data)

    def read(self, plan: SketchPlan) -> Pane:
        unread, self._unread = self._unread, []
        for data in unread:
            part = load_pane(plan, data)
            self.hold(part if self._pane is None else Pane.merged(plan, [self._pane, part]))
        assert self._pane is not None
        return self._pane

    def hold(self, pane: Pane) -> None:
        """In place of all that has been read."""
        self._pane, self.nbytes = pane, pane.nbytes
