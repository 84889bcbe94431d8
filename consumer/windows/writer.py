"""Turns what a sketch has taken in into the parts of a checkpoint."""

import itertools
import secrets

from consumer.model.checkpoint import Checkpoint, Part, PartKey, PartKind
from consumer.windows.intake import Intake, PaneId
from consumer.windows.pane import Pane
from consumer.windows.pane_bytes import dump_pane, load_pane
from consumer.windows.plan import SketchPlan
from consumer.windows.rings import Ring

MAX_OPEN_PARTS = 24


def is_brief(ring: Ring, interval: int) -> bool:
    """Whether a pane sees so few checkpoints that joining its parts is not worth the writing."""
    return ring.length <= 2 * interval


class Writer:
    """Stores only what changed, and a pane whole when it closes or has many parts.

    It assumes that each checkpoint it filled was stored. If one may not have been, the writer
    must be thrown away: its successor has another id, and so replaces none of its parts.
    """

    def __init__(self, plan: SketchPlan, interval: int) -> None:
        self.plan = plan
        self.intake = Intake(plan)
        self._interval = interval
        self._id = secrets.token_hex(8)
        self._numbers = itertools.count()
        self._open: dict[PaneId, list[Part]] = {}
        """This writer's contributions: what it has stored for a pane since it last sealed it."""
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
            # A pane that stragglers reopen stays open: sealing each few would pile up parts.
            if seal or is_brief(ring, self._interval) or self._last_watermark < end <= watermark:
                self._replace(checkpoint, pane_id, gain, PartKind.SEALED)
            elif gain is None:
                continue
            elif len(self._open.get(pane_id, ())) >= MAX_OPEN_PARTS:
                self._replace(checkpoint, pane_id, gain, PartKind.WHOLE)
            else:
                self._add(checkpoint, pane_id, gain, PartKind.DELTA)
        self._last_watermark = watermark

    def _replace(
        self, checkpoint: Checkpoint, pane_id: PaneId, gain: Pane | None, kind: PartKind
    ) -> None:
        parts = self._open.pop(pane_id, [])
        checkpoint.retired += [part.key for part in parts]
        panes = [load_pane(self.plan, part.data) for part in parts] + ([gain] if gain else [])
        self._add(checkpoint, pane_id, Pane.merged(self.plan, panes), kind)

    def _add(self, checkpoint: Checkpoint, pane_id: PaneId, pane: Pane, kind: PartKind) -> None:
        ring, start = pane_id
        key = PartKey(self.plan.fingerprint, ring.name, start, self._id, next(self._numbers))
        part = Part(key, kind, dump_pane(pane))
        checkpoint.parts.append(part)
        if kind != PartKind.SEALED:
            self._open.setdefault(pane_id, []).append(part)
