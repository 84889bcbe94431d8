"""Turns what a sketch has taken in into the parts of a checkpoint."""

import itertools
import secrets
from dataclasses import dataclass, field

from consumer.model.checkpoint import Checkpoint, Part, PartKey, PartKind
from consumer.windows.intake import Intake, PaneId
from consumer.windows.pane import Pane
from consumer.windows.pane_bytes import dump_pane
from consumer.windows.plan import SketchPlan

_MAX_OPEN_PARTS = 24


@dataclass
class _Contribution:
    """All that this writer has stored for a pane since it last sealed it."""

    pane: Pane
    keys: list[PartKey] = field(default_factory=list)


class Writer:
    """Stores only what changed, and a pane whole when it closes or has many parts.

    It assumes that each checkpoint it filled was stored. If one may not have been, the writer
    must be thrown away: its successor has another id, and so replaces none of its parts.
    """

    def __init__(self, plan: SketchPlan) -> None:
        self.plan = plan
        self.intake = Intake(plan)
        self._id = secrets.token_hex(8)
        self._numbers = itertools.count()
        self._open: dict[PaneId, _Contribution] = {}
        self._last_watermark = 0

    def fill(self, checkpoint: Checkpoint, watermark: int, *, seal: bool) -> None:
        """Add this sketch's changes. With `seal`, leave no contribution open."""
        gains = self.intake.drain(watermark)
        for pane_id in {**self._open, **gains}:
            ring, start = pane_id
            if start < ring.horizon(watermark):
                del self._open[pane_id]
                continue
            gain, end = gains.get(pane_id), ring.end_of(start)
            # While stragglers keep coming, sealing each few would pile up small parts.
            straggling = gain is not None and end <= self._last_watermark
            closing = seal or (end <= watermark and not straggling)
            if gain is not None or closing:
                self._write(checkpoint, pane_id, gain, closing)
        self._last_watermark = watermark

    def _write(
        self, checkpoint: Checkpoint, pane_id: PaneId, gain: Pane | None, closing: bool
    ) -> None:
        contribution = self._open.pop(pane_id, None)
        if contribution is None:
            assert gain is not None
            contribution = _Contribution(gain)
        elif gain is not None:
            contribution.pane = Pane.merged(self.plan, [contribution.pane, gain])

        ring, start = pane_id
        key = PartKey(self.plan.fingerprint, ring.name, start, self._id, next(self._numbers))
        if gain is None or closing or len(contribution.keys) >= _MAX_OPEN_PARTS:
            kind = PartKind.SEALED if closing else PartKind.WHOLE
            checkpoint.parts.append(Part(key, kind, dump_pane(contribution.pane)))
            checkpoint.retired += contribution.keys
            contribution.keys = []
        else:
            checkpoint.parts.append(Part(key, PartKind.DELTA, dump_pane(gain)))
        if not closing:
            contribution.keys.append(key)
            self._open[pane_id] = contribution
